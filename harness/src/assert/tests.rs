//! The assertions against a scripted timeline, on a paused clock.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::api::kubevirt::VirtualMachineInstance as Vmi;
use crate::timeline::{Site, WatchId};
use crate::types::Cause;

const SECOND: Duration = Duration::from_secs(1);

struct Script {
    timeline: Timeline,
    steps: Asserter,
}

impl Script {
    fn new() -> Self {
        let timeline = Timeline::default();
        timeline.record(Event::Watching(watch()));
        let budgets = Budgets::new([(Budget::Power, 60 * SECOND), (Budget::Grace, 5 * SECOND)], 1.0);
        Self { steps: Asserter::new(&timeline, budgets, "case"), timeline }
    }

    fn write(&self, name: &str, deleted: bool, status: Value) {
        let object = json!({"metadata": {"name": name, "generation": 2}, "status": status}).into();
        self.timeline.record(Event::Object { key: watch().key(name), deleted, object });
    }

    fn phases(&self, phases: &[&str]) {
        phases.iter().for_each(|phase| self.write("vm", false, json!({"phase": phase})));
    }

    async fn later(&self, seconds: u32, phase: &str) {
        tokio::time::sleep(seconds * SECOND).await;
        self.phases(&[phase]);
    }

    async fn runs(&self, mark: Mark) -> Outcome {
        let running = |view: &View| match phase(view)?.as_str() {
            "Failed" => Err(hopeless("Running", "Failed")),
            "Unknown" => Err(stuck("Running", "Unknown")),
            other => equal("phase", "Running", other),
        };
        self.steps.eventually(mark, "vm runs", Budget::Power, running).await
    }

    async fn never_fails(&self, mark: Mark) -> Outcome {
        let holds = |view: &View| if phase(view)? == "Failed" { Err(not_yet("not Failed", "Failed")) } else { Ok(()) };
        self.steps.holds_throughout(mark, "vm never fails", async { Ok(self.timeline.end()) }, holds).await
    }

    async fn ordered(&self, phases: &[&str]) -> Outcome {
        let stages = [Stage::required(&["a"]), Stage::optional(&["b", "c"]), Stage::required(&["d"])];
        let mark = self.timeline.end();
        self.phases(phases);
        self.steps.in_order(mark, "in order", Budget::Power, &stages, phase).await
    }
}

fn watch() -> WatchId {
    WatchId::of::<Vmi>(Site::Management, "ns")
}

fn phase(view: &View) -> Check<String> {
    Ok(exists(view.get::<Vmi>("ns", "vm"), "vm")?.status.phase.clone())
}

#[tokio::test(start_paused = true)]
async fn an_earlier_sequence_is_held_to_the_same_order_and_budget() {
    let stages = [Stage::required(&["a"]), Stage::required(&["b"]), Stage::required(&["c"])];
    for (phases, seconds_each, expected) in [
        (["a", "b", "c"], 19, None),
        (["a", "c", "c"], 19, Some(CaseResult::Failed)),
        // No read at the budget's end showed the goal unmet, so a late watch cannot be ruled out.
        (["a", "b", "c"], 21, Some(CaseResult::Error)),
    ] {
        let script = Script::new();
        script.phases(&["a"]);
        let mark = script.timeline.end();
        script.write("other", false, json!({}));
        for phase in phases {
            script.later(seconds_each, phase).await;
        }
        tokio::time::sleep(600 * SECOND).await;
        let outcome = script.steps.in_order_since(mark, "in order", Budget::Power, &stages, phase).await;
        assert_eq!(outcome.err().map(|failure| failure.result), expected, "{phases:?}, {seconds_each} s each");
    }
}

