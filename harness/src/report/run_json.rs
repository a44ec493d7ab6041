//! `run.json`.

use serde_json::{Value, json};

use super::{Case, Summary};
use crate::timeline::CaseKind;

const FORMAT: u32 = 1;

pub(super) fn render(summary: &Summary) -> serde_json::Result<String> {
    let cases = |kind| summary.cases_of(kind).map(case).collect::<Vec<_>>();
    let info = &summary.info;
    let run = json!({
        "format": FORMAT,
        "verdict": summary.verdict(),
        "id": info.id,
        "version": info.version,
        "cluster": info.cluster,
        "started": info.started,
        "seconds": summary.seconds,
        "interrupted": summary.interrupted,
        "components": summary.components,
        "gaps": summary.gaps,
        "observed": summary.observed,
        "setup": cases(CaseKind::Setup),
        "scenarios": cases(CaseKind::Scenario),
        "cleanup": cases(CaseKind::Cleanup),
        "leftovers": summary.leftovers,
    });
    Ok(serde_json::to_string_pretty(&run)? + "\n")
}

fn case(case: &Case) -> Value {
    json!({
        "name": case.name,
        "result": case.result(),
        "seconds": case.seconds,
        "steps": case.steps,
        "message": case.failure.as_ref().map(|_| &case.explanation),
        "diagnosis": case.diagnosis,
    })
}
