//! `bootproof lint`.

use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use bootproof_harness::config::ConfigError;
use bootproof_harness::lint::{Manifests, SIZE_LIMIT, Severity};
use bootproof_harness::runner::Exit;

use crate::commands::print;

pub(crate) fn run(files: &[PathBuf], as_json: bool) -> Result<Exit, ConfigError> {
    let (mut manifests, standard_input) = (Manifests::default(), [PathBuf::from("-")]);
    if files.is_empty() && std::io::stdin().is_terminal() {
        return Err(ConfigError("there is nothing to check: name files or folders, or pipe manifests in".into()));
    }
    for path in if files.is_empty() { &standard_input } else { files } {
        if path == Path::new("-") {
            manifests.add_text("<stdin>", &read_standard_input()?);
        } else if manifests.add_path(path).map_err(ConfigError)? == 0 {
            return Err(ConfigError(format!("{} has no YAML or JSON file: check the path", path.display())));
        }
    }
    let findings = manifests.findings();
    if as_json {
        print(&format!("{:#}", serde_json::json!(findings)));
    } else {
        findings.iter().for_each(|finding| print(&finding.to_string()));
    }
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let _ = writeln!(
        std::io::stderr(),
        "objects: {}, errors: {errors}, warnings: {}",
        manifests.objects(),
        findings.len() - errors
    );
    Ok(if errors == 0 { Exit::Passed } else { Exit::Failed })
}

fn read_standard_input() -> Result<String, ConfigError> {
    let mut text = String::new();
    match std::io::stdin().take(SIZE_LIMIT + 1).read_to_string(&mut text) {
        Ok(length) if length as u64 <= SIZE_LIMIT => Ok(text),
        Ok(_) => {
            Err(ConfigError(format!("standard input is larger than the limit of {} MiB: split it", SIZE_LIMIT >> 20)))
        }
        Err(cause) => Err(ConfigError(format!("cannot read standard input: {cause}; give UTF-8 text"))),
    }
}
