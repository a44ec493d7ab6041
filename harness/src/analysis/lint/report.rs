//! Collects what the rules find.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::{Document, Finding, Index, Rule, Severity};

/// What a rule is given: the other objects, and a way to report.
pub(super) struct Lint<'a> {
    pub(super) index: &'a Index<'a>,
    /// Each finding once, however many overlays share it. A finding that arises only in overlays names the first one.
    findings: BTreeMap<Finding, Option<String>>,
}

impl<'a> Lint<'a> {
    pub(super) fn new(index: &'a Index<'a>) -> Self {
        Self { index, findings: BTreeMap::new() }
    }

    pub(super) fn report(&mut self, document: &Document, pointer: &str, rule: Rule, reason: impl Display) {
        self.add(finding(document, pointer, rule, reason), document.changed_by.as_ref());
    }

    /// Reports a mistake that lies between two objects, either of which a kustomization may have changed.
    pub(super) fn report_pair(
        &mut self,
        document: &Document,
        pointer: &str,
        other: &Document,
        rule: Rule,
        reason: impl Display,
    ) {
        self.add(finding(document, pointer, rule, reason), document.changed_by.as_ref().or(other.changed_by.as_ref()));
    }

    /// Reports as a warning what is an error only on some clusters.
    pub(super) fn warn(&mut self, document: &Document, pointer: &str, rule: Rule, reason: impl Display) {
        let warning = Finding { severity: Severity::Warning, ..finding(document, pointer, rule, reason) };
        self.add(warning, document.changed_by.as_ref());
    }

    /// Reports if there is a value at `pointer`.
    pub(super) fn forbid(&mut self, document: &Document, pointer: &str, rule: Rule, reason: impl Display) {
        if !document.at(pointer).is_null() {
            self.report(document, pointer, rule, reason);
        }
    }

    fn add(&mut self, finding: Finding, overlay: Option<&String>) {
        let first = self.findings.entry(finding).or_insert_with(|| overlay.cloned());
        if overlay.is_none() {
            *first = None;
        }
    }

    pub(super) fn into_findings(self) -> impl Iterator<Item = Finding> {
        self.findings.into_iter().map(|(finding, overlay)| match overlay {
            Some(folder) => Finding { reason: format!("{} (as rendered from {folder})", finding.reason), ..finding },
            None => finding,
        })
    }
}

fn finding(document: &Document, pointer: &str, rule: Rule, reason: impl Display) -> Finding {
    let reason = match (document.kind(), document.name()) {
        ("", _) => reason.to_string(),
        (kind, name) => format!("{kind} {name}: {reason}"),
    };
    rule.at(&document.file, document.line(pointer), reason)
}
