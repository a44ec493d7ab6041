//! A model of Metal3: the baremetal-operator's state machine, and what Ironic does for it.
//!
//! Follows metal3-io/baremetal-operator `02aa5059e`, `internal/controller/metal3.io/host_state_machine.go`, and
//! openstack/ironic `7bc6aba7d`, `drivers/modules/redfish`. It reaches a machine through its BMC and in no other way.
//! An error is not a state: a failed deployment is undone and tried again, so its error comes and goes.

mod address;
mod agent_image;
mod conditions;
pub(crate) mod host;
mod ironic;
pub(crate) mod provisioning;
pub(crate) mod ramdisk;
pub(crate) mod standalone;
mod transition;

use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Secret;
use bootproof_harness::api::metal3::{BareMetalHost, PreprovisioningImage};

use self::ironic::Ironic;
use crate::runtime::Task;
use crate::runtime::controller::{Model, names, same_name};
use crate::runtime::webhook::{self, Denial};

/// The name of the admission webhook for BareMetalHosts.
pub(crate) const WEBHOOK: &str = "baremetalhost.metal3.io";

pub(crate) async fn run(task: Task) -> Result<()> {
    let (ironic, finished) = Ironic::start(&task).await?;
    let hosts = Model::within(&task, task.env("WATCH_NAMESPACE"))
        .watches::<PreprovisioningImage>(same_name)
        .watches::<Secret>(|host, secret| names(host, "/spec/bmc/credentialsName", secret))
        .on(finished, |host, uid: &String| host.metadata.uid.as_ref() == Some(uid));
    let is_crashing = task.has(crate::Fault::Metal3Crash);
    let _webhook = if is_crashing { None } else { Some(webhook::register(&task, WEBHOOK, review).await?) };
    if !is_crashing || task.kube.list::<BareMetalHost>("", "").await?.is_empty() {
        task.set_ready();
    }
    if is_crashing {
        futures::StreamExt::next(&mut Box::pin(task.kube.follow(BareMetalHost::RESOURCE).1)).await;
        anyhow::bail!("panic: runtime error: invalid memory address or nil pointer dereference");
    }
    hosts.run(Arc::new(ironic), host::reconcile).await
}

async fn review(_: Task, host: BareMetalHost, old: Option<BareMetalHost>) -> Result<Denial> {
    let (address, mac) = (&host.spec.bmc.address, &host.spec.boot_mac_address);
    Ok(match address::parse(address) {
        _ if address.is_empty() => None,
        Err(error) => Some(error.to_string()),
        Ok(bmc) if mac.is_empty() => Some(format!("BMC driver {} requires a BootMACAddress value", bmc.driver)),
        Ok(_) if old.is_some_and(|old| !["", mac].contains(&old.spec.boot_mac_address.as_str())) => {
            Some("bootMACAddress can not be changed once it is set".into())
        }
        Ok(_) => None,
    })
}
