//! The error for bad flags or config.

/// Bad flags or config. Nothing was touched.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// The error for a name that is not among `known`, with the nearest one if there is a near one.
pub fn unknown_name(what: &str, name: &str, known: &[&str], listing: &str) -> ConfigError {
    let scored = known.iter().map(|candidate| (strsim::jaro(name, candidate), candidate));
    let nearest = scored.filter(|(score, _)| *score > 0.7).max_by(|left, right| left.0.total_cmp(&right.0));
    let hint = nearest.map(|(_, candidate)| format!("did you mean {candidate}? ")).unwrap_or_default();
    ConfigError(format!("there is no {what} named {name:?}: {hint}`{listing}` shows them all"))
}
