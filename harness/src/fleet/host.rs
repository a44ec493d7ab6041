//! VMs that boot a discovery ISO.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::json;

use super::infra_env::InfraEnvSpec;
use super::objects::BareMetal;
use super::{Hosted, JOINED, Pool, agent_state, find_agent, infra_env, is_known_unbound};
use crate::api::assisted::{Agent, InfraEnv};
use crate::api::builtin::node_boot_id;
use crate::api::metal3::{BareMetalHost, PreprovisioningImage};
use crate::api::{Kind, Labels};
use crate::assert::{Because, Check, equal, exists, not_yet, stuck};
use crate::bmc::Bmc;
use crate::bmc_gaps::Gap;
use crate::budget::Budget;
use crate::install::Install;
use crate::names::{HOST_LABEL, HOSTS_INFRA_ENV, ROLE_LABEL, UNMANAGED_HOST};
use crate::redfish::Reset;
use crate::timeline::{Mark, View};
use crate::types::Cause;
use crate::vm::{Shape, Vm};
use crate::{Context, Outcome};

/// A VM with a BMC. The VM, the BMC, the BareMetalHost and the Node all have the same name.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// The host's VM.
    pub vm: Vm,
    /// The host's BMC.
    pub bmc: Arc<Bmc>,
    /// The role and zone labels that the host's Agent and Node get.
    pub labels: Labels,
    /// Whether the host has a BareMetalHost. Where Metal3 cannot attach an ISO, the VM is created with the ISO instead.
    pub is_managed: bool,
}

impl Host {
    /// The host's name.
    pub fn name(&self) -> &str {
        &self.vm.name
    }

    /// The value of the host's role label.
    pub fn role(&self) -> &str {
        &self.labels[ROLE_LABEL]
    }

    /// The host's Agent.
    pub fn agent<'a>(&self, view: &View<'a>) -> Check<&'a Agent> {
        find_agent(view, &self.vm)
    }

    /// The host's BareMetalHost.
    pub fn bare_metal_host<'a>(&self, view: &View<'a>) -> Check<&'a BareMetalHost> {
        exists(view.get(&self.vm.namespace, self.name()), self.name())
    }

    /// The label that selects only this host's Agent.
    pub fn selector(&self) -> (&str, &str) {
        (HOST_LABEL, self.name())
    }

    /// Waits until the host's Agent has installed and joined the cluster.
    pub async fn wait_until_installed(&self, cx: &Context) -> Outcome {
        let joined = |view: &View| equal("Agent", JOINED, agent_state(self.agent(view)?, JOINED)?);
        cx.until(&format!("{} installs and joins", self.name()), Budget::Install, joined).await
    }

    /// If an earlier scenario has joined this host to the cluster, returns a mark from before its pool was created.
    /// A scenario can then judge that install from the timeline, and need not wait for another.
    pub async fn earlier_install(&self, cx: &Context) -> Outcome<Option<Mark>> {
        cx.mark().await?;
        Ok(cx.look(|view| {
            let agent = self.agent(view).ok().filter(|agent| agent.state() == JOINED)?;
            let has_agent = |pool: &Pool| pool.agents(view).iter().any(|taken| taken.name() == agent.name());
            Pool::of_shared_hosts(cx, view).into_iter().find(has_agent)?.created_after(cx)
        }))
    }

    pub(super) async fn observe(&self, cx: &Context) -> Outcome {
        tokio::try_join!(self.vm.observe(cx), self.bmc.observe(cx), watch_metal3(cx)).map(drop)
    }

    /// Waits until the host's Agent can be bound and, with a BareMetalHost, is approved. Returns the Agent's name.
    pub async fn wait_until_discovered(&self, cx: &Context) -> Outcome<String> {
        cx.until(&format!("{} becomes an unbound Agent", self.name()), Budget::Discovery, |view| {
            self.vm.imported(view).or_else(|import| if import.is_trouble() { Err(import) } else { Ok(()) })?;
            let status = self.is_managed.then(|| self.bare_metal_host(view)).transpose()?.map(|host| &host.status);
            if let Some(status) = status.filter(|status| !status.error_type.is_empty()) {
                // Metal3 waits up to two minutes before its second try, which often succeeds once images are cached.
                let periods = if status.error_count <= 1 { 2 } else { 1 };
                let error = format!("{}: {}", status.error_type, status.error_message);
                return Err(stuck("a BareMetalHost with no error", error).with_grace_periods(periods));
            }
            let so_far = status
                .map_or("none".into(), |status| format!("none; the BareMetalHost is {:?}", status.provisioning.state));
            let agent = self.agent(view).map_err(|_| not_yet("an Agent", so_far))?;
            is_known_unbound(agent)?;
            equal("approved", true, agent.spec.approved || !self.is_managed).map(|()| agent.name().to_owned())
        })
        .await
    }

    /// Creates the host's BareMetalHost once its BMC offers virtual media, and waits until the host is discovered.
    pub(super) async fn enrol_and_wait(&self, cx: &Context, infra_env: &str, is_uefi: bool) -> Outcome {
        let spec = BareMetal { labels: self.labels.clone(), infra_env: Some(infra_env), is_uefi, image: None };
        create_bare_metal_host(cx, &self.vm, &self.bmc, &spec).await?;
        self.wait_until_discovered(cx).await.map(drop)
    }

    /// Switches the host off and on through its BMC, and waits until its Node is back with a new boot id.
    pub async fn power_cycle_and_wait(&self, cx: &Context, hosted: &Hosted) -> Outcome {
        let name = self.name();
        let running = |view: &View| {
            let boot_id = node_boot_id(hosted.ready_node(view, name)?).to_owned();
            Ok((boot_id, exists(self.vm.instance(view), name)?.uid().to_owned()))
        };
        // Until the BareMetalHost is detached, Metal3 would answer the power-off with a power-on of its own.
        if self.is_managed {
            let detached = |view: &View| {
                equal("BareMetalHost", "detached", &self.bare_metal_host(view)?.status.operational_status)
                    .because(Cause::HostNotDetached)
            };
            cx.until(&format!("Metal3 lets go of {name}"), Budget::Power, detached).await?;
        }
        let mark = cx.mark().await?;
        let (first_boot_id, first_vmi) =
            cx.until(&format!("note the boot id of {name}"), Budget::NodeReady, running).await?;
        self.bmc.power_off_and_wait(cx).await?;
        self.bmc.reset(cx, Reset::On).await?;
        cx.eventually(mark, &format!("Node {name} comes back with a new boot id"), Budget::NodeReady, |view| {
            agent_state(self.agent(view)?, JOINED)?;
            match running(view)? {
                (boot_id, vmi) if boot_id != first_boot_id && vmi != first_vmi => Ok(()),
                (boot_id, vmi) => Err(not_yet("a new boot id in a new VMI", format!("boot id {boot_id} in VMI {vmi}"))),
            }
        })
        .await
    }

    /// Powers the host on, waits for its Agent, and approves and labels the Agent, as a BareMetalHost would have done.
    async fn power_on_and_approve(&self, cx: &Context) -> Outcome {
        self.bmc.reset(cx, Reset::On).await?;
        let agent = self.wait_until_discovered(cx).await?;
        let spec = json!({"approved": true, "hostname": self.name(), "nodeLabels": self.labels});
        let approval = json!({"metadata": {"labels": self.labels}, "spec": spec});
        let approve = cx.kube().patch::<Agent>(&self.vm.namespace, &agent, approval);
        cx.act(&format!("approve the Agent of {}", self.name()), Budget::Api, approve).await.map(drop)
    }
}

