//! A NodePool's auto-repair, and the time limits of its MachineHealthCheck.

use std::time::Duration;

use serde_json::json;

use super::Pool;
use crate::api::hypershift::{NODE_STARTUP_TIMEOUT_ANNOTATION, UNHEALTHY_TIMEOUT_ANNOTATION};
use crate::{Budget, Context, Outcome};

impl Pool {
    /// Turns auto-repair on. A new Machine gets the run's budgets to become a Node, since HyperShift's 20 minutes are
    /// less than an install may take.
    pub async fn enable_auto_repair(&self, cx: &Context) -> Outcome {
        let startup = [Budget::Binding, Budget::Install, Budget::NodeReady].map(|step| cx.run.budgets.limit(step));
        let annotations = json!({NODE_STARTUP_TIMEOUT_ANNOTATION: in_seconds(startup.iter().sum())});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"management": {"autoRepair": true}}});
        self.patch(cx, &format!("turn on auto-repair for NodePool {}", self.name), patch).await
    }

    /// Lets a Node be unready for one never-window, in place of HyperShift's 16 minutes.
    pub async fn shorten_unhealthy_timeout(&self, cx: &Context) -> Outcome {
        let timeout = in_seconds(cx.run.budgets.limit(Budget::NeverWindow));
        let patch = json!({"metadata": {"annotations": {UNHEALTHY_TIMEOUT_ANNOTATION: timeout}}});
        self.patch(cx, "shorten the time that a Node may be unready", patch).await
    }

    /// Goes back to HyperShift's own limit on how long a Node may be unready.
    pub async fn restore_unhealthy_timeout(&self, cx: &Context) -> Outcome {
        let patch = json!({"metadata": {"annotations": {UNHEALTHY_TIMEOUT_ANNOTATION: null}}});
        self.patch(cx, "restore the time that a Node may be unready", patch).await
    }
}

/// A MachineHealthCheck counts in whole seconds.
fn in_seconds(duration: Duration) -> String {
    format!("{}s", duration.as_secs_f64().ceil())
}
