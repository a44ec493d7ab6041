//! VMs that boot a discovery ISO.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::json;

use super::objects::INFRA_ENV;
use super::{agent_state, find_agent, infra_env};
use crate::api::assisted::{Agent, InfraEnv};
use crate::api::metal3::{BareMetalHost, PreprovisioningImage};
use crate::api::{Kind, Labels};
use crate::assert::{Check, equal, exists, not_yet, stuck};
use crate::bmc::Bmc;
use crate::bmc_gaps::Gap;
use crate::budget::Budget;
use crate::install::Install;
use crate::names::{HOST_LABEL, ROLE_LABEL, SCENARIO_LABEL, UNMANAGED_HOST};
use crate::redfish::Reset;
use crate::timeline::View;
use crate::vm::{Shape, Vm};
use crate::{Context, Outcome};

/// A VM with a BMC. They, its BareMetalHost and its Node have the same name.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// Its VM.
    pub vm: Vm,
    /// Its BMC.
    pub bmc: Arc<Bmc>,
    /// The role and zone labels that its Agent and its Node get.
    pub labels: Labels,
    /// Whether it is under a BareMetalHost. Where Metal3 cannot attach an ISO, it has one pre-attached instead.
    pub is_managed: bool,
}

impl Host {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.vm.name
    }

    /// Its role.
    pub fn role(&self) -> &str {
        &self.labels[ROLE_LABEL]
    }

    /// Its Agent.
    pub fn agent<'a>(&self, view: &View<'a>) -> Check<&'a Agent> {
        find_agent(view, &self.vm)
    }

    /// Its BareMetalHost.
    pub fn bare_metal_host<'a>(&self, view: &View<'a>) -> Check<&'a BareMetalHost> {
        exists(view.get(&self.vm.namespace, self.name()), self.name())
    }

    /// The label that only its Agent has.
    pub fn selector(&self) -> (&str, &str) {
        (HOST_LABEL, self.name())
    }

    /// Waits until its Agent has installed and joined.
    pub async fn is_installed(&self, cx: &Context) -> Outcome {
        const JOINED: &str = "added-to-existing-cluster";
        let joined = |view: &View| equal("Agent", JOINED, agent_state(self.agent(view)?, JOINED)?);
        cx.until(&format!("{} installs and joins", self.name()), Budget::Install, joined).await
    }

    pub(super) async fn observe(&self, cx: &Context) -> Outcome {
        tokio::try_join!(self.vm.observe(cx), self.bmc.observe(cx), watch_metal3(cx)).map(drop)
    }

    /// Waits until its Agent is ready to be bound and, under a BareMetalHost, approved. Returns the Agent's name.
    pub(super) async fn is_discovered(&self, cx: &Context) -> Outcome<String> {
        cx.until(&format!("{} becomes an unbound Agent", self.name()), Budget::Discovery, |view| {
            self.vm.imported(view).or_else(|import| if import.is_trouble() { Err(import) } else { Ok(()) })?;
            let status = self.is_managed.then(|| self.bare_metal_host(view)).transpose()?.map(|host| &host.status);
            if let Some(status) = status.filter(|status| !status.error_type.is_empty()) {
                return Err(stuck(
                    "a BareMetalHost with no error",
                    format!("{}: {}", status.error_type, status.error_message),
                ));
            }
            let so_far = status
                .map_or("none".into(), |status| format!("none; the BareMetalHost is {:?}", status.provisioning.state));
            let agent = self.agent(view).map_err(|_| not_yet("an Agent", so_far))?;
            equal("Agent", "known-unbound", agent_state(agent, "known-unbound")?)?;
            equal("approved", true, agent.spec.approved || !self.is_managed).map(|()| agent.name().to_owned())
        })
        .await
    }

    /// Puts it under a BareMetalHost, once its BMC shows the links that Ironic will follow.
    async fn enrol(&self, cx: &Context) -> Outcome {
        let (name, system_path) = (self.name(), self.bmc.offers_virtual_media(cx).await?);
        let objects = cx.objects().bare_metal_host(&self.vm, &self.labels, &system_path, self.bmc.credentials())?;
        cx.create_objects(&format!("create BareMetalHost {name}"), objects).await?;
        self.is_discovered(cx).await.map(drop)
    }

    /// Does by hand what a BareMetalHost would have done.
    async fn power_on_and_approve(&self, cx: &Context) -> Outcome {
        self.bmc.reset(cx, Reset::On).await?;
        let agent = self.is_discovered(cx).await?;
        let approval = json!({"metadata": {"labels": self.labels}, "spec": {"approved": true, "hostname": self.name(), "nodeLabels": self.labels}});
        let approve = cx.kube().patch::<Agent>(&self.vm.namespace, &agent, approval);
        cx.act(&format!("approve the Agent of {}", self.name()), Budget::Api, approve).await.map(drop)
    }
}

