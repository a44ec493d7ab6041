//! Metal3 as upstream ships it: a baremetal-operator, and a model of ironic-standalone-operator that deploys Ironic.
//!
//! Follows metal3-io/ironic-standalone-operator v0.11.0, `internal/controller/ironic_controller.go`, and
//! metal3-io/baremetal-operator v0.13.2, `config/use-irso`.

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{ConfigMap, Deployment, Namespace, deployment_is_rolled_out};
use bootproof_harness::api::metal3::Ironic;
use serde_json::{Value, json};

use crate::runtime::controller::{Action, Model, done, owns};
use crate::runtime::objects::{apply, conditions, deployment, env, object, observed, owned_by, set_status};
use crate::runtime::{Program, Task};

const NAMESPACE: &str = "baremetal-operator-system";
const SERVICE: &str = "ironic-service";
const TRUSTED_VOLUME: &str = "trusted-ca";
const REQUIRED_LABEL: &str = "environment.metal3.io/ironic-standalone-operator";

/// The objects that stand in for the bundle `metal3`. As upstream, they set neither the boot device nor a trusted CA.
pub(crate) fn bundle() -> Vec<Value> {
    let variables = json!({"env": env([("IRONIC_NAME", "ironic"), ("VIRTUAL_MEDIA_SCHEME", "http")])});
    vec![
        object::<Namespace>("", NAMESPACE, json!({})),
        object::<Ironic>(NAMESPACE, "ironic", json!({"spec": {}})),
        deployment(NAMESPACE, "ironic-standalone-operator", Program::IronicOperator, "v0.11.0", json!({})),
        deployment(
            NAMESPACE,
            "baremetal-operator-controller-manager",
            Program::BaremetalOperator,
            "v0.13.2",
            variables,
        ),
    ]
}

/// Whether the baremetal-operator that `task` plays is upstream's, and not OpenShift's.
pub(super) fn is_upstream(task: &Task) -> bool {
    !task.env("IRONIC_NAME").is_empty()
}

pub(crate) async fn run(task: Task) -> Result<()> {
    let model = Model::new(&task).watches::<Deployment>(owns);
    task.set_ready();
    model.run(task.clone(), reconcile).await
}

async fn reconcile(task: Task, ironic: Ironic) -> Result<Action> {
    let report = async |is_ready, reason, message: &str| {
        let ready = observed(&ironic, conditions(&ironic.status.conditions, [("Ready", is_ready, reason, message)]));
        set_status(&task.kube, &ironic, json!({"conditions": ready})).await
    };
    let mut service = deployment(ironic.namespace(), SERVICE, Program::Ironic, "v38.0.0", json!({}));
    let name = &ironic.spec.tls.trusted_ca.name;
    if !name.is_empty() {
        let map = task.kube.get::<ConfigMap>(ironic.namespace(), name).await?;
        if map.is_none_or(|map| map.label(REQUIRED_LABEL) != Some("true")) {
            let message = format!("cannot load configmap {name}: it is missing, or lacks the label {REQUIRED_LABEL}");
            report(false, "DeploymentFailed", &message).await?;
            return Ok(Action::requeue(std::time::Duration::from_millis(200)));
        }
        service["spec"]["template"]["spec"]["volumes"] = json!([{"name": TRUSTED_VOLUME, "configMap": {"name": name}}]);
    }
    match deployment_is_rolled_out(&apply(&task.kube, owned_by(&ironic, service)).await?) {
        true => report(true, "DeploymentAvailable", "ironic: resources are available").await?,
        false => report(false, "DeploymentInProgress", "ironic: deployment not available yet").await?,
    }
    done()
}

/// The certificates in PEM that Ironic's pod has mounted, against which it verifies a download.
pub(super) async fn trusted_certificates(task: &Task) -> Result<String> {
    let service = task.kube.get::<Deployment>(task.namespace(), SERVICE).await?.context("Ironic is not deployed")?;
    let volumes = service.spec.and_then(|spec| spec.template.spec?.volumes).unwrap_or_default();
    let source = volumes.into_iter().find(|volume| volume.name == TRUSTED_VOLUME).and_then(|volume| volume.config_map);
    let map = task.kube.get::<ConfigMap>(task.namespace(), &source.unwrap_or_default().name).await?;
    Ok(map.and_then(|map| map.data?.into_values().next()).unwrap_or_default())
}
