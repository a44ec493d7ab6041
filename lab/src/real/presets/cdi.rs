//! The real cdi-controller. A stand-in plays the importer, and the model's webhook plays cdi-apiserver.

use anyhow::{Context, Result, ensure};
use bootproof_harness::Component;
use futures::FutureExt;

use crate::attach::{Launch, Processes};
use crate::models::cdi;
use crate::real::preset::{Crds, Executable, Preset, Role, Work};
use crate::runtime::{Program, Task};
use crate::stand_ins;

const COMPONENT: Component = Component::Cdi;
const CONTROLLER: &str = "cdi-controller";
const CRDS: &str = "https://raw.githubusercontent.com/kubevirt/containerized-data-importer/{version}/pkg/operator/\
    resources/crds_generated.go";

pub(super) const PRESET: Preset = Preset {
    component: COMPONENT,
    release: "v1.66.1",
    programs: &[Executable {
        name: CONTROLLER,
        image: "quay.io/kubevirt/cdi-controller:{version}",
        paths: &["/usr/bin/cdi-controller"],
        role: Role::Required,
    }],
    groups: &["cdi.kubevirt.io", "forklift.cdi.kubevirt.io"],
    crds: Crds::Release(&[CRDS]),
    adapt_crd: crate::runtime::crds::with_one_version,
    watches: &[],
    stand_ins: &["cdi-importer", "cdi-apiserver", "cdi-operator"],
    replacement_for,
};

fn replacement_for(program: Program, task: Task) -> Option<Work> {
    Some(match program {
        Program::CdiController => run(task).boxed(),
        Program::CdiImporter => {
            task.log("this is bootproof's stand-in for cdi-importer, and not the real program");
            stand_ins::importer::run(task).boxed()
        }
        _ => return None,
    })
}

async fn run(task: Task) -> Result<()> {
    let mut processes = Processes::new(&task, COMPONENT).await?;
    // The controller also accepts a private key in the public key's file.
    let key = new_rsa_key().await?;
    processes.mount("/var/run/cdi/token/keys/id_rsa", &key)?;
    processes.mount("/var/run/cdi/token/keys/id_rsa.pub", &key)?;
    // The lab has no model of these images, so the pod of a clone or an upload stays in ErrImagePull and says why.
    let absent = [("CLONER_IMAGE", "cdi-cloner"), ("UPLOADSERVER_IMAGE", "cdi-uploadserver")];
    let controller = Launch::new(CONTROLLER)
        .args(["--kubeconfig={kubeconfig}"])
        .env([("IMPORTER_IMAGE", Program::CdiImporter.image("stand-in"))])
        .env(absent)
        .env([("OVIRT_POPULATOR_IMAGE", "ovirt-populator"), ("UPLOADPROXY_SERVICE", "cdi-uploadproxy")])
        // The controller has no readiness check that says more than its open metrics port does.
        .ready("tcp://{address}:8443");
    processes.start(controller).await?;
    let _webhook = cdi::admission::register(&task).await?;
    task.set_ready();
    Err(processes.wait_for_first_end().await)
}

/// Makes an RSA key for clone tokens with openssl. The controller does not start without it, and the lab's TLS library
/// cannot make RSA keys.
async fn new_rsa_key() -> Result<String> {
    let made = tokio::process::Command::new("openssl").args(["genrsa", "2048"]).kill_on_drop(true).output().await;
    let made = made.context("cannot run openssl, which makes cdi-controller's key: install the package openssl")?;
    ensure!(made.status.success(), "openssl made no key: {}", String::from_utf8_lossy(&made.stderr).trim());
    Ok(String::from_utf8(made.stdout)?)
}
