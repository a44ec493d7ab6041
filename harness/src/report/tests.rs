//! Reports from scripted timelines.

use super::*;
use crate::redact::Redactor;
use crate::timeline::{
    CaseKind, Component, ConsoleLine, Event, Planned, RunInfo, Site, Source, Subject, Timeline, WatchId,
};
use crate::{CaseResult, Failure, Suite};

pub(super) fn run(selected: &[&str], source: Source) -> Timeline {
    let timeline = Timeline::default();
    let planned = |name: &str| Planned {
        name: name.into(),
        suite: Suite::Core,
        claim: String::new(),
        selected: selected.contains(&name),
        elsewhere: false,
    };
    let scenarios = vec![planned("iso-boot"), planned("teardown")];
    timeline.record(Event::RunStarted(RunInfo {
        id: "bp-1".into(),
        scenarios,
        command: "bootproof run".into(),
        out: "out".into(),
        ..RunInfo::default()
    }));
    timeline.record(Event::Component(Component { name: "kubevirt".into(), source, version: "v1".into() }));
    timeline
}

pub(super) fn case(timeline: &Timeline, name: &str, kind: CaseKind, failure: Option<Failure>) {
    timeline.record(Event::CaseStarted { case: name.into(), kind });
    timeline.record(Event::CaseEnded { case: name.into(), failure });
}

pub(super) fn summary(timeline: &Timeline) -> Summary {
    Summary::of(&timeline.history())
}

fn verdict(source: Source, results: &[(&str, Option<Failure>)]) -> Verdict {
    let timeline = run(&results.iter().map(|(name, _)| *name).collect::<Vec<_>>(), source);
    results.iter().for_each(|(name, failure)| case(&timeline, name, CaseKind::Scenario, failure.clone()));
    summary(&timeline).verdict()
}

#[test]
fn only_a_whole_core_suite_on_no_model_is_conformant() {
    let with_teardown = |failure| [("iso-boot", None), ("teardown", failure)];
    assert_eq!(verdict(Source::Real, &with_teardown(None)), Verdict::Conformant);
    assert_eq!(verdict(Source::Attached, &with_teardown(None)), Verdict::Conformant);
    assert_eq!(verdict(Source::Model, &with_teardown(None)), Verdict::Rehearsal);
    assert_eq!(verdict(Source::Real, &[("iso-boot", None)]), Verdict::Partial);
    assert_eq!(verdict(Source::Real, &with_teardown(Some(Failure::skipped("no")))), Verdict::Partial);
    assert_eq!(verdict(Source::Real, &with_teardown(Some(Failure::failed("no")))), Verdict::Failed);
    assert_eq!(verdict(Source::Real, &with_teardown(Some(Failure::error("no")))), Verdict::Error);
}

#[test]
fn real_programs_in_a_lab_with_no_model_left_are_still_a_rehearsal() {
    let timeline = run(&["iso-boot", "teardown"], Source::Attached);
    timeline.record(Event::Programs { component: "kubevirt".into(), programs: Default::default() });
    ["iso-boot", "teardown"].iter().for_each(|name| case(&timeline, name, CaseKind::Scenario, None));
    assert_eq!(summary(&timeline).verdict(), Verdict::Rehearsal);
}

#[test]
fn a_pass_that_read_back_a_models_copy_is_marked() {
    let remark = |source, stand_ins: &[&'static str], component: &str, failure| {
        let (timeline, case) = (run(&["iso-boot"], source), || "iso-boot".to_owned());
        let programs = crate::timeline::RealPrograms::new(Vec::new(), stand_ins.to_vec());
        timeline.record(Event::Programs { component: "kubevirt".into(), programs });
        timeline.record(Event::CaseStarted { case: case(), kind: CaseKind::Scenario });
        timeline.record(Event::ReadsBack { case: case(), component: component.into() });
        timeline.record(Event::CaseEnded { case: case(), failure });
        summary(&timeline).cases[0].remark()
    };
    let marked = "simulated: it read back what a model copied from the input, so it does not test kubevirt";
    assert_eq!(remark(Source::Model, &[], "kubevirt", None).unwrap(), marked);
    assert_eq!(remark(Source::Attached, &["virt-operator"], "kubevirt", None).unwrap(), marked);
    assert_eq!(remark(Source::Real, &[], "kubevirt", None), None);
    assert_eq!(remark(Source::Model, &[], "assisted", None), None);
    assert_eq!(remark(Source::Model, &[], "kubevirt", Some(Failure::failed("no"))), None);
}

