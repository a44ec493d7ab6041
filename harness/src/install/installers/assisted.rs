//! assisted-service, which its operator deploys once there is an AgentServiceConfig.

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use super::{Install, Installer, is_openshift, kind_addons, mce};
use crate::api::assisted::AgentServiceConfig;
use crate::assert::{condition, exists};
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config, Flow, InstallMethod};
use crate::install::olm::Package;
use crate::install::part::Part;
use crate::install::{Change, any, ironic, os_images, rollout};
use crate::timeline::View;
use crate::{Budget, Component, Context, Failure, Need, Outcome};

const DEPLOYMENTS: &[&str] = &["assisted-service"];

pub(super) struct Assisted;

#[async_trait]
impl Installer for Assisted {
    fn name(&self) -> &'static str {
        "assisted"
    }

    fn is_needed_for(&self, need: Need, _: &Config) -> bool {
        matches!(need, Need::Hosts | Need::Agents)
    }

    fn dependencies(&self, config: &Config) -> Vec<Install> {
        let provider = match config.install.from.assisted {
            None | Some(InstallMethod::Openshift) => Install::Mce,
            Some(InstallMethod::Community) => Install::Hive,
            Some(InstallMethod::Manifests) => Install::CertManager,
        };
        // assisted-service chooses its flow once, from the Metal3 that it finds when it starts.
        [Install::Metal3, provider].into_iter().chain(kind_addons::if_needed(config)).collect()
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        let operator = match config.install.from.assisted {
            None | Some(InstallMethod::Openshift) => None,
            Some(InstallMethod::Community) => Some(Part::Operator(package(config))),
            Some(InstallMethod::Manifests) => Some(Part::Bundle(Bundle::Assisted)),
        };
        let mut values = values(config, &namespace(config));
        values["trust_bundle"] = config.site.trusted_pem().map_err(Failure::error)?.into();
        let service = Part::from_template("create the AgentServiceConfig", manifests::AGENT_SERVICE_CONFIG, &values)?;
        Ok(operator.into_iter().chain([service]).collect())
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        Ok(any::<AgentServiceConfig>(kube).await?.is_some())
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        cx.watch::<AgentServiceConfig>("").await?;
        let healthy = |view: &View| {
            let config = exists(view.get::<AgentServiceConfig>("", "agent"), "agent")?;
            ["ReconcileCompleted", "DeploymentsHealthy"]
                .iter()
                .try_for_each(|name| condition(config, &config.status.conditions, name, true))
        };
        cx.until("assisted-service is healthy", Budget::OperandReady, healthy).await?;
        rollout::await_component(cx, Component::Assisted, DEPLOYMENTS).await?;
        // Ironic restarts when it is given assisted-service's CA.
        ironic::await_ready(cx).await
    }

    async fn changes(&self, kube: &Kube, _: &Config) -> Result<Vec<Change>, ApiError> {
        Ok(Vec::from_iter(ironic::trust_change(kube).await?))
    }

    fn components(&self) -> &'static [Component] {
        &[Component::Assisted]
    }

    async fn running_version(&self, kube: &Kube, _: Component) -> Result<Option<String>, ApiError> {
        rollout::version_of(kube, DEPLOYMENTS).await
    }
}

fn package(config: &Config) -> Package {
    Package::new(&config.install.assisted_operator, "assisted-service-operator", "assisted-installer")
        .in_community_catalog()
}

/// The namespace that assisted-service runs in.
pub(crate) fn namespace(config: &Config) -> String {
    if is_openshift(config.install.from.assisted) { mce::package(config) } else { package(config) }.namespace
}

/// The values of the AgentServiceConfig's template.
fn values(config: &Config, namespace: &str) -> Value {
    let assisted = &config.install.assisted;
    let mut environment = json!({"ALLOW_CONVERGED_FLOW": (assisted.flow == Flow::Converged).to_string()});
    if let Some(minimum) = &assisted.worker_minimum {
        let (ram_mib, disk_gb) = (minimum.memory.bytes() >> 20, (minimum.disk.bytes() / 1_000_000_000).max(1));
        let role = json!({"cpu_cores": minimum.cores, "ram_mib": ram_mib, "disk_size_gb": disk_gb});
        // All three roles are required, and an unbound host is measured against the least of them.
        environment["HW_VALIDATOR_REQUIREMENTS"] =
            json!([{"version": "default", "master": role, "worker": role, "sno": role}]).to_string().into();
    }
    assisted.env.iter().for_each(|(name, value)| environment[name] = value.as_str().into());
    let registry = |(source, mirrors): (&String, &Vec<String>)| {
        let mirrors: String =
            mirrors.iter().map(|mirror| format!("\n[[registry.mirror]]\nlocation = {}\n", json!(mirror))).collect();
        format!("[[registry]]\nprefix = \"\"\nlocation = {}\nmirror-by-digest-only = false\n{mirrors}\n", json!(source))
    };
    json!({
        "namespace": namespace,
        "storage_class": config.storage_class,
        "environment": environment,
        "os_images": os_images::wanted(config),
        "registries": config.install.mirrors.iter().map(registry).collect::<String>(),
        "more": assisted.spec,
    })
}
