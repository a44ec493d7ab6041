//! VMs that boot a discovery ISO.

use std::sync::Arc;

use bootproof_fixtures::manifests;
use bootproof_fixtures::probe::Source;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{agent_state, find_agent, infra_env};
use crate::api::assisted::{Agent, BMH_LABEL, InfraEnv};
use crate::api::metal3::{BareMetalHost, PreprovisioningImage};
use crate::api::{Kind, Labels, bmc};
use crate::assert::{Check, equal, exists, hopeless, not_yet, stuck};
use crate::bmc::{Bmc, unmet};
use crate::budget::Budget;
use crate::config::Size;
use crate::names::{ROLE_LABEL, SCENARIO_LABEL, UNMANAGED_HOST, ZONE_LABEL};
use crate::timeline::View;
use crate::vm::{Shape, Vm};
use crate::{Context, Outcome, config};

/// The InfraEnv of the hosts under BareMetalHosts.
const INFRA_ENV: &str = "managed";
/// Room for the full discovery ISO, which is a little over 1 GB.
const ISO_VOLUME: Size = Size::mib(2 << 10);

/// A VM with a BMC, under a BareMetalHost. All three have the same name, and so has its Node.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// Its VM.
    pub vm: Vm,
    /// Its BMC.
    pub bmc: Arc<Bmc>,
    /// The role and zone labels that its Agent and its Node get.
    pub labels: Labels,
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
        (BMH_LABEL, self.name())
    }

    /// Waits until its Agent has installed and joined.
    pub async fn is_installed(&self, cx: &Context) -> Outcome {
        const JOINED: &str = "added-to-existing-cluster";
        let joined = |view: &View| equal("Agent", JOINED, agent_state(self.agent(view)?, JOINED)?);
        cx.until(&format!("{} installs and joins", self.name()), Budget::Install, joined).await
    }

    pub(super) async fn observe(&self, cx: &Context) -> Outcome {
        tokio::try_join!(self.vm.observe(cx), Bmc::observe(cx, &self.vm), watch_metal3(cx)).map(drop)
    }

    /// Waits until its Agent is approved and ready to be bound.
    pub(super) async fn is_discovered(&self, cx: &Context) -> Outcome {
        let goal = format!("{} becomes an approved, unbound Agent", self.name());
        cx.until(&goal, Budget::Discovery, |view| {
            let status = &self.bare_metal_host(view)?.status;
            if let Err(import) = self.vm.imported(view)
                && import.is_trouble()
            {
                return Err(import);
            }
            if !status.error_type.is_empty() {
                return Err(stuck(
                    "a BareMetalHost with no error",
                    format!("{}: {}", status.error_type, status.error_message),
                ));
            }
            let so_far = |_| not_yet("an Agent", format!("none; the BareMetalHost is {:?}", status.provisioning.state));
            let agent = self.agent(view).map_err(so_far)?;
            equal("Agent", "known-unbound", agent_state(agent, "known-unbound")?)?;
            equal("approved", true, agent.spec.approved)
        })
        .await
    }
}

async fn watch_metal3(cx: &Context) -> Outcome {
    Ok(cx
        .watch_all(&cx.names().hosts, &[BareMetalHost::RESOURCE, PreprovisioningImage::RESOURCE, InfraEnv::RESOURCE])
        .await?)
}

/// Creates every configured host, and waits until each is an approved Agent.
pub(super) async fn create_all(cx: &Context) -> Outcome<Vec<Host>> {
    watch_metal3(cx).await?;
    let mut shape = shape(cx, None);
    shape.terminate_on_reboot = true;
    shape.terminate_on_reboot = vm(cx, "probe", cx.names().mac(0)).try_shape(cx, &shape).await?.is_ok();

    let hosts = (1..).zip(&cx.config().hosts.0).map(|(index, host)| create(cx, host, index, &shape));
    let (hosts, _) = tokio::try_join!(try_join_all(hosts), infra_env::create(cx, INFRA_ENV, json!({})))?;
    try_join_all(hosts.iter().map(|host| enrol(cx, host))).await?;
    Ok(hosts)
}

async fn create(cx: &Context, host: &config::Host, index: u16, shape: &Shape) -> Outcome<Host> {
    let vm = vm(cx, &host.name, host.mac.unwrap_or(cx.names().mac(index)));
    vm.create(cx, shape).await?;
    let labels =
        [(ROLE_LABEL, &host.role), (ZONE_LABEL, &host.zone)].map(|(key, value)| (key.to_owned(), value.to_string()));
    Ok(Host { bmc: Arc::new(Bmc::create(cx, &vm).await?), vm, labels: labels.into() })
}

/// Puts a host under a BareMetalHost, once its BMC shows the links that Ironic will follow.
async fn enrol(cx: &Context, host: &Host) -> Outcome {
    let (name, wanted) = (host.name(), "a CD tray with insert and eject targets");
    let usable = || async {
        let system = host.bmc.system().await?;
        let tray = host.bmc.client().tray(&system).await.map_err(|error| unmet(wanted, &error))?;
        tray.insert_target().and(tray.eject_target()).map_err(|error| hopeless(wanted, error))?;
        Ok(system.path)
    };
    let system_path = cx.poll(&format!("the BMC of {name} offers virtual media"), Budget::BmcReady, usable).await?;
    let values = json!({
        "namespace": host.vm.namespace,
        "name": name,
        "mac": host.vm.mac,
        "labels": host.labels,
        "infra_env": INFRA_ENV,
        "service": bmc::service_name(name),
        "system_path": system_path,
        "username": host.bmc.credentials().username,
        "password": host.bmc.credentials().password,
    });
    cx.create(&format!("create BareMetalHost {name}"), manifests::BARE_METAL_HOST, values).await?;
    host.is_discovered(cx).await
}

/// Creates a stopped VM with no BMC and no BareMetalHost, and with the ISO of an InfraEnv of its own in its drive.
///
/// It cannot share the other hosts' InfraEnv: in the converged flow that ISO registers only through Metal3. Its Agent
/// carries the scenario's label, and the role [`UNMANAGED_HOST`].
pub async fn unmanaged_host(cx: &Context) -> Outcome<Vm> {
    cx.fleet_namespaces().await?;
    let url =
        infra_env::create(cx, UNMANAGED_HOST, json!({SCENARIO_LABEL: cx.name(), ROLE_LABEL: UNMANAGED_HOST})).await?;
    let vm = vm(cx, UNMANAGED_HOST, cx.names().mac(0));
    vm.create(cx, &shape(cx, Some(infra_env::iso_source(cx, &url).await?))).await?;
    Ok(vm)
}

fn vm(cx: &Context, name: &str, mac: config::Mac) -> Vm {
    Vm { namespace: cx.names().hosts.clone(), name: name.to_owned(), mac: Some(mac.to_string()) }
}

/// The blank disk comes first: the firmware skips it until it is installed, and then prefers it to the ISO.
fn shape(cx: &Context, iso: Option<Value>) -> Shape {
    let size = &cx.config().host_size;
    Shape {
        cores: size.cores.get(),
        memory: size.memory,
        first: Source::Disk,
        disk: (json!({"blank": {}}), size.disk),
        cd: iso.map(|source| (source, ISO_VOLUME)),
        terminate_on_reboot: false,
    }
}
