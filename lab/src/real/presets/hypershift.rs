//! The real hypershift-operator, and Cluster API's real manager for each hosted cluster.
//!
//! The operator deploys the images that the release image names. The stand-in for the release's registry names the
//! lab's models, so the control-plane operator's model runs in that operator's place.

use anyhow::{Result, anyhow};
use base64::Engine;
use bootproof_harness::Component;
use bootproof_harness::api::{Resource, Scope, StatusWrite};
use bootproof_harness::manifest;
use futures::FutureExt;
use serde_json::{Value, json};

use crate::attach::{Ended, Launch, Processes, Rights};
use crate::models::capi;
use crate::real::preset::{Crds, Executable, Preset, Role, Work};
use crate::runtime::{Lab, Program, Task};
use crate::stand_ins::dispatch::run_model;
use crate::stand_ins::release_registry;

const COMPONENT: Component = Component::Hypershift;
const OPERATOR: &str = "hypershift-operator";
const MANAGER: &str = "cluster-api-controller-manager";
const CLI: &str = "hypershift";
const IMAGE: &str =
    "quay.io/redhat-user-workloads/crt-redhat-acm-tenant/hypershift-operator/hypershift-operator-main:{version}";
/// The operator serves its webhooks on this port, and has no flag to change it.
const WEBHOOK_PORT: u16 = 9443;

pub(super) const PRESET: Preset = Preset {
    component: COMPONENT,
    // This is the commit of v0.1.81. Upstream's pipeline tags a release's image with its commit.
    release: "2204ef8069333edf80f5afb0b60bb7679a56c93e",
    programs: &[
        Executable { name: OPERATOR, image: IMAGE, paths: &["/usr/bin/hypershift-operator"], role: Role::Required },
        Executable {
            name: MANAGER,
            image: "registry.k8s.io/cluster-api/cluster-api-controller:v1.13.4",
            paths: &["/manager"],
            role: Role::Optional("cluster-api"),
        },
        Executable { name: CLI, image: IMAGE, paths: &["/usr/bin/hypershift"], role: Role::PrintsCrds },
    ],
    groups: &[
        "hypershift.openshift.io",
        "cluster.x-k8s.io",
        "addons.cluster.x-k8s.io",
        "capi-provider.agent-install.openshift.io",
    ],
    crds: Crds::Program(|task| print_crds(task).boxed()),
    adapt_crd,
    watches: &[Resource {
        group: "monitoring.coreos.com",
        version: "v1",
        kind: "PodMonitor",
        plural: "podmonitors",
        scope: Scope::Namespaced,
        status: StatusWrite::Inline,
    }],
    stand_ins: &["control-plane-operator", "ignition-server", "release-registry"],
    replacement_for,
};

fn replacement_for(program: Program, task: Task) -> Option<Work> {
    let has_manager = task.real(COMPONENT).is_ok_and(|component| component.program(MANAGER).is_some());
    Some(match program {
        Program::HypershiftOperator => run_operator(task).boxed(),
        Program::ClusterApi if has_manager => run_manager(task).boxed(),
        Program::ClusterApi | Program::ControlPlaneOperator | Program::IgnitionServer => async move {
            task.log(format_args!("this is bootproof's stand-in for {program}, and not the real program"));
            run_model(program, task).await
        }
        .boxed(),
        _ => return None,
    })
}

async fn print_crds(task: Task) -> Result<Vec<Value>> {
    let render = Launch::new(CLI).args(["install", "render", "--outputs=crds", "--limit-crd-install=Agent"]);
    let text = Processes::new(&task, COMPONENT).await?.output(render).await?;
    manifest::parse(&text).map_err(|cause| anyhow!("`{CLI} install render` printed no manifests: {cause}"))
}

