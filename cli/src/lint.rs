//! `bootproof lint`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use bootproof_harness::config::ConfigError;
use bootproof_harness::files::read_text_from;
use bootproof_harness::lint::{Manifests, Rule, SIZE_LIMIT, Severity, Skipped};
use bootproof_harness::runner::Exit;

use crate::terminal::{complain, print};

/// How many files a note names.
const FILES_NAMED: usize = 5;

pub(crate) fn run(files: &[PathBuf], as_json: bool) -> Result<Exit, ConfigError> {
    let (mut manifests, standard_input) = (Manifests::default(), [PathBuf::from("-")]);
    if files.is_empty() && std::io::stdin().is_terminal() {
        return Err(ConfigError("there is nothing to check: name files or folders, or pipe manifests in".into()));
    }
    for path in if files.is_empty() { &standard_input } else { files } {
        manifests.append(read(path).map_err(ConfigError)?);
    }
    if manifests.is_empty() {
        let names: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
        return Err(ConfigError(format!("there is no object in {}: check the path", names.join(", "))));
    }
    let findings = manifests.findings();
    if as_json {
        print(&format!("{:#}", serde_json::json!(findings)));
    } else {
        findings.iter().for_each(|finding| print(&finding.to_string()));
    }
    manifests.skipped().chunk_by(|one, next| one.reason == next.reason).for_each(|alike| complain(&note(alike)));
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    complain(&format!("objects: {}, errors: {errors}, warnings: {}", manifests.objects(), findings.len() - errors));
    Ok(match errors {
        _ if findings.iter().any(|finding| finding.rule == Rule::PastLimit.id()) => Exit::Usage,
        0 => Exit::Passed,
        _ => Exit::Failed,
    })
}

/// Says once why these files were skipped, and names the first few.
fn note(alike: &[Skipped]) -> String {
    let mut lines = vec![format!("note: {}", alike[0].reason)];
    lines.extend(alike.iter().take(FILES_NAMED).map(|skipped| format!("  {}", skipped.file)));
    if alike.len() > FILES_NAMED {
        lines.push(format!("  and {} more", alike.len() - FILES_NAMED));
    }
    lines.join("\n")
}

/// Reads one argument. A pipe with no object is refused even beside other input, since its writer has likely failed.
fn read(path: &Path) -> Result<Manifests, String> {
    let mut manifests = Manifests::default();
    let pipe = if path == Path::new("-") {
        manifests.add_text("<stdin>", &read_text_from(std::io::stdin(), "standard input", SIZE_LIMIT)?);
        Some("standard input".to_owned())
    } else if manifests.add_path(path)? == 0 {
        return Err(format!("{} has no YAML or JSON file: check the path", path.display()));
    } else {
        (!path.is_file() && !path.is_dir()).then(|| path.display().to_string())
    };
    let has_nothing =
        || manifests.objects() == 0 && manifests.findings().iter().all(|found| found.severity != Severity::Error);
    match pipe.filter(|_| has_nothing()) {
        Some(pipe) => Err(format!("there is no object in {pipe}: check the command that writes it")),
        None => Ok(manifests),
    }
}
