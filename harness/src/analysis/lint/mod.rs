//! Finds, with no cluster, the mistakes in manifests that a schema lets through. `docs/lint.md` lists the rules.

mod clusters;
mod document;
mod folder;
mod hosts;
mod index;
mod infra_envs;
mod installs;
mod kinds;
mod kustomize;
mod machines;
mod pairing;
mod place;
mod read;
mod report;
mod rule;
mod skipped;
mod template;
#[cfg(test)]
mod tests;
mod variable;
mod walk;

use std::fmt;
use std::path::Path;

use serde::Serialize;

use self::document::Document;
use self::folder::Folder;
use self::index::{Index, Key};
use self::place::Places;
use self::read::{Role, read};
use self::report::Lint;
pub use self::rule::{Rule, Severity};
pub use self::skipped::{SkipReason, Skipped};
use crate::files::read_text;

/// The most that one file, or standard input, may hold.
pub const SIZE_LIMIT: u64 = 32 << 20;

/// One mistake.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The file, as it was named.
    pub file: String,
    /// The line, from 1.
    pub line: u64,
    /// How serious the mistake is.
    pub severity: Severity,
    /// The rule's id.
    pub rule: &'static str,
    /// What is wrong, and what follows from it.
    pub reason: String,
    /// What to write instead.
    pub fix: &'static str,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}:{}: {}: {} [{}]\n  fix: {}",
            self.file, self.line, self.severity, self.reason, self.rule, self.fix
        )
    }
}

/// Manifests that are judged together, since a mistake often lies between two objects.
#[derive(Default)]
pub struct Manifests {
    documents: Vec<Document>,
    about_yaml: Vec<Finding>,
    skipped: Vec<Skipped>,
}

impl Manifests {
    /// Adds YAML documents or a template of them, under the name that findings will give.
    pub fn add_text(&mut self, file: &str, text: &str) {
        self.append(read(file, text, &Places::named(file), Role::Named));
    }

    /// Adds a file that will be applied as it is, in which a template's tag is therefore a mistake.
    pub(crate) fn add_applied_file(&mut self, path: &Path) -> Result<(), String> {
        let file = path.display().to_string();
        self.append(read(&file, &read_text(path, SIZE_LIMIT)?, &Places::named(&file), Role::Applied));
        Ok(())
    }

    /// Adds a file, or every YAML and JSON file under a folder. Returns how many. The error is ready to show.
    ///
    /// A folder's kustomizations are rendered with `kubectl kustomize`, if they are wholly local.
    pub fn add_path(&mut self, path: &Path) -> Result<usize, String> {
        if path.is_dir() {
            return Folder::at(path)?.add_to(self);
        }
        self.add_text(&path.display().to_string(), &read_text(path, SIZE_LIMIT)?);
        Ok(1)
    }

    /// How many objects there are.
    pub fn objects(&self) -> usize {
        self.documents.len()
    }

    /// Whether there is no sign of a manifest: no object, no template, no kustomization and no broken YAML.
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
            && self.about_yaml.iter().all(|finding| finding.severity != Severity::Error)
            && self.skipped.iter().all(|skipped| skipped.reason == SkipReason::NoObject)
    }

    /// Adds all of `other`.
    pub fn append(&mut self, other: Self) {
        self.documents.extend(other.documents);
        self.about_yaml.extend(other.about_yaml);
        self.skipped.extend(other.skipped);
    }

    /// The files that were not checked in full, by reason and name.
    pub fn skipped(&self) -> Vec<Skipped> {
        let mut skipped = self.skipped.clone();
        skipped.sort();
        skipped.dedup();
        skipped
    }

    fn skip(&mut self, file: &str, reason: SkipReason) {
        self.skipped.push(Skipped { reason, file: file.to_owned() });
    }

    /// Every mistake, by file and line.
    pub fn findings(&self) -> Vec<Finding> {
        let documents = || self.documents.iter().filter(|document| kinds::has_rules(document));
        let mut index = Index::default();
        for document in documents() {
            index.add(Key::Kind(document.kind()), document);
            [machines::index, pairing::index, hosts::index, infra_envs::index, clusters::index]
                .iter()
                .for_each(|add| add(&mut index, document));
        }
        hosts::index_machines_of_hosts(&mut index);
        infra_envs::index_unselected_configs(&mut index);
        let mut lint = Lint::new(&index);
        for document in documents() {
            [machines::check, hosts::check, infra_envs::check, clusters::check, installs::check]
                .iter()
                .for_each(|check| check(&mut lint, document));
        }
        let mut findings: Vec<_> = lint.into_findings().chain(self.about_yaml.iter().cloned()).collect();
        findings.sort();
        findings.dedup();
        findings
    }
}