#[tokio::test(start_paused = true)]
async fn a_state_that_came_and_went_before_the_wait_began_is_seen() {
    let script = Script::new();
    let mark = script.timeline.end();
    script.phases(&["Pending", "Running", "Succeeded"]);
    script.runs(mark).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_state_from_before_the_mark_is_not_seen_when_other_objects_change() {
    let script = Script::new();
    script.phases(&["Running"]);
    let mark = script.timeline.end();
    script.write("other", false, json!({"phase": "Running"}));
    let failure = script.runs(mark).await.unwrap_err();
    assert_eq!(failure.saw.unwrap(), "only the state from before it, unchanged for 1m5s");
}

#[tokio::test(start_paused = true)]
async fn a_timeout_gives_goal_budget_wanted_and_seen() {
    let script = Script::new();
    let (outcome, ()) = tokio::join!(script.runs(script.timeline.end()), script.later(19, "Pending"));
    let expected = "\"vm runs\" did not happen within 1m (budget power)\n  wanted: phase Running\n  \
                    saw:    Pending, unchanged for 46s";
    assert_eq!(outcome.unwrap_err().to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn the_right_state_after_the_budget_fails() {
    let script = Script::new();
    let (outcome, ()) = tokio::join!(script.runs(script.timeline.end()), script.later(61, "Running"));
    assert_eq!(outcome.unwrap_err().result, CaseResult::Failed);
}

#[tokio::test(start_paused = true)]
async fn hopeless_ends_the_wait_at_once() {
    let script = Script::new();
    let (outcome, ()) = tokio::join!(script.runs(script.timeline.end()), script.later(2, "Failed"));
    assert!(outcome.unwrap_err().summary.contains("cannot happen"));
    assert_eq!(script.timeline.elapsed(), 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn stuck_ends_the_wait_after_the_grace_period() {
    let script = Script::new();
    let (outcome, ()) = tokio::join!(script.runs(script.timeline.end()), script.later(2, "Unknown"));
    assert!(outcome.unwrap_err().summary.contains("was stuck for 5s (budget grace)"));
    assert_eq!(script.timeline.elapsed(), 7 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_clears_within_the_grace_period_is_forgiven() {
    let script = Script::new();
    let changes = async {
        script.later(2, "Unknown").await;
        script.later(4, "Pending").await;
        script.later(30, "Running").await;
    };
    tokio::join!(script.runs(script.timeline.end()), changes).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn waiting_for_what_is_already_gone_succeeds() {
    let script = Script::new();
    script.phases(&["Running"]);
    let is_gone = |view: &View| gone(view.get::<Vmi>("ns", "vm"));
    assert_eq!(
        script.steps.until("gone", Budget::Power, is_gone).await.unwrap_err().wanted.unwrap(),
        "no VirtualMachineInstance"
    );
    script.write("vm", true, json!({}));
    script.steps.until("gone", Budget::Power, is_gone).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn never_watches_the_whole_window_and_sees_a_brief_violation() {
    let script = Script::new();
    script.phases(&["Running"]);
    let mark = script.timeline.end();
    script.never_fails(mark).await.unwrap();
    assert_eq!(script.timeline.elapsed(), 30 * SECOND);
    let blink = async {
        tokio::time::sleep(29 * SECOND).await;
        script.phases(&["Failed", "Running"]);
    };
    assert_eq!(tokio::join!(script.never_fails(mark), blink).0.unwrap_err().result, CaseResult::Failed);
}

#[tokio::test(start_paused = true)]
async fn never_does_not_pass_over_a_gap() {
    let script = Script::new();
    script.phases(&["Running"]);
    let mark = script.timeline.end();
    script.timeline.record(Event::Gap { watch: watch(), cause: "too old resource version".into() });
    assert_eq!(script.never_fails(mark).await.unwrap_err().result, CaseResult::Error);
}

#[tokio::test(start_paused = true)]
async fn a_late_goal_fails_only_if_the_run_saw_it_unmet_when_the_budget_ended() {
    let script = Script::new();
    let late = tokio::join!(script.runs(script.timeline.end()), script.later(62, "Running")).0.unwrap_err();
    assert_eq!((late.result, late.cause()), (CaseResult::Failed, Some(Cause::OverBudget)));

    // The wait is not polled from its first second to its 62nd, as when the runner is stopped.
    let script = Script::new();
    let mut wait = std::pin::pin!(script.runs(script.timeline.end()));
    assert!(tokio::time::timeout(SECOND, &mut wait).await.is_err());
    script.later(61, "Running").await;
    let unseen = wait.await.unwrap_err();
    assert_eq!((unseen.result, unseen.cause()), (CaseResult::Error, Some(Cause::LostSight)));
}

#[tokio::test(start_paused = true)]
async fn a_poll_fails_only_if_its_last_try_met_no_network_fault() {
    for (faulty_seconds, unmet, result) in [
        (0..0, not_yet("On", "Off"), CaseResult::Failed),
        (10..50, not_yet("On", "Off"), CaseResult::Failed),
        (59..99, not_yet("On", "Off"), CaseResult::Error),
        (0..99, stuck("On", "no answer"), CaseResult::Error),
        (0..1, hopeless("On", "no answer"), CaseResult::Error),
        (0..0, hopeless("On", "refused"), CaseResult::Failed),
    ] {
        let script = Script::new();
        let attempt = || async {
            if faulty_seconds.contains(&script.timeline.elapsed().as_secs()) {
                script.timeline.network_faults().record("connection reset");
            }
            Check::<()>::Err(unmet.clone())
        };
        let failure = script.steps.poll("it is on", Budget::Power, attempt).await.unwrap_err();
        assert_eq!(failure.result, result, "{faulty_seconds:?}: {failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_never_ends_is_an_error() {
    let Script { steps, .. } = Script::new();
    let acted = steps.act("start", Budget::Api, std::future::pending::<Outcome>()).await;
    let polled = steps.poll("it is on", Budget::Power, std::future::pending::<Check>).await;
    for failure in [acted.unwrap_err(), polled.unwrap_err()] {
        assert_eq!((failure.result, failure.cause()), (CaseResult::Error, Some(Cause::LostSight)));
    }
}

#[tokio::test(start_paused = true)]
async fn order_allows_optional_stages_and_refuses_skips_and_returns() {
    Script::new().ordered(&["x", "a", "d"]).await.unwrap();
    Script::new().ordered(&["a", "b", "c", "b", "d"]).await.unwrap();
    assert_eq!(Script::new().ordered(&["b", "d"]).await.unwrap_err().saw.unwrap(), "b, which skips a");
    assert_eq!(
        Script::new().ordered(&["a", "b", "a", "d"]).await.unwrap_err().saw.unwrap(),
        "a > b > a, which goes back"
    );
}

#[tokio::test(start_paused = true)]
async fn order_does_not_count_a_stage_from_before_the_mark() {
    let script = Script::new();
    script.phases(&["a"]);
    assert_eq!(script.ordered(&["d"]).await.unwrap_err().saw.unwrap(), "d, which skips a");
}

#[tokio::test(start_paused = true)]
async fn a_condition_from_an_older_generation_is_not_met() {
    let script = Script::new();
    let ready = |view: &View| {
        let vmi = exists(view.get::<Vmi>("ns", "vm"), "vm")?;
        condition(vmi, &vmi.status.conditions, "Ready", true)
    };
    script.write("vm", false, json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}));
    let saw = script.steps.until("ready", Budget::Power, ready).await.unwrap_err().saw.unwrap();
    assert!(saw.starts_with("Ready=True for generation 1, which is now 2"), "{saw}");
    script.write("vm", false, json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 2}]}));
    script.steps.until("ready", Budget::Power, ready).await.unwrap();
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "read but not watched")]
async fn an_unwatched_kind_does_not_read_as_gone() {
    let _ = Script::new().steps.until("gone", Budget::Power, |view| gone(view.get::<Vmi>("elsewhere", "vm"))).await;
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn eventually_and_never_agree_with_a_search_of_the_states(
        before in prop::sample::select(&["Pending", "Running"][..]),
        after in prop::collection::vec(prop::sample::select(&["Pending", "Running", "Failed"][..]), 0..8),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let (ran, never_failed) = runtime.block_on(async {
            let script = Script::new();
            script.phases(&[before]);
            let mark = script.timeline.end();
            script.phases(&after);
            (script.runs(mark).await.is_ok(), script.never_fails(mark).await.is_ok())
        });
        prop_assert_eq!(ran, after.iter().find(|phase| **phase != "Pending") == Some(&"Running"));
        prop_assert_eq!(never_failed, !after.contains(&"Failed"));
    }
}
