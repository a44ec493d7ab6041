//! The explanation of a failed case, which is identical in the terminal, JUnit and `run.json`.

use std::path::Path;

use super::Case;
use crate::files::shell_word;
use crate::timeline::{CaseKind, Event, History, Mark, RunInfo, Subject, evidence, is_named_in, subjects_of};
use crate::util::duration::brief_seconds;

const CONSOLE_LINES: usize = 6;
const MOST_VMS: usize = 4;

pub(super) fn explain(history: &History, info: &RunInfo, case: &Case, end: Mark) -> String {
    let Some(failure) = &case.failure else { return String::new() };
    let mut lines = vec![format!("{}: {failure}", case.name)];
    if !case.went_wrong() {
        return lines.concat();
    }
    if let Some(diagnosis) = &case.diagnosis {
        lines.push(format!("  diagnosis: {} ({}): {}", diagnosis.id, diagnosis.component, diagnosis.message));
        lines.push(format!("  try: {}", diagnosis.remedy));
    }
    let mut subjects = subjects_of(history, &case.name);
    let is_named = |subject: &Subject| is_named_in(failure, subject);
    if subjects.iter().any(is_named) {
        subjects.retain(is_named);
    }
    for subject in subjects.iter().take(MOST_VMS) {
        lines.extend(last_bmc_call(history, subject, end));
        let console = history.view_at(end).console(&subject.namespace, &subject.vm);
        lines.push(format!("  console of {}:{}", subject.vm, if console.is_empty() { " nothing" } else { "" }));
        lines.extend(
            console[console.len().saturating_sub(CONSOLE_LINES)..].iter().map(|line| format!("    | {}", line.line)),
        );
    }
    // There is evidence only if the run reached a cluster and was not interrupted.
    let happened = |is_it: fn(&Event) -> bool| history.entries()[..end.0].iter().any(|entry| is_it(&entry.event));
    let has_evidence = happened(|event| matches!(event, Event::Watching(_)))
        && !happened(|event| matches!(event, Event::Interrupted { .. }));
    if !info.out.is_empty() && has_evidence {
        let folder = Path::new(&info.out).join(evidence::folder_of(&case.name));
        lines.push(format!("  evidence: {}", folder.display()));
    }
    let selected = info
        .scenarios
        .iter()
        .filter(|planned| planned.selected && (case.kind != CaseKind::Scenario || planned.name == case.name));
    let selection: String = selected.map(|planned| format!(" --scenario {}", shell_word(&planned.name))).collect();
    lines.push(format!("  run again: {}{selection}", info.command));
    lines.join("\n")
}

/// The last call that asked the BMC to change something.
fn last_bmc_call(history: &History, subject: &Subject, end: Mark) -> Option<String> {
    history.entries()[..end.0].iter().rev().find_map(|entry| {
        let Event::Redfish(call) = &entry.event else { return None };
        let request =
            call.exchange.request.as_ref().filter(|_| call.vm == subject.vm && call.namespace == subject.namespace)?;
        let action = call.exchange.path.rsplit('/').next().unwrap_or_default();
        let answer = call.exchange.status.map_or("not answered".into(), |status| format!("answered {status}"));
        Some(format!(
            "  last BMC call: {} {action} {request}, {answer} at +{}",
            call.exchange.method,
            brief_seconds(entry.at)
        ))
    })
}
