//! A model of the ignition server, which is also its stand-in. It serves nothing, and only marks each pool's token.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Secret, secret_text};
use bootproof_harness::api::capi::Machine;
use bootproof_harness::api::hypershift::NODE_POOL_KEY;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use crate::runtime::Task;
use crate::runtime::controller::{Action, Model, done};

/// The annotation that marks a Secret as a pool's token.
pub(super) const TOKEN_ANNOTATION: &str = "hypershift.openshift.io/ignition-config";
/// The annotation that says that a host has fetched its configuration with this token.
pub(super) const REACHED_ANNOTATION: &str = "hypershift.openshift.io/ignition-reached";

pub(crate) async fn run(task: Task) -> Result<()> {
    let tokens = Model::within(&task, task.namespace()).watches::<Machine>(|token, machine| {
        has_installed_in(machine, token.annotations().get(NODE_POOL_KEY).map(String::as_str))
    });
    task.set_ready();
    tokens.run(task.clone(), reconcile).await
}

/// Whether the Machine is in `pool` and has its provider id. It gets the id once its host is installed, which shows
/// that the host fetched its configuration.
fn has_installed_in(machine: &DynamicObject, pool: Option<&str>) -> bool {
    machine.data["spec"]["providerID"].is_string()
        && machine.annotations().get(NODE_POOL_KEY).map(String::as_str) == pool
}

async fn reconcile(task: Task, token: Secret) -> Result<Action> {
    let (kube, namespace) = (&task.kube, task.namespace());
    if token.annotation(TOKEN_ANNOTATION).is_none() || token.annotation(REACHED_ANNOTATION).is_some() {
        return done();
    }
    let is_its_own = |machine: &DynamicObject| has_installed_in(machine, token.annotation(NODE_POOL_KEY));
    let patch = if secret_text(&token, "reason").is_none() {
        json!({"stringData": {"reason": "AsExpected", "message": "Payload generated successfully"}})
    } else if !kube.select::<Machine>(namespace, is_its_own).await?.is_empty() {
        json!({"metadata": {"annotations": {REACHED_ANNOTATION: "True"}}})
    } else {
        return done();
    };
    kube.patch::<Secret>(namespace, Kind::name(&token), patch).await?;
    done()
}
