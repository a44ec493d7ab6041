//! ComputerSystem.Reset, through KubeVirt's subresources.

use bootproof_harness::api::kubevirt::SUBRESOURCES;
use http::StatusCode;
use serde_json::{Value, json};

use super::answer::{Answer, Refusal};
use super::state::Bmc;
use crate::Fault;

pub(super) const SUPPORTED: [&str; 5] = ["On", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart"];
const UNSUPPORTED: [&str; 9] =
    ["ForceOn", "PowerCycle", "Nmi", "PushPowerButton", "Suspend", "Pause", "Resume", "FullPowerCycle", "Hibernate"];

pub(super) async fn reset(bmc: &Bmc, reset: &str) -> Answer {
    let has = |fault| bmc.task.has(fault);
    match reset {
        _ if has(Fault::BmcHangs) => std::future::pending().await,
        "On" if has(Fault::BmcOnIgnored) || has(Fault::HostNotPoweredOn) => Ok(()),
        _ if bmc.is_0_7() && SUPPORTED.contains(&reset) => Ok(super::release_0_7::reset(bmc, reset).await?),
        "On" => on(bmc).await,
        "GracefulShutdown" if !has(Fault::BmcGracefulIsForced) => off(bmc, json!({})).await,
        "ForceOff" if has(Fault::BmcForcedIsGraceful) => off(bmc, json!({})).await,
        "ForceOff" | "GracefulShutdown" => off(bmc, json!({"gracePeriod": 0})).await,
        "GracefulRestart" => restart(bmc, json!({})).await,
        "ForceRestart" => restart(bmc, json!({"gracePeriodSeconds": 0})).await,
        _ if UNSUPPORTED.contains(&reset) => Err(Refusal::general(format!("unsupported reset type: {reset}"))),
        _ => Err(Refusal {
            status: StatusCode::BAD_REQUEST,
            id: "Base.1.2.PropertyValueNotInList",
            message: format!("The value {reset} for the property ResetType is not in the list of acceptable values."),
        }),
    }
}

/// Whether KubeVirt accepted the action.
async fn call(bmc: &Bmc, action: &str, options: Value) -> Answer<bool> {
    let path = format!("{SUBRESOURCES}/namespaces/{}/virtualmachines/{}/{action}", bmc.task.namespace(), bmc.vm);
    match bmc.task.kube.act(&path, options).await {
        Ok(()) => Ok(true),
        Err(error) if error.is_conflict() => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// A success if the machine is on its way to the wanted state, and otherwise the answer that makes sushy try again.
fn settled_if(is_on_its_way: bool) -> Answer {
    let message = "iLO: InvalidOperationForSystemState - Power transition in progress. Retry later.".into();
    if is_on_its_way {
        Ok(())
    } else {
        Err(Refusal {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            id: "iLO.2.13.InvalidOperationForSystemState",
            message,
        })
    }
}

async fn queued(bmc: &Bmc) -> Answer<(bootproof_harness::api::kubevirt::VirtualMachine, bool, bool)> {
    let vm = bmc.machine().await?;
    let has = |action| vm.status.state_change_requests.iter().any(|request| request.action == action);
    let (start, stop) = (has("Start"), has("Stop"));
    Ok((vm, start, stop))
}

async fn on(bmc: &Bmc) -> Answer {
    if bmc.task.has(Fault::BmcOffOnLost) && bmc.reads_since_off.lock().take().is_some_and(|reads| reads <= 1) {
        return Ok(());
    }
    if call(bmc, "start", json!({})).await? {
        return Ok(());
    }
    let (vm, start, stop) = queued(bmc).await?;
    settled_if(!stop && (start || vm.spec.strategy() != "Halted"))
}

async fn off(bmc: &Bmc, options: Value) -> Answer {
    *bmc.reads_since_off.lock() = Some(0);
    if call(bmc, "stop", options).await? {
        return Ok(());
    }
    let (vm, start, _) = queued(bmc).await?;
    settled_if(!vm.status.ready && !start)
}

async fn restart(bmc: &Bmc, options: Value) -> Answer {
    if bmc.instance().await?.is_none_or(|vmi| vmi.status.has_ended()) {
        return on(bmc).await;
    }
    if call(bmc, "restart", options).await? {
        return Ok(());
    }
    let (_, start, stop) = queued(bmc).await?;
    settled_if(start && stop)
}