/// Does to a CRD what `hypershift install` does.
pub(super) fn adapt_crd(lab: &Lab, mut crd: Value) -> Result<Value> {
    if !crd["spec"]["group"].as_str().unwrap_or_default().ends_with("cluster.x-k8s.io") {
        // This label tells Cluster API which version to use of a kind that a Cluster or a Machine refers to.
        crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta1"] = "v1beta1".into();
        return crate::runtime::crds::with_one_version(lab, crd);
    }
    // The operator uses v1beta1 of Cluster API's own kinds, and converts them for the programs that use v1beta2.
    // It would overwrite the CA bundle of a webhook that names its Service, so this webhook names a URL.
    let client = json!({
        "url": format!("https://{}:{WEBHOOK_PORT}/convert", lab.address),
        "caBundle": base64::engine::general_purpose::STANDARD.encode(lab.authority.pem()),
    });
    let webhook = json!({"clientConfig": client, "conversionReviewVersions": ["v1"]});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    json_patch::merge(&mut crd, &json!({"status": null}));
    Ok(crd)
}

async fn run_operator(task: Task) -> Result<()> {
    if task.kube.get_path("/apis/cluster.x-k8s.io/v1beta1/machinedeployments").await.is_err() {
        let message = format!(
            "{OPERATOR} needs Cluster API's CRDs: put the output of `{CLI} install render --outputs crds` in the \
             folder's crds/, or put the program {CLI} in the folder"
        );
        return Err(Ended { message, is_start_error: true }.into());
    }
    // Every control plane's pods name this PriorityClass, and the API server refuses a pod whose class is missing.
    let priority = json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "hypershift-control-plane"},
        "value": 100_000_000,
    });
    task.kube.apply(&priority).await?;
    let registry = release_registry::start(&task)?;

    let mut processes = Processes::new(&task, COMPONENT).await?;
    write_serving_certificate(&task, &processes)?;
    let operator = Launch::new(OPERATOR)
        .args(["run", "--namespace={namespace}", "--cert-dir={dir}/tls"])
        .args([format!("--control-plane-operator-image={}", Program::ControlPlaneOperator.image(task.version()))])
        // Without this flag the operator reads the Endpoints of the Service `kubernetes`, which the lab lacks.
        .args(["--hcp-egress-block-cidrs=192.0.2.0/24", "--enable-dedicated-request-serving-isolation=false"])
        .env([("MY_NAMESPACE", "{namespace}"), ("PLATFORMS_INSTALLED", "Agent")])
        .env([("MY_NAME", task.pod.metadata.name.clone().unwrap_or_default())])
        .env([("IMAGE_AGENT_CAPI_PROVIDER", Program::CapiProvider.image(task.version()))])
        .ready(&format!("tcp://{{address}}:{WEBHOOK_PORT}"));
    processes.start(operator).await?;
    task.set_ready();
    tokio::select! {
        error = processes.wait_for_first_end() => Err(error),
        ended = registry => ended,
    }
}

async fn run_manager(task: Task) -> Result<()> {
    let mut processes = Processes::new(&task, COMPONENT).await?;
    act_as_service_account(&task, &processes)?;
    write_serving_certificate(&task, &processes)?;
    let manager = Launch::new(MANAGER)
        .args(pod_arguments(&task))
        .args(["--v=2", "--leader-elect=false", "--diagnostics-address=0", "--health-addr={address}:{port:health}"])
        .args(["--webhook-port={port:webhook}", "--webhook-cert-dir={dir}/tls"])
        // The rate limit lets each object be reconciled only once a second.
        .args(["--feature-gates=MachinePool=false,ReconcilerRateLimiting=false"])
        .ready("http://{address}:{port:health}/readyz");
    processes.start(manager).await?;
    task.set_ready();
    Err(processes.wait_for_first_end().await)
}

fn write_serving_certificate(task: &Task, processes: &Processes) -> Result<()> {
    task.authority.issue("webhook", None, &[task.address])?.save(&processes.folder().join("tls"), "tls").map(drop)
}

/// The arguments that HyperShift gave a control plane's pod, with the one variable that they use filled in.
pub(super) fn pod_arguments(task: &Task) -> impl Iterator<Item = String> {
    capi::arguments(task).iter().map(|word| word.replace("$(MY_NAMESPACE)", task.namespace()))
}

/// Limits the programs to the rights that HyperShift gave the pod's service account. HyperShift's model names no
/// account.
pub(super) fn act_as_service_account(task: &Task, processes: &Processes) -> Result<()> {
    let account = task.pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_ref());
    account.map_or(Ok(()), |account| processes.use_service_account(account, Rights::OfTheAccount))
}
