//! What a statement says of a run, as in-toto's test result.
//!
//! `verify` makes the predicate again and compares the two, so any change to what is written here needs a new
//! [`FORMAT`], and the old one must still be made for old statements.

use serde_json::{Value, json};

use crate::CaseResult;
use crate::image::ImageReference;
use crate::report::Verdict;
use crate::report::run_json::{self, CaseRecord, RunFile};

/// The version of the annotations that bootproof adds to in-toto's fields.
pub(super) const FORMAT: u32 = 1;
/// Where those annotations are in a predicate.
pub(super) const ANNOTATIONS: &str = "/configuration/0/annotations";

/// The predicate of a run whose `run.json` has the SHA-256 `digest`.
pub(super) fn of(run: &RunFile, digest: &str) -> Value {
    let scenarios = |is_it: fn(&CaseRecord) -> bool| -> Vec<_> {
        run.scenarios.iter().filter(|case| is_it(case)).map(|case| &case.name).collect()
    };
    let went_wrong = run.cases().filter(|case| matches!(case.result, CaseResult::Failed | CaseResult::Error));
    let components =
        run.components().map(|one| json!({"name": one.name, "source": one.source, "version": one.version}));
    let record = json!({
        "name": run_json::FILE,
        "digest": {"sha256": digest},
        "annotations": {
            "format": FORMAT,
            "run": run.id,
            "bootproof": run.version,
            "started": run.started,
            "cluster": run.cluster,
            "verdict": run.verdict,
            "models": run.models().collect::<Vec<_>>(),
            "standIns": run.real_programs().flat_map(|real| &real.stand_ins).collect::<Vec<_>>(),
            "components": components.collect::<Vec<_>>(),
            "csvs": run.observed.csvs,
            "hostedRelease": run.observed.hosted_release,
            "nodeOS": run.observed.node_os,
            "knownGaps": run.gaps.iter().map(|gap| format!("{}/{}", gap.component, gap.name)).collect::<Vec<_>>(),
            "skippedTests": scenarios(|case| matches!(case.result, CaseResult::Skipped | CaseResult::NotRun)),
        },
    });
    let programs = run.real_programs().flat_map(|real| &real.programs);
    let programs = programs.filter_map(|program| artifact(&program.name, &program.digest));
    let images = run.observed.images.iter();
    let images = images.filter_map(|(image, ran)| artifact(image, ImageReference::split(ran).digest.unwrap_or(ran)));
    let configuration: Vec<_> = [record].into_iter().chain(programs).chain(images).collect();
    json!({
        "result": result(run),
        "configuration": configuration,
        "passedTests": scenarios(|case| case.result == CaseResult::Passed && case.earlier.is_empty()),
        "warnedTests": scenarios(|case| case.result == CaseResult::Passed && !case.earlier.is_empty()),
        "failedTests": went_wrong.map(|case| &case.name).collect::<Vec<_>>(),
    })
}

fn result(run: &RunFile) -> &'static str {
    match run.verdict {
        Verdict::Error | Verdict::Failed => "FAILED",
        _ if run.exit_code.is_some_and(|code| code != 0) => "FAILED",
        Verdict::Conformant if !run.is_rehearsal() => "PASSED",
        Verdict::Conformant | Verdict::Partial | Verdict::Rehearsal => "WARNED",
    }
}

/// A resource descriptor for an image or a program. It is `None` unless `digest` has the form `sha256:…`.
fn artifact(name: &str, digest: &str) -> Option<Value> {
    let (algorithm, digits) = digest.trim_start_matches("docker://").split_once(':')?;
    Some(json!({"name": name, "digest": {algorithm: digits}}))
}