async fn watch_metal3(cx: &Context) -> Outcome {
    Ok(cx
        .watch_all(&cx.names().hosts, &[BareMetalHost::RESOURCE, PreprovisioningImage::RESOURCE, InfraEnv::RESOURCE])
        .await?)
}

impl Context {
    /// Why Metal3 cannot attach an ISO through a BMC on this cluster, if it cannot. It is probed, and not inferred from versions.
    pub async fn virtual_media_gap(&self) -> Outcome<Option<String>> {
        self.fleet_namespaces().await?;
        if crate::bmc::has_only_legacy_api(self).await? {
            return Ok(Some("this KubeVirtBMC has only the v1alpha1 API, which has no virtual media".into()));
        }
        if let Some(change) = Install::Metal3.changes(self.kube(), self.config()).await?.first() {
            return Ok(Some(format!("it takes `--reconfigure` to {}", change.purpose)));
        }
        let refusal = self.objects().unmanaged_vm().try_shape(self, &self.objects().shape(None)).await?.err();
        Ok(refusal
            .filter(|words| words.contains("CD-ROM") || words.contains("not found"))
            .map(|words| format!("KubeVirt refuses an empty CD-ROM drive: {words}")))
    }
}

/// Creates every configured host, and waits until each is an approved Agent.
pub(super) async fn create_all(cx: &Context) -> Outcome<Vec<Host>> {
    watch_metal3(cx).await?;
    let (objects, is_managed) =
        (cx.objects(), cx.virtual_media_gap().await?.is_none() && !cx.has_gap(Gap::NoTrayTargets));
    let url = infra_env::create(cx, INFRA_ENV, json!({})).await?;
    let iso = if is_managed { None } else { Some(infra_env::iso_source(cx, &url).await?) };
    let mut shape = Shape { terminate_on_reboot: true, ..objects.shape(iso) };
    // A pre-attached ISO never comes first, and not every BMC would start a VM that has ended itself.
    shape.terminate_on_reboot = is_managed && objects.unmanaged_vm().try_shape(cx, &shape).await?.is_ok();

    let create = async |(vm, labels): (Vm, Labels)| {
        vm.create(cx, &shape).await?;
        let host = Host { bmc: Arc::new(Bmc::create(cx, &vm).await?), vm, labels, is_managed };
        if is_managed { host.enrol(cx).await } else { host.power_on_and_approve(cx).await }.map(|()| host)
    };
    try_join_all(objects.hosts().into_iter().map(create)).await
}

/// Creates a stopped VM with no BMC and no BareMetalHost, and with the ISO of an InfraEnv of its own in its drive.
///
/// It cannot share the other hosts' InfraEnv: in the converged flow that ISO registers only through Metal3. Its Agent
/// carries the scenario's label, and the role [`UNMANAGED_HOST`].
pub async fn unmanaged_host(cx: &Context) -> Outcome<Vm> {
    cx.fleet_namespaces().await?;
    let url =
        infra_env::create(cx, UNMANAGED_HOST, json!({SCENARIO_LABEL: cx.name(), ROLE_LABEL: UNMANAGED_HOST})).await?;
    let vm = cx.objects().unmanaged_vm();
    vm.create(cx, &cx.objects().shape(Some(infra_env::iso_source(cx, &url).await?))).await?;
    Ok(vm)
}
