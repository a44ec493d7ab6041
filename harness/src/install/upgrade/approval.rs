//! Puts a Subscription on manual approval for an upgrade, and back as it was afterwards.

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::Kind;
use crate::api::olm::Subscription;
use crate::cluster::OldValues;
use crate::{Budget, Context, Outcome};

const APPROVAL: &str = "installPlanApproval";

/// The settings that an upgrade changes in one Subscription.
pub(super) struct Approval {
    /// The Subscription's URL path.
    path: String,
    /// The Subscription's spec before the upgrade.
    before: Value,
    /// The values that take back the changes so far.
    old: Mutex<Option<OldValues>>,
}

impl Approval {
    pub(super) fn of(subscription: &Subscription) -> Self {
        let path = format!("{}/{}", Subscription::RESOURCE.path(subscription.namespace()), subscription.name());
        Self { path, before: subscription.json["spec"].clone(), old: Mutex::default() }
    }

    /// Sets manual approval and `channel` in one write, so that OLM approves no plan of that channel by itself.
    pub(super) async fn make_manual(&self, cx: &Context, channel: Option<&str>) -> Outcome {
        if self.old.lock().is_some() {
            return Ok(());
        }
        let (mut spec, mut old) = (json!({APPROVAL: "Manual"}), json!({APPROVAL: self.before[APPROVAL]}));
        if let Some(channel) = channel {
            (spec["channel"], old["channel"]) = (channel.into(), self.before["channel"].clone());
        }
        self.write(cx, json!({"spec": spec}), Some(json!({"spec": old}))).await
    }

    /// Leaves the new channel in place from now on, since the old one may lack the CSV that is about to be installed.
    pub(super) async fn keep_channel(&self, cx: &Context) -> Outcome {
        self.write(cx, json!({}), Some(json!({"spec": {APPROVAL: self.before[APPROVAL]}}))).await
    }

    /// Takes back the changes, if there are any.
    pub(super) async fn restore(&self, cx: &Context) -> Outcome {
        let Some(old) = self.old.lock().clone() else { return Ok(()) };
        cx.act("restore the Subscription's approval", Budget::Api, self.write(cx, old.restoring(), None)).await
    }

    /// Merges `patch` into the Subscription, and in the same write replaces the old values that are stored on it.
    async fn write(&self, cx: &Context, mut patch: Value, old: Option<Value>) -> Outcome {
        let next = old.map(|old| OldValues::new(&cx.names().id, Subscription::RESOURCE, old));
        let earlier = self.old.lock().clone();
        if let Some(earlier) = &earlier {
            patch = earlier.removed_by(&patch);
        }
        if let Some(next) = &next {
            patch = next.stored_by(&patch);
            // The write may take effect although it fails, so its old values are noted first.
            self.remember(cx, None, Some(next))?;
        }
        cx.kube().merge(&self.path, &patch).await?;
        self.remember(cx, earlier.as_ref(), next.as_ref())
    }

    /// Notes `next` as the old values. On an existing cluster they are also put into the state folder in place of
    /// `earlier`, so that the clean-up or `down` restores them after an interruption.
    fn remember(&self, cx: &Context, earlier: Option<&OldValues>, next: Option<&OldValues>) -> Outcome {
        *self.old.lock() = next.cloned();
        if !cx.run.record.is_foreign() {
            return Ok(());
        }
        let [earlier, next] = [earlier, next].map(|old| old.map(|old| old.undo(&self.path)));
        cx.run.record.update(|state| {
            state.undo.retain(|undo| ![&earlier, &next].iter().any(|other| other.as_ref() == Some(undo)));
            state.undo.extend(next);
        })
    }
}
