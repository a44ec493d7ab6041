//! The stand-in for what virt-operator installs beside the real virt-api and virt-controller: CRDs and webhooks.

use std::io::Read;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use base64::Engine;
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{ConfigMap, Namespace};
use bootproof_harness::manifest;
use serde_json::{Value, json};

use crate::attach::{Launch, Processes};
use crate::runtime::Task;
use crate::runtime::objects::object;
use crate::runtime::webhook::{self, Phase};

pub(crate) const PROGRAM: &str = "virt-operator";
const DUMP_NAMESPACE: &str = "kube-public";
const VMS: &[&str] = &["virtualmachines"];
const VMIS: &[&str] = &["virtualmachineinstances"];
const WRITES: &[&str] = &["CREATE", "UPDATE"];

/// Each webhook of virt-api that judges VMs or VMIs: its name, path, operations and resources.
type Hook = (&'static str, &'static str, &'static [&'static str], &'static [&'static str]);
const MUTATING: &[Hook] = &[
    ("virtualmachines-mutator", "virtualmachines-mutate", WRITES, VMS),
    ("virtualmachineinstances-mutator", "virtualmachineinstances-mutate", WRITES, VMIS),
];
const VALIDATING: &[Hook] = &[
    ("virtualmachineinstances-create-validator", "virtualmachineinstances-validate-create", &["CREATE"], VMIS),
    ("virtualmachineinstances-update-validator", "virtualmachineinstances-validate-update", &["UPDATE"], VMIS),
    ("virtualmachine-validator", "virtualmachines-validate", WRITES, VMS),
    ("kubevirt-crd-status-validator", "status-validate", WRITES, &["virtualmachines/status"]),
];

/// Has the real virt-operator write its install strategy into a ConfigMap, and returns the CRDs in that strategy.
pub(crate) async fn dump_install_strategy(task: Task) -> Result<Vec<Value>> {
    task.kube.apply(&object::<Namespace>("", DUMP_NAMESPACE, json!({}))).await?;
    let config = json!({"id": "lab", "namespace": DUMP_NAMESPACE, "kubeVirtVersion": "lab"});
    let dump = Launch::new(PROGRAM)
        .args(["--dump-install-strategy", "--kubeconfig={kubeconfig}"])
        .literal_env([("VIRT_OPERATOR_IMAGE", PROGRAM.to_owned()), ("TARGET_DEPLOYMENT_CONFIG", config.to_string())]);
    Processes::new(&task, Component::Kubevirt).await?.run(dump).await?;

    let map = task.kube.list::<ConfigMap>(DUMP_NAMESPACE, "kubevirt.io/install-strategy").await?.pop();
    let map = map.context("virt-operator wrote no install strategy")?;
    task.kube.delete::<ConfigMap>(DUMP_NAMESPACE, map.name()).await?;
    let encoded = map.data.and_then(|mut data| data.remove("manifests")).unwrap_or_default();
    crds_in(&encoded).context("cannot read virt-operator's install strategy: put the CRDs in the folder's crds/")
}

/// The CRDs in a stream of YAML that is compressed with gzip and then encoded in base64.
fn crds_in(encoded: &str) -> Result<Vec<Value>> {
    let (compressed, mut text) = (base64::engine::general_purpose::STANDARD.decode(encoded)?, String::new());
    flate2::read::GzDecoder::new(&*compressed).read_to_string(&mut text)?;
    let documents = text.split("\n---\n").filter(|document| document.contains("\nkind: CustomResourceDefinition\n"));
    let parsed: Result<Vec<_>, _> = documents.map(manifest::parse).collect();
    Ok(parsed.map_err(anyhow::Error::msg)?.concat())
}

/// Sends each write of a VM or a VMI to the real virt-api at `address`.
pub(crate) async fn register_webhooks(task: &Task, address: SocketAddr) -> Result<()> {
    for (phase, name, hooks) in
        [(Phase::Mutating, "virt-api-mutator", MUTATING), (Phase::Validating, "virt-api-validator", VALIDATING)]
    {
        let describe = |&(name, path, operations, resources): &Hook| {
            let rule = webhook::rule("kubevirt.io/v1", operations, resources);
            webhook::describe(task, &format!("{name}.kubevirt.io"), &format!("https://{address}/{path}"), rule)
        };
        webhook::configure_all(task, phase, name, hooks.iter().map(describe).collect()).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_the_crds_of_an_install_strategy_are_read() {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let crd = "apiVersion: v1\nkind: CustomResourceDefinition\nspec: {}\n";
        write!(encoder, "---\napiVersion: v1\nkind: Service\n---\n{crd}---\n{crd}").unwrap();
        let encoded = base64::engine::general_purpose::STANDARD.encode(encoder.finish().unwrap());
        let kinds: Vec<_> = crds_in(&encoded).unwrap().iter().map(|crd| crd["kind"].clone()).collect();
        assert_eq!(kinds, ["CustomResourceDefinition"; 2]);
        crds_in("bm90IGd6aXA=").unwrap_err();
    }
}