pub(super) async fn create_bare_metal_host(cx: &Context, vm: &Vm, bmc: &Bmc, spec: &BareMetal<'_>) -> Outcome {
    let objects = cx.objects().bare_metal_host(vm, spec, &bmc.wait_for_virtual_media(cx).await?, bmc.credentials())?;
    cx.create_objects(&format!("create BareMetalHost {}", vm.label(cx)), objects).await
}

pub(super) async fn watch_metal3(cx: &Context) -> Outcome {
    Ok(cx
        .watch_all(&cx.names().hosts, &[BareMetalHost::RESOURCE, PreprovisioningImage::RESOURCE, InfraEnv::RESOURCE])
        .await?)
}

impl Context {
    /// Returns the reason why Metal3 cannot attach an ISO through a BMC on this cluster, or `None` if it can. The
    /// answer comes from dry runs and settings, and not from version numbers.
    pub async fn virtual_media_gap(&self) -> Outcome<Option<String>> {
        self.fleet_namespaces().await?;
        self.probe_virtual_media(&self.names().hosts).await
    }

    /// Whether the run's hosts get a BareMetalHost, which is [`Host::is_managed`] before any host is made.
    pub async fn can_manage_hosts(&self) -> Outcome<bool> {
        Ok(self.virtual_media_gap().await?.is_none() && !self.has_gap(Gap::NoTrayTargets))
    }

    /// Answers as [`Context::virtual_media_gap`] does, but creates nothing. `namespace` must exist.
    pub(crate) async fn probe_virtual_media(&self, namespace: &str) -> Outcome<Option<String>> {
        let vm = Vm { namespace: namespace.to_owned(), ..self.objects().own_vm(UNMANAGED_HOST) };
        let no_tray = vm.why_no_virtual_media(self, &self.objects().shape(None)).await?;
        Ok(no_tray.or(self.metal3_gap().await?))
    }

    pub(super) async fn metal3_gap(&self) -> Outcome<Option<String>> {
        let changes = Install::Metal3.changes(self.kube(), self.config()).await?;
        Ok(changes.first().map(|change| format!("it takes `--reconfigure` to {}", change.purpose)))
    }
}

/// The shape of a host under Metal3. A reboot of the guest ends the VMI, if this KubeVirt supports that.
pub(super) async fn managed_shape(cx: &Context) -> Outcome<Shape> {
    let mut shape = Shape { terminate_on_reboot: true, ..cx.objects().shape(None) };
    shape.terminate_on_reboot = cx.objects().own_vm(UNMANAGED_HOST).try_shape(cx, &shape).await?.is_ok();
    Ok(shape)
}

/// Creates every host of the scenario's set, and waits until each is an approved Agent.
pub(super) async fn create_all(cx: &Context) -> Outcome<Vec<Host>> {
    watch_metal3(cx).await?;
    // Each set has an InfraEnv of its own, since a further NMStateConfig would replace an ISO that is in use.
    let (hosts, infra_env) = (cx.objects().hosts(cx.host_set()), &cx.host_set().name_of(HOSTS_INFRA_ENV));
    let is_managed = cx.can_manage_hosts().await?;
    let vms: Vec<_> = hosts.iter().map(|(vm, _)| vm).collect();
    let url = infra_env::create(cx, &InfraEnvSpec::named(infra_env), &vms).await?;
    let shape = if is_managed {
        managed_shape(cx).await?
    } else {
        cx.objects().shape(Some(infra_env::iso_source(cx, &url).await?))
    };
    let create = async |(vm, labels): (Vm, Labels)| {
        vm.create(cx, &shape).await?;
        let host = Host { bmc: Arc::new(Bmc::create(cx, &vm).await?), vm, labels, is_managed };
        if is_managed { host.enrol_and_wait(cx, infra_env, false).await } else { host.power_on_and_approve(cx).await }
            .map(|()| host)
    };
    try_join_all(hosts.into_iter().map(create)).await
}
