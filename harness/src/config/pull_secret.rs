//! Reads the pull secret that config names.

use std::path::Path;

use serde_json::Value;

use super::Config;
use crate::files::read_text;
use crate::redact::Redactor;

/// Reads a pull secret, and checks that it has credentials for some registry. They are hidden from now on.
pub(crate) fn read_file(path: &Path) -> Result<String, String> {
    let text = read_text(path, 1 << 20)?;
    if credentials(&text).is_empty() {
        return Err(format!(
            "{} is not a pull secret: it must be JSON with credentials under \"auths\", as console.redhat.com gives it",
            path.display()
        ));
    }
    hide(&text, Redactor::of_process());
    Ok(text)
}

/// Keeps the pull secret that config names out of everything that the run writes.
pub(crate) fn hide_configured(config: &Config, redactor: &Redactor) {
    config.pull_secret.iter().filter_map(|path| read_file(path).ok()).for_each(|text| hide(&text, redactor));
}

/// Keeps a pull secret, and each credential in it, out of everything that the run writes.
pub(crate) fn hide(text: &str, redactor: &Redactor) {
    redactor.hide(text);
    credentials(text).iter().for_each(|credential| redactor.hide_with_decoded(credential));
}

fn credentials(text: &str) -> Vec<String> {
    let json: Value = serde_json::from_str(text).unwrap_or_default();
    let registries = json["auths"].as_object().into_iter().flat_map(|auths| auths.values());
    registries
        .flat_map(|entry| [&entry["auth"], &entry["password"], &entry["identitytoken"]])
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}