#[test]
fn a_leftover_fails_the_run() {
    let timeline = run(&["iso-boot"], Source::Real);
    case(&timeline, "iso-boot", CaseKind::Scenario, None);
    timeline.record(Event::Leftover { what: "Namespace x".into() });
    assert_eq!(summary(&timeline).verdict(), Verdict::Failed);
}

#[test]
fn a_failed_install_is_one_error_with_its_cause_and_the_scenarios_are_not_run() {
    let timeline = run(&["iso-boot", "teardown"], Source::Real);
    let cause = Failure::error("\"subscribe\" was stuck").with("it accepted", "its CRD is missing");
    case(&timeline, "install virtualization", CaseKind::Setup, Some(cause));
    let summary = summary(&timeline);
    assert_eq!(
        summary.cases.iter().map(Case::result).collect::<Vec<_>>(),
        [CaseResult::Error, CaseResult::NotRun, CaseResult::NotRun]
    );

    let xml = junit::render(&[("", &summary)], &Redactor::default()).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let errors: Vec<_> = document.descendants().filter(|node| node.has_tag_name("error")).collect();
    assert_eq!(errors.len(), 1);
    assert!(errors[0].attribute("message").unwrap().contains("its CRD is missing"));
    assert!(errors[0].text().unwrap().contains("its CRD is missing"));
}

