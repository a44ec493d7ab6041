//! Which VMs a case, or its failure, is about.

use super::{Event, History, Subject};
use crate::Failure;

/// The VMs that a case worked with.
pub(crate) fn subjects_of(history: &History, name: &str) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for entry in history.entries() {
        if let Event::Involves { case, subject } = &entry.event
            && case == name
            && !subjects.contains(subject)
        {
            subjects.push(subject.clone());
        }
    }
    subjects
}

/// Whether a failure is about a VM. If it records no host, its text must name the VM, with or without the run's id.
pub(crate) fn is_named_in(failure: &Failure, subject: &Subject) -> bool {
    if let Some(host) = failure.origin().and_then(|origin| origin.host.as_ref()) {
        return *host == subject.vm;
    }
    let label =
        subject.vm.strip_prefix("bp-").and_then(|rest| rest.split_once('-')).map_or(&*subject.vm, |(_, label)| label);
    let text = failure.to_string();
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '-')
        .any(|word| word == label || word == subject.vm)
}
