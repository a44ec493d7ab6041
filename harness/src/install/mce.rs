//! The multicluster engine, and what it brings: assisted-service and HyperShift.

use bootproof_fixtures::manifests;
use serde_json::json;

use super::olm::Package;
use super::{image_version, record_version, rolled_out, watch_operator};
use crate::api::assisted::AgentServiceConfig;
use crate::api::platform::MultiClusterEngine;
use crate::assert::{condition, equal, exists, not_yet, stuck};
use crate::config::Flow;
use crate::manifest::render;
use crate::timeline::View;
use crate::{Budget, Context, Outcome};

fn package(cx: &Context) -> Package {
    Package::new(&cx.config().install.mce, "multicluster-engine", "multicluster-engine")
}

/// The Subscription installs only the operator; the rest follows the MultiClusterEngine.
pub(super) async fn install(cx: &Context) -> Outcome {
    let package = package(cx);
    package.install(cx).await?;
    cx.watch::<MultiClusterEngine>("").await?;
    // There can be only one, under any name.
    if cx.look(|view| view.list::<MultiClusterEngine>("").is_empty()) {
        let engine = render(manifests::MULTICLUSTER_ENGINE, &json!({"namespace": package.namespace}))?;
        cx.apply("create the MultiClusterEngine", &engine).await?;
    }
    let available = |view: &View| {
        let status =
            &view.list::<MultiClusterEngine>("").first().ok_or_else(|| not_yet("a MultiClusterEngine", "none"))?.status;
        if status.phase != "Available" {
            let behind = status.components.iter().filter(|component| component.status != "True");
            let behind: Vec<_> = behind.map(|component| format!("{} {}", component.name, component.message)).collect();
            let saw = format!("{:?}; waiting on: {}", status.phase, behind.join(", "));
            return Err(if status.phase == "Error" {
                stuck("phase Available", saw)
            } else {
                not_yet("phase Available", saw)
            });
        }
        equal("version", &status.desired_version, &status.current_version).map(|()| status.current_version.clone())
    };
    let version = cx.until("the MultiClusterEngine is available", Budget::OperandReady, available).await?;
    // The provider has no Deployment until there is a hosted cluster, and it ships with the engine.
    record_version(cx, "capi-agent", &format!("multicluster-engine {version}"));
    Ok(())
}

pub(super) async fn install_assisted(cx: &Context) -> Outcome {
    let namespace = &package(cx).namespace;
    let is_converged = cx.config().install.assisted.flow == Flow::Converged;
    watch_operator(cx, namespace).await?;
    let values = json!({
        "namespace": namespace,
        "storage_class": cx.config().storage_class,
        "environment": {"ALLOW_CONVERGED_FLOW": is_converged.to_string()},
    });
    cx.apply("create the AgentServiceConfig", &render(manifests::AGENT_SERVICE_CONFIG, &values)?).await?;
    cx.watch::<AgentServiceConfig>("").await?;
    let healthy = |view: &View| {
        let config = exists(view.get::<AgentServiceConfig>("", "agent"), "agent")?;
        let service = rolled_out(view, namespace, "assisted-service")?;
        condition(config, &config.status.conditions, "ReconcileCompleted", true)?;
        condition(config, &config.status.conditions, "DeploymentsHealthy", true).map(|()| image_version(service))
    };
    let version = cx.until("assisted-service is healthy", Budget::OperandReady, healthy).await?;
    record_version(cx, "assisted", &version);
    Ok(())
}

/// The engine's add-on installs HyperShift some time after the engine is available.
pub(super) async fn await_hypershift(cx: &Context) -> Outcome {
    watch_operator(cx, "hypershift").await?;
    let runs = |view: &View| rolled_out(view, "hypershift", "operator").map(image_version);
    let version = cx.until("the HyperShift operator runs", Budget::OperandReady, runs).await?;
    record_version(cx, "hypershift", &version);
    Ok(())
}
