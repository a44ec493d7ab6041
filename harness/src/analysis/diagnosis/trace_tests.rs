//! Which errors end a wait early and get the blame, on a scripted timeline and a paused clock.

use std::time::Duration;

use serde_json::{Value, json};

use crate::Failure;
use crate::api::kubevirt::VirtualMachine;
use crate::assert::{Asserter, equal, exists, hopeless};
use crate::budget::{Budget, Budgets};
use crate::diagnosis::{Diagnosis, diagnose};
use crate::timeline::{CaseKind, Event, Mark, Site, Timeline, View, WatchId};
use crate::trace::key;

const SECOND: Duration = Duration::from_secs(1);
const BUDGET: u32 = 600;
const GRACE: u32 = 6;

/// A VM named `vm` that waits for the claim `disk`.
struct Script(Timeline);

impl Script {
    fn new() -> Self {
        let script = Self(Timeline::default());
        script.0.record(Event::Watching(WatchId::of::<VirtualMachine>(Site::Management, "ns")));
        script.vm("Provisioning");
        script.claim("disk");
        script
    }

    fn write(&self, kind: &str, name: &str, mut object: Value) {
        object["metadata"] = json!({"name": name, "namespace": "ns", "uid": name});
        self.0.record(Event::Object { key: key(kind, "ns", name), deleted: false, object: object.into() });
    }

    fn vm(&self, state: &str) {
        let volumes = json!([{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]);
        let spec = json!({"template": {"spec": {"volumes": volumes}}});
        let vm = json!({"apiVersion": "kubevirt.io/v1", "spec": spec, "status": {"printableStatus": state}});
        self.write("VirtualMachine", "vm", vm);
    }

    fn claim(&self, name: &str) {
        self.write("PersistentVolumeClaim", name, json!({"status": {"phase": "Pending"}}));
    }

    fn warn(&self, claim: &str, uid: &str) {
        let about = json!({"kind": "PersistentVolumeClaim", "namespace": "ns", "name": claim, "uid": uid});
        let event =
            json!({"type": "Warning", "reason": "PoolFrozen", "message": "cannot carve", "involvedObject": about});
        self.write("Event", &format!("{claim}.1"), event);
    }

    async fn each_second(&self, seconds: u32, act: impl Fn(u32)) {
        for second in 0..seconds {
            tokio::time::sleep(SECOND).await;
            act(second);
        }
    }

    /// Waits for the VM beside `meanwhile`. A failure comes with its diagnosis and the seconds that it took.
    async fn wait(&self, goal: &str, meanwhile: impl Future<Output = ()>) -> Option<(Diagnosis, u32)> {
        let case = || "case".to_owned();
        self.0.record(Event::CaseStarted { case: case(), kind: CaseKind::Scenario });
        let budgets = Budgets::new([(Budget::Import, BUDGET * SECOND), (Budget::Grace, GRACE * SECOND)], 1.0);
        let steps = Asserter::new(&self.0, budgets, "case");
        let runs = |view: &View| match exists(view.get::<VirtualMachine>("ns", "vm"), "vm")?
            .status
            .printable_status
            .as_str()
        {
            "Migrating" => Err(hopeless("Running", "Migrating")),
            state => equal("state", "Running", state),
        };
        let failure: Failure = tokio::select! {
            outcome = steps.eventually(self.0.end(), goal, Budget::Import, runs) => outcome.err()?,
            never = async { meanwhile.await; std::future::pending().await } => never,
        };
        let end = self.0.record(Event::CaseEnded { case: case(), failure: Some(failure) });
        Some((diagnose(&self.0.history(), "case", Mark(end)).unwrap(), self.0.elapsed().as_secs() as u32))
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_lasts_ends_the_wait_and_is_quoted_however_the_goal_is_worded() {
    for goal in ["vm runs", "the \"machine\" of other-host is up"] {
        let script = Script::new();
        let warnings = script.each_second(BUDGET, |_| script.warn("disk", "disk"));
        let (found, seconds) = script.wait(goal, warnings).await.unwrap();
        assert_eq!((found.id, found.component), ("volume-unbound", "storage"));
        assert_eq!(
            found.message,
            "PersistentVolumeClaim disk has the Warning PoolFrozen (cannot carve); it holds up VirtualMachine vm"
        );
        assert!((GRACE..2 * GRACE).contains(&seconds), "{seconds}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_warning_that_stops_within_the_grace_period_fails_nothing() {
    let script = Script::new();
    let meanwhile = async {
        script.each_second(GRACE / 3, |_| script.warn("disk", "disk")).await;
        tokio::time::sleep(BUDGET / 2 * SECOND).await;
        script.vm("Running");
    };
    assert_eq!(script.wait("vm runs", meanwhile).await, None);
}

#[tokio::test(start_paused = true)]
async fn an_error_beside_progress_fails_nothing() {
    let script = Script::new();
    let meanwhile = async {
        let act = |second| {
            script.warn("disk", "disk");
            script.write("DataVolume", "disk", json!({"status": {"progress": format!("{second}%")}}));
        };
        script.each_second(100, act).await;
        script.vm("Running");
    };
    assert_eq!(script.wait("vm runs", meanwhile).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_warning_about_another_object_or_an_earlier_one_of_its_name_is_not_blamed() {
    for (claim, uid) in [("other", "other"), ("disk", "an earlier disk")] {
        let script = Script::new();
        script.claim("other");
        let warnings = script.each_second(2 * BUDGET, |_| script.warn(claim, uid));
        let (found, seconds) = script.wait("vm runs", warnings).await.unwrap();
        assert!(found.id == "unexplained" && !found.message.contains("carve"), "{found:?}");
        assert!(seconds >= BUDGET, "{seconds}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_warning_from_before_the_step_is_mentioned_and_not_blamed() {
    let script = Script::new();
    script.warn("disk", "disk");
    let (found, seconds) = script.wait("vm runs", async {}).await.unwrap();
    assert!(
        found.id == "unexplained" && found.message.contains("perhaps unrelated: PersistentVolumeClaim"),
        "{found:?}"
    );
    assert!(seconds >= BUDGET, "{seconds}");
}

#[tokio::test(start_paused = true)]
async fn an_unexplained_failure_gives_the_last_change_and_what_was_expected() {
    let script = Script::new();
    let (found, _) = script.wait("vm runs", script.each_second(1, |_| script.vm("Starting"))).await.unwrap();
    assert_eq!(
        found.message,
        "no rule fits; no step passed; the last change: VirtualMachine vm (Starting) at +1s; \
         expected next: state Running"
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_that_saw_something_wrong_does_not_blame_what_lies_behind_its_object() {
    let script = Script::new();
    let meanwhile = script.each_second(1, |_| {
        script.warn("disk", "disk");
        script.vm("Migrating");
    });
    assert_eq!(script.wait("vm runs", meanwhile).await.unwrap().0.id, "unexplained");
}

#[tokio::test(start_paused = true)]
async fn a_grave_reason_whose_message_names_no_error_fails_nothing() {
    for message in ["StatefulSet images: ready replicas does not match", "The images are being downloaded"] {
        let script = Script::new();
        let condition =
            json!({"type": "Healthy", "status": "False", "reason": "DeploymentFailure", "message": message});
        let meanwhile = async {
            script.write("DataVolume", "disk", json!({"status": {"conditions": [condition]}}));
            tokio::time::sleep(BUDGET / 2 * SECOND).await;
            script.vm("Running");
        };
        assert_eq!(script.wait("vm runs", meanwhile).await, None);
    }
}
