//! The real virt-api and virt-controller. Stand-ins play virt-handler and the launcher, which runs the guests.

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::{Resource, Scope, StatusWrite};
use futures::FutureExt;
use serde_json::Value;

use crate::attach::{Launch, Processes, Rights};
use crate::models::kubevirt::api::aggregate;
use crate::real::preset::{Crds, Executable, Preset, Role, Work};
use crate::runtime::{Lab, Program, Task};
use crate::stand_ins::{self, virt_handler, virt_operator};

const COMPONENT: Component = Component::Kubevirt;
const API: &str = "virt-api";
const CONTROLLER: &str = "virt-controller";

pub(super) const PRESET: Preset = Preset {
    component: COMPONENT,
    release: "v1.9.0",
    programs: &[
        Executable {
            name: CONTROLLER,
            image: "quay.io/kubevirt/virt-controller:{version}",
            paths: &["/usr/bin/virt-controller"],
            role: Role::Required,
        },
        Executable {
            name: API,
            image: "quay.io/kubevirt/virt-api:{version}",
            paths: &["/usr/bin/virt-api"],
            role: Role::Required,
        },
        Executable {
            name: virt_operator::PROGRAM,
            image: "quay.io/kubevirt/virt-operator:{version}",
            paths: &["/usr/bin/virt-operator"],
            role: Role::PrintsCrds,
        },
    ],
    groups: &[
        "kubevirt.io",
        "backup.kubevirt.io",
        "clone.kubevirt.io",
        "export.kubevirt.io",
        "instancetype.kubevirt.io",
        "migrations.kubevirt.io",
        "plugin.kubevirt.io",
        "pool.kubevirt.io",
        "snapshot.kubevirt.io",
    ],
    crds: Crds::Program(|task| virt_operator::dump_install_strategy(task).boxed()),
    adapt_crd,
    watches: &[Resource {
        group: "cdi.kubevirt.io",
        version: "v1beta1",
        kind: "DataSource",
        plural: "datasources",
        scope: Scope::Namespaced,
        status: StatusWrite::Inline,
    }],
    stand_ins: &["virt-handler", "virt-launcher", "virt-operator"],
    replacement_for,
};

/// Makes v1 the storage version. Some kinds of the main group are still stored as v1alpha3, though the programs ask for
/// v1.
fn adapt_crd(lab: &Lab, mut crd: Value) -> Result<Value> {
    if crd["spec"]["group"] == "kubevirt.io" {
        for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
            version["storage"] = (version["name"] == "v1").into();
        }
    }
    crate::runtime::crds::with_one_version(lab, crd)
}

fn replacement_for(program: Program, task: Task) -> Option<Work> {
    Some(match program {
        Program::VirtApi => run_api(task).boxed(),
        Program::VirtController => run_controller(task).boxed(),
        Program::VirtLauncher => {
            task.log("this is bootproof's stand-in for virt-launcher and virt-handler, and not the real programs");
            stand_ins::launcher::run(task).boxed()
        }
        _ => return None,
    })
}

/// Makes the working folder, with a login as the service account and a certificate in `tls.crt` and `tls.key`.
async fn prepare(task: &Task, service_account: &str) -> Result<Processes> {
    let processes = Processes::new(task, COMPONENT).await?;
    processes.use_service_account(service_account, Rights::Administrator)?;
    task.authority.issue(service_account, None, &[task.address])?.save(&processes.folder().join("tls"), "tls")?;
    Ok(processes)
}

fn server(name: &str) -> Launch {
    Launch::new(name).args(["--kubeconfig={kubeconfig}", "--listen={address}", "--port={port:https}"])
}

async fn run_api(task: Task) -> Result<()> {
    let mut processes = prepare(&task, "kubevirt-apiserver").await?;
    let handler = virt_handler::serve(&task).await?;
    let api = server(API)
        .args(["--tls-cert-file={dir}/tls/tls.crt", "--tls-key-file={dir}/tls/tls.key"])
        .args(["--handler-cert-file={dir}/tls/tls.crt", "--handler-key-file={dir}/tls/tls.key"])
        .args([format!("--console-server-port={}", handler.address.port())])
        .ready("https://{address}:{port:https}/apis/subresources.kubevirt.io/v1/healthz");
    processes.start(api).await?;
    let address = processes.fill("{address}:{port:https}")?.parse()?;
    virt_operator::register_webhooks(&task, address).await?;
    tokio::select! {
        error = processes.wait_for_first_end() => return Err(error),
        registered = aggregate(&task, address) => registered?,
    }
    task.set_ready();
    Err(processes.wait_for_first_end().await)
}

async fn run_controller(task: Task) -> Result<()> {
    let mut processes = prepare(&task, "kubevirt-controller").await?;
    let controller = server(CONTROLLER)
        .args(["--prom-cert-file={dir}/tls/tls.crt", "--prom-key-file={dir}/tls/tls.key"])
        .args([format!("--launcher-image={}", Program::VirtLauncher.image("stand-in"))])
        // virt-controller exits when it cannot renew its Lease, and a busy laptop may delay it for longer than the
        // default.
        .args(["--leader-elect-lease-duration=120s", "--leader-elect-renew-deadline=100s"])
        .ready("https://{address}:{port:https}/leader");
    processes.start(controller).await?;
    task.set_ready();
    Err(processes.wait_for_first_end().await)
}
