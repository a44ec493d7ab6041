//! A model of the infrastructure operator, which deploys assisted-service from the AgentServiceConfig.

use std::time::Duration;

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::assisted::{AgentServiceConfig, OVERRIDES_ANNOTATION};
use bootproof_harness::api::builtin::{ConfigMap, Deployment, Secret, deployment_is_rolled_out};
use serde_json::json;

use crate::options::obstacle::Obstacle;
use crate::runtime::controller::{Action, Model, done, owns};
use crate::runtime::objects::{age, apply, conditions, deployment, env, object, owned_by, set_status};
use crate::runtime::{Program, Task};

/// How long each RHCOS image takes to download, under [`Obstacle::SlowDownloads`].
const DOWNLOAD: Duration = Duration::from_secs(4);

pub(crate) async fn run(task: Task) -> Result<()> {
    let model = Model::new(&task).watches::<Deployment>(owns).watches::<ConfigMap>(|config, map| {
        config.metadata.annotations.as_ref().and_then(|annotations| annotations.get(OVERRIDES_ANNOTATION))
            == map.metadata.name.as_ref()
    });
    task.set_ready();
    model.run(task.clone(), reconcile).await
}

async fn reconcile(task: Task, config: AgentServiceConfig) -> Result<Action> {
    if config.name() != "agent" {
        return done();
    }
    let overrides = task
        .kube
        .get::<ConfigMap>(task.namespace(), config.annotation(OVERRIDES_ANNOTATION).unwrap_or_default())
        .await?;
    let overrides = overrides.and_then(|map| map.data).unwrap_or_default();
    // The model reads the hardware requirements on every reconcile, so that runs which share a lab can set different
    // requirements.
    let fixed = overrides
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .filter(|(name, _)| *name != super::validations::VARIABLE || task.is_real(Component::Assisted));
    let variables = env(fixed.chain([("OVERRIDES", config.annotation(OVERRIDES_ANNOTATION).unwrap_or_default())]));
    if task.has_obstacle(Obstacle::NoOpenshift) {
        // Outside OpenShift, cert-manager signs the service's Ingress, and puts the CA beside its certificate.
        let body = json!({"stringData": {"ca.crt": task.authority.pem()}});
        task.kube
            .apply(&owned_by(&config, object::<Secret>(task.namespace(), "assisted-service-ingress", body)))
            .await?;
    }
    let service = deployment(
        task.namespace(),
        "assisted-service",
        Program::AssistedService,
        task.version(),
        json!({"env": variables}),
    );
    let downloads = DOWNLOAD * u32::try_from(super::os_images::listed(&config).len())?;
    let is_downloading = task.has_obstacle(Obstacle::SlowDownloads) && age(&config) < downloads;
    let is_healthy = deployment_is_rolled_out(&apply(&task.kube, owned_by(&config, service)).await?) && !is_downloading;
    let states = [
        ("ReconcileCompleted", true, "ReconcileSucceeded", ""),
        ("DeploymentsHealthy", is_healthy, if is_healthy { "DeploymentSucceeded" } else { "DeploymentFailure" }, ""),
    ];
    set_status(&task.kube, &config, json!({"conditions": conditions(&config.status.conditions, states)})).await?;
    if is_downloading { Ok(Action::requeue(Duration::from_millis(500))) } else { done() }
}