#[test]
fn a_failure_tells_the_whole_story_and_console_bytes_do_not_break_the_xml() {
    let timeline = run(&["iso-boot"], Source::Model);
    timeline.record(Event::Watching(WatchId { site: Site::Management, kind: "Pod".into(), namespace: "ns".into() }));
    for vm in ["bp-1-blank", "bp-1-other"] {
        timeline.record(Event::Involves {
            case: "iso-boot".into(),
            subject: Subject { namespace: "ns".into(), vm: vm.into(), mac: None },
        });
    }
    let print = |line: &str| {
        timeline.record(Event::Console(ConsoleLine {
            namespace: "ns".into(),
            vm: "bp-1-blank".into(),
            vmi: "1".into(),
            line: line.into(),
        }))
    };
    print("No bootable device.");
    let failure = Failure::failed("\"blank boots from the cd\" did not happen within 5m (budget first-boot)")
        .with("a boot", "none");
    case(&timeline, "iso-boot", CaseKind::Scenario, Some(failure.clone()));
    insta::assert_snapshot!(summary(&timeline).cases[0].explanation, @r#"
    iso-boot: "blank boots from the cd" did not happen within 5m (budget first-boot)
      wanted: a boot
      saw:    none
      diagnosis: unexplained (unknown): no rule fits; no step passed; expected next: a boot
      try: Start from the last hand-off that worked, in the evidence folder and in `report.html`.
      console of bp-1-blank:
        | No bootable device.
      evidence: out/evidence/iso-boot
      run again: bootproof run --scenario iso-boot
    "#);

    print("\u{1b}[31mred\u{1b}[0m words ]]> <&\0\u{ffff}");
    case(&timeline, "iso-boot", CaseKind::Scenario, Some(failure));
    let xml = junit::render(&[("", &summary(&timeline))], &Redactor::default()).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    assert!(document.descendants().filter_map(|node| node.text()).any(|text| text.contains("red words ]]> <&")));
    assert!(xml.contains("classname=\"bootproof-on-models.scenario\""));
}

/// A run of both core scenarios on real operators, in which `iso-boot` has those tries and `teardown` passes.
fn run_with(tries: &[Option<Failure>], settings: impl FnOnce(&mut RunInfo)) -> Timeline {
    let (mut info, timeline) = (summary(&run(&["iso-boot", "teardown"], Source::Real)).info, Timeline::default());
    info.format = crate::timeline::FORMAT;
    settings(&mut info);
    timeline.record(Event::RunStarted(info));
    tries.iter().for_each(|failure| case(&timeline, "iso-boot", CaseKind::Scenario, failure.clone()));
    case(&timeline, "teardown", CaseKind::Scenario, None);
    timeline
}

fn saved(timeline: &Timeline) -> tempfile::TempDir {
    let (folder, history) = (tempfile::tempdir().unwrap(), timeline.history());
    let journal: String = history.entries().iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect();
    std::fs::write(folder.path().join("events.jsonl"), journal).unwrap();
    folder
}

/// Checks that each report has the decision, and `words` if that is red. Returns the verdict and the exit code.
#[track_caller]
fn agreed(data: &ReportData, words: &str) -> (Verdict, u8) {
    let (folder, decision) = (tempfile::tempdir().unwrap(), data.summary.decision());
    data.write(folder.path(), &Redactor::default()).unwrap();
    let [xml, json, page] = ReportData::files().map(|name| std::fs::read_to_string(folder.path().join(name)).unwrap());
    let (run, code): (serde_json::Value, _) = (serde_json::from_str(&json).unwrap(), decision.exit as u8);
    assert_eq!((&run["verdict"], &run["exit_code"]), (&decision.verdict.to_string().into(), &code.into()));
    assert_eq!(xml.contains("<failure") || xml.contains("<error"), code != 0, "{xml}");
    let is_red = ["failed", "error"].iter().any(|class| page.contains(&format!("bootproof: <span class=\"{class}\"")));
    assert_eq!(is_red, code != 0);
    for report in [xml, json, page, data.markdown(), data.summary.closing_lines().concat()] {
        assert!(report.contains(words), "{words:?} is not in {report}");
    }
    (decision.verdict, code)
}

/// Checks as `agreed` does, both for the reports that a run writes and for those that `report` rebuilds.
#[track_caller]
fn agreed_on(timeline: &Timeline, words: &str) -> (Verdict, u8) {
    let rebuilt = agreed(&ReportData::read(saved(timeline).path()).unwrap(), words);
    assert_eq!(agreed(&ReportData::of(&timeline.history()), words), rebuilt);
    rebuilt
}

fn ended(timeline: Timeline) -> Timeline {
    timeline.record(Event::RunEnded);
    timeline
}

#[test]
fn no_report_is_green_before_the_clean_up_has_ended() {
    let timeline = run_with(&[None], |_| ());
    assert_eq!(agreed_on(&timeline, "has not finished its clean-up"), (Verdict::Error, 3));
    case(&timeline, "remove objects", CaseKind::Cleanup, None);
    assert_eq!(agreed_on(&ended(timeline), "conformant"), (Verdict::Conformant, 0));
}

#[test]
fn what_no_case_carries_is_red_in_every_report() {
    let after = |events: &[Event]| {
        let timeline = run_with(&[None], |_| ());
        for event in events {
            timeline.record(event.clone());
        }
        ended(timeline)
    };
    let (leftover, signal) =
        (Event::Leftover { what: "VM x".into() }, |name: &str| Event::Interrupted { signal: name.into() });
    assert_eq!(agreed_on(&after(&[signal("SIGHUP")]), "interrupted by SIGHUP"), (Verdict::Error, 143));
    assert_eq!(agreed_on(&after(&[signal("the deadline")]), "interrupted by the deadline"), (Verdict::Error, 3));
    assert_eq!(agreed_on(&after(&[signal("SIGINT"), leftover.clone()]), "left behind: VM x"), (Verdict::Error, 130));
    let [started, lost] = [
        Event::CaseStarted { case: "remove objects".into(), kind: CaseKind::Cleanup },
        Event::CaseEnded { case: "remove objects".into(), failure: Some(Failure::error("no network")) },
    ];
    assert_eq!(agreed_on(&after(&[started, leftover.clone(), lost]), "left behind: VM x"), (Verdict::Error, 3));
    assert_eq!(agreed_on(&after(&[leftover]), "left behind: VM x"), (Verdict::Failed, 1));

    let stopped = ended(run_with(&[Some(Failure::not_run("a known failure broke its hosts"))], |_| ()));
    assert_eq!(agreed_on(&stopped, "these were not run: iso-boot"), (Verdict::Error, 3));
    let mut data = ReportData::of(&after(&[]).history());
    data.summary.unwritten = Some("the disk is full".into());
    assert_eq!(agreed(&data, "the disk is full"), (Verdict::Error, 3));
}

#[test]
fn a_missed_requirement_is_red_in_every_report_of_a_run_and_of_its_merged_shards() {
    let skipped = [Some(Failure::skipped("no tray"))];
    let gated = |required| ended(run_with(&skipped, |info| info.require = Some(required)));
    let words = "the verdict partial is lower than the required conformant";
    assert_eq!(agreed_on(&gated(Verdict::Conformant), words), (Verdict::Partial, 1));
    assert_eq!(agreed_on(&gated(Verdict::Partial), "partial"), (Verdict::Partial, 0));

    let shard = |index: usize| {
        run_with(&skipped, |info| {
            (info.require, info.shard) = (Some(Verdict::Conformant), format!("{index}/2").parse().ok());
            info.scenarios[index - 1].elsewhere = true;
        })
    };
    assert_eq!(agreed_on(&ended(shard(1)), "partial"), (Verdict::Partial, 0));
    let merged = |second: Timeline, required| {
        let folders = [saved(&ended(shard(1))), saved(&second)];
        merge_requiring(&folders.each_ref().map(|folder| folder.path().to_owned()), required).unwrap()
    };
    assert_eq!(agreed(&merged(ended(shard(2)), None), words), (Verdict::Partial, 1));
    assert_eq!(agreed(&merged(ended(shard(2)), Some(Verdict::Partial)), "partial"), (Verdict::Partial, 0));
    assert_eq!(agreed(&merged(shard(2), None), "has not finished its clean-up"), (Verdict::Error, 3));
}

#[test]
fn a_known_failure_excuses_its_own_cause_and_no_other() {
    use crate::types::Cause::{BmcAnyPassword, BmcWrongPowerState};

    let [known, new] = [BmcWrongPowerState, BmcAnyPassword].map(|cause| Some(Failure::failed("no").because(cause)));
    let judge = |key: &str, reason: &str, tries: &[&Option<Failure>], words| {
        let tries: Vec<_> = tries.iter().copied().cloned().collect();
        agreed_on(&ended(run_with(&tries, |info| info.known_failures = [(key.into(), reason.into())].into())), words)
    };
    let (excused, red) = ((Verdict::Partial, 0), (Verdict::Failed, 1));
    for (key, reason) in [
        ("iso-boot/bmc-wrong-power-state", "BUG-1"),
        ("iso-boot/bmc-wrong-power-state/kubevirtbmc", "BUG-1"),
        ("iso-boot", "BUG-1, bmc-wrong-power-state."),
    ] {
        assert_eq!(judge(key, reason, &[&known], "known failure: BUG-1"), excused, "{key}");
        assert_eq!(judge(key, reason, &[&new], "and this is bmc-any-password"), red, "{key}");
        assert_eq!(judge(key, reason, &[&new, &known], "an earlier try failed for another cause"), red, "{key}");
    }
    assert_eq!(judge("iso-boot/bmc-wrong-power-state/metal3", "BUG-1", &[&known], "not excused"), red);
    assert_eq!(judge("iso-boot", "BUG-1", &[&new], "it hides any other defect too"), excused);
}

#[test]
fn a_known_failure_that_cannot_work_is_refused() {
    for (keys, words) in [
        (&["iso_boot/no-boot"][..], "did you mean iso-boot?"),
        (&["iso-boot/no-bot"], "did you mean no-boot?"),
        (&["iso-boot/"], "there is no diagnosis"),
        (&["iso-boot/lost-sight"], "never excused"),
        (&["iso-boot", "iso-boot/no-boot"], "has both"),
    ] {
        let config = keys.iter().map(|key| (key.to_string(), "BUG-1".to_owned())).collect();
        assert!(known_failures::check(&config, &["iso-boot"]).unwrap_err().0.contains(words), "{keys:?}");
    }
}
