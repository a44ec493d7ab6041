//! The real KubeVirtBMC: its controller, and one virtbmc for each VirtualMachineBMC.
//!
//! Follows kubevirtbmc/kubevirtbmc `3d3b5b7` (`cmd/controller`), `09fd991` (`cmd/virtbmc`) and `18cb2531`
//! (`internal/controller/virtualmachinebmc/deployment.go`).

use anyhow::{Context, Result};
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::bmc::{REDFISH_PORT, VirtualMachineBmc};
use bootproof_harness::api::builtin::{Secret, secret_text};
use futures::FutureExt;
use k8s_openapi::api::core::v1::EnvVar;

use crate::attach::{Launch, Processes};
use crate::real::preset::{Crds, Executable, Preset, Role, Work};
use crate::runtime::{Program, Task, webhook};

const COMPONENT: Component = Component::Kubevirtbmc;
const CONTROLLER: &str = "virtbmc-controller";
const BMC: &str = "virtbmc";
/// The controller has no flag for its webhook's port or certificate.
const WEBHOOK_PORT: u16 = 9443;
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";
const CRD: &str = "https://raw.githubusercontent.com/kubevirtbmc/kubevirtbmc/{version}/config/crd/bases/\
    bmc.kubevirt.io_virtualmachinebmcs.yaml";

pub(super) const PRESET: Preset = Preset {
    component: COMPONENT,
    release: "v0.11.0",
    programs: &[
        Executable {
            name: CONTROLLER,
            image: "docker.io/kubevirtbmc/virtbmc-controller:{version}",
            paths: &["/manager"],
            role: Role::Required,
        },
        Executable {
            name: BMC,
            image: "docker.io/kubevirtbmc/virtbmc:{version}",
            paths: &["/virtbmc"],
            role: Role::Required,
        },
    ],
    groups: &["bmc.kubevirt.io"],
    crds: Crds::Release(&[CRD]),
    adapt_crd: crate::runtime::crds::with_one_version,
    watches: &[],
    stand_ins: &[],
    replacement_for,
};

fn replacement_for(program: Program, task: Task) -> Option<Work> {
    match program {
        Program::KubevirtbmcController => Some(run_controller(task).boxed()),
        Program::Virtbmc => Some(run_bmc(task).boxed()),
        _ => None,
    }
}

async fn run_controller(task: Task) -> Result<()> {
    let mut processes = Processes::new(&task, COMPONENT).await?;
    // hypershift-operator has the same fixed port, so this controller gets a network namespace of its own.
    let port = processes.use_own_network(WEBHOOK_PORT)?;
    let url = format!("https://{}:{port}/validate-bmc-kubevirt-io-v1beta1-virtualmachinebmc", task.address);
    task.authority.issue(CONTROLLER, None, &[task.address])?.save(&processes.folder().join(CERTIFICATES), "tls")?;
    let image = Program::Virtbmc.image("real");
    let (name, tag) = image.rsplit_once(':').context("the image has no tag")?;
    let controller = Launch::new(CONTROLLER)
        .args([format!("--agent-image-name={name}"), format!("--agent-image-tag={tag}")])
        .args(["--metrics-bind-address=0", "--health-probe-bind-address=0"])
        // The controller looks for its certificate under TMPDIR.
        .env([("TMPDIR", "{dir}")])
        .ready(&url);
    processes.start(controller).await?;
    // The mutating webhook changes nothing, so it is left out.
    webhook::configure(&task, "vvirtualmachinebmc-v1beta1.kb.io", VirtualMachineBmc::RESOURCE, &url).await?;
    task.set_ready();
    Err(processes.wait_for_first_end().await)
}

/// Runs virtbmc with the arguments and variables that the controller gave its pod, but on ports of its own.
async fn run_bmc(task: Task) -> Result<()> {
    let mut processes = Processes::new(&task, COMPONENT).await?;
    let container = task.pod.spec.as_ref().and_then(|spec| spec.containers.first()).context("the pod is empty")?;
    let mut ports = container.ports.iter().flatten();
    let port = ports.find(|port| port.name.as_deref() == Some(REDFISH_PORT)).context("the pod has no Redfish port")?;
    let mut variables = Vec::new();
    for variable in container.env.iter().flatten() {
        variables.push((variable.name.clone(), value_of(&task, variable).await?));
    }
    let bmc = Launch::new(BMC)
        .args(with_own_ports(container.args.as_deref().unwrap_or_default()))
        .literal_env(variables)
        .ready("tcp://{address}:{port:redfish}");
    processes.start(bmc).await?;
    task.network.publish(&task.pod, port.container_port, processes.fill("{address}:{port:redfish}")?.parse()?);
    task.set_ready();
    Err(processes.wait_for_first_end().await)
}

/// Adds flags that override the pod's own. They go before the last two arguments, which name the VM.
fn with_own_ports(arguments: &[String]) -> Vec<&str> {
    let (flags, vm) = arguments.split_at(arguments.len().saturating_sub(2));
    let own = ["--kubeconfig={kubeconfig}", "--redfish-port={port:redfish}", "--ipmi-port={port:ipmi}"];
    flags.iter().map(String::as_str).chain(own).chain(vm.iter().map(String::as_str)).collect()
}

/// A variable's value, as a kubelet would find it.
async fn value_of(task: &Task, variable: &EnvVar) -> Result<String> {
    let Some(source) = &variable.value_from else { return Ok(variable.value.clone().unwrap_or_default()) };
    let value = match (&source.secret_key_ref, source.field_ref.as_ref().map(|field| field.field_path.as_str())) {
        (Some(entry), _) => {
            let secret = task.kube.get::<Secret>(task.namespace(), &entry.name).await?;
            secret.and_then(|secret| secret_text(&secret, &entry.key))
        }
        (None, Some("metadata.name")) => Some(task.pod.name().to_owned()),
        (None, Some("metadata.namespace")) => Some(task.namespace().to_owned()),
        (None, _) => None,
    };
    value.with_context(|| format!("the lab cannot find the value of the pod's variable {}", variable.name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_labs_flags_come_after_the_pods_and_before_the_vm() {
        let given = ["--redfish-port", "10080", "hosts", "worker-0"].map(String::from);
        assert_eq!(
            super::with_own_ports(&given).join(" "),
            "--redfish-port 10080 --kubeconfig={kubeconfig} --redfish-port={port:redfish} --ipmi-port={port:ipmi} \
             hosts worker-0"
        );
    }
}
