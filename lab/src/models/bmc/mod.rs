//! A model of KubeVirtBMC, either as release 0.11, through which Ironic can boot an ISO, or as release 0.7.
//!
//! Follows kubevirtbmc/kubevirtbmc `06e631a` (`pkg/resourcemanager`), `6b71fb5` (`pkg/redfish/handler.go`,
//! `internal/controller/bootorderrestore`) and `18cb2531` (`internal/controller/virtualmachinebmc`). It reports Off
//! until the VM is ready, replies to an insert before the import ends, and changes boot order for the next VMI only.

mod account;
mod answer;
mod boot;
mod conflicts;
mod media;
mod power;
pub(crate) mod redfish;
mod release_0_7;
mod resources;
mod sessions;
mod state;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::bmc::{NAME_LABEL, REDFISH_PORT, VirtualMachineBmc, service_name};
use bootproof_harness::api::builtin::{Deployment, Namespace, Secret, Service};
use bootproof_harness::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::runtime::controller::{Action, Model, done, names, owns};
use crate::runtime::objects::{conditions, deployment, ensure, env, object, owned_by, set_status};
use crate::runtime::webhook::{self, Denial};
use crate::runtime::{Program, Task};

/// A placeholder that the installer replaces with the version in `install.versions`, or with the pinned version.
const VERSION: &str = "{version}";
const CONTAINER_PORT: i32 = 10080;

/// The objects that stand in for the release's install manifest.
pub(crate) fn bundle() -> Vec<Value> {
    const NAMESPACE: &str = "kubevirtbmc-system";
    let manager = deployment(
        NAMESPACE,
        "kubevirtbmc-controller-manager",
        Program::KubevirtbmcController,
        VERSION,
        json!({"name": "manager"}),
    );
    vec![object::<Namespace>("", NAMESPACE, json!({})), manager]
}

pub(crate) async fn run(task: Task) -> Result<()> {
    fn is_its_vm(bmc: &DynamicObject, vm: &DynamicObject) -> bool {
        names(bmc, "/spec/virtualMachineRef/name", vm)
    }
    let is_modelled = state::is_release_0_7(&task) || task.version().trim_start_matches('v').starts_with("0.11.");
    anyhow::ensure!(is_modelled, "the lab has models of KubeVirtBMC 0.7 and 0.11, and none of {}", task.version());
    let bmcs = Model::new(&task)
        .watches::<VirtualMachine>(is_its_vm)
        .watches::<Secret>(|bmc, secret| names(bmc, "/spec/authSecretRef/name", secret))
        .watches::<Service>(owns);
    let restores = Model::new(&task).watches::<VirtualMachineInstance>(|bmc, vmi| {
        is_its_vm(bmc, vmi) && bmc.data["status"]["bootOverride"].is_object()
    });
    let _webhook = webhook::register(&task, "vvirtualmachinebmc.kb.io", review).await?;
    task.set_ready();
    tokio::try_join!(bmcs.run(task.clone(), reconcile), restores.run(task.clone(), boot::restore_after_one_boot))
        .map(drop)
}

/// Whether the VM and the Secret exist.
async fn references(task: &Task, bmc: &VirtualMachineBmc) -> Result<(bool, bool)> {
    let vm = task.kube.get::<VirtualMachine>(bmc.namespace(), &bmc.spec.virtual_machine_ref.name);
    let (vm, secret) = tokio::try_join!(vm, task.kube.get::<Secret>(bmc.namespace(), &bmc.spec.auth_secret_ref.name))?;
    Ok((vm.is_some(), secret.is_some()))
}

async fn review(task: Task, bmc: VirtualMachineBmc, _: Option<VirtualMachineBmc>) -> Result<Denial> {
    let missing =
        |kind, name: &str| Some(format!("referenced {kind} {name:?} not found in namespace {:?}", bmc.namespace()));
    Ok(match references(&task, &bmc).await? {
        (false, _) => missing("VirtualMachine", &bmc.spec.virtual_machine_ref.name),
        (_, false) => missing("Secret", &bmc.spec.auth_secret_ref.name),
        _ => None,
    })
}

async fn reconcile(task: Task, bmc: VirtualMachineBmc) -> Result<Action> {
    let (kube, namespace, vm) = (&task.kube, bmc.namespace(), &bmc.spec.virtual_machine_ref.name);
    let (name, labels) = (service_name(vm), json!({NAME_LABEL: bmc.name(), "kubevirt.io/vm-name": vm}));
    let (has_vm, has_secret) = references(&task, &bmc).await?;
    if has_vm && has_secret {
        let container = json!({
            "name": "virtbmc",
            "env": env([("BMC", bmc.name())]),
            "ports": [{"name": REDFISH_PORT, "containerPort": CONTAINER_PORT}],
        });
        let mut server = deployment(namespace, &name, Program::Virtbmc, task.version(), container);
        server["spec"]["selector"]["matchLabels"] = labels.clone();
        server["spec"]["template"]["metadata"]["labels"] = labels.clone();
        ensure::<Deployment>(kube, owned_by(&bmc, server)).await?;
    } else {
        kube.delete::<Deployment>(namespace, &name).await?;
    }
    let is_0_7 = state::is_release_0_7(&task);
    let ipmi = is_0_7.then(|| json!({"name": "ipmi", "port": 623, "protocol": "UDP"}));
    let ports: Vec<_> =
        ipmi.into_iter().chain([json!({"name": REDFISH_PORT, "port": 80, "targetPort": REDFISH_PORT})]).collect();
    let spec = json!({"selector": {NAME_LABEL: bmc.name()}, "ports": ports});
    let service: Service = ensure(
        kube,
        owned_by(&bmc, object::<Service>(namespace, &name, json!({"metadata": {"labels": labels}, "spec": spec}))),
    )
    .await?;
    let states = [
        ("VirtualMachineAvailable", has_vm, if has_vm { "VirtualMachineFound" } else { "VirtualMachineNotFound" }, ""),
        ("SecretAvailable", has_secret, if has_secret { "SecretFound" } else { "SecretNotFound" }, ""),
        // This condition says only that the Service has an address.
        (if is_0_7 { "Ready" } else { "ServiceReady" }, true, "ServiceReady", ""),
    ];
    let status = json!({
        "clusterIP": service.spec.and_then(|spec| spec.cluster_ip),
        "conditions": conditions(&bmc.status.conditions, states),
    });
    set_status(kube, &bmc, status).await?;
    done()
}
