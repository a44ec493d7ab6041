//! The real baremetal-operator and Ironic, set up as OpenShift sets them up with no provisioning network.
//!
//! The operator looks at Ironic every 10 s while a host changes, and has no setting for that. Ironic hashes a
//! BMC's password before each Redfish operation, which takes most of its CPU time and has no setting either.

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::metal3::BareMetalHost;
use bootproof_harness::api::{Kind, Resource, Scope, StatusWrite};
use futures::FutureExt;

use crate::attach::{Launch, Processes};
use crate::models::metal3::{WEBHOOK, ramdisk};
use crate::real::preset::{Crds, Executable, Preset, Role};
use crate::runtime::{Program, Task, webhook};

const COMPONENT: Component = Component::Metal3;
const OPERATOR: &str = "baremetal-operator";
const IRONIC_IMAGE: &str = "quay.io/metal3-io/ironic:v37.0.0";
const IRONIC_URL: &str = "http://{address}:{port:ironic}";

macro_rules! crds_in_release {
    ($($plural:literal),*) => {
        &[$(concat!(
            "https://raw.githubusercontent.com/metal3-io/baremetal-operator/{version}/",
            "config/base/crds/bases/metal3.io_",
            $plural,
            ".yaml"
        )),*]
    };
}

const fn watched(kind: &'static str, plural: &'static str) -> Resource {
    let (scope, status) = (Scope::Namespaced, StatusWrite::Subresource);
    Resource { group: "metal3.io", version: "v1alpha1", kind, plural, scope, status }
}

pub(super) const PRESET: Preset = Preset {
    component: COMPONENT,
    release: "v0.13.2",
    programs: &[
        Executable {
            name: OPERATOR,
            image: "quay.io/metal3-io/baremetal-operator:{version}",
            paths: &["/baremetal-operator"],
            role: Role::Required,
        },
        Executable { name: "ironic", image: IRONIC_IMAGE, paths: &[], role: Role::Dependency },
        Executable { name: "ironic-dbsync", image: IRONIC_IMAGE, paths: &[], role: Role::Tool },
    ],
    groups: &["metal3.io"],
    crds: Crds::Release(crds_in_release!("baremetalhosts", "preprovisioningimages")),
    adapt_crd: crate::runtime::crds::with_one_version,
    watches: &[
        watched("BMCEventSubscription", "bmceventsubscriptions"),
        watched("DataImage", "dataimages"),
        watched("FirmwareSchema", "firmwareschemas"),
        watched("HardwareData", "hardwaredata"),
        watched("HostFirmwareComponents", "hostfirmwarecomponents"),
        watched("HostFirmwareSettings", "hostfirmwaresettings"),
        watched("HostUpdatePolicy", "hostupdatepolicies"),
    ],
    stand_ins: &["cluster-baremetal-operator", "image-customization-controller", "ironic-httpd", "ironic-agent"],
    replacement_for: |program, task| (program == Program::BaremetalOperator).then(|| run(task).boxed()),
};

async fn run(task: Task) -> Result<()> {
    let mut processes = Processes::new(&task, COMPONENT).await?;
    let config = processes.fill(include_str!("ironic.conf"))?;
    processes.write("ironic.conf", &config)?;
    processes.run(Launch::new("ironic-dbsync").args(["--config-file=ironic.conf", "create_schema"])).await?;
    processes
        .start(Launch::new("ironic").args(["--config-file=ironic.conf"]).ready(&format!("{IRONIC_URL}/v1")))
        .await?;
    start_operator(&task, &mut processes).await?;

    task.log("stand-ins play Ironic's web server, and Ironic's agent on each host");
    task.set_ready();
    let ironic = processes.fill(IRONIC_URL)?;
    tokio::select! {
        error = processes.wait_for_first_end() => Err(error),
        ended = ramdisk::serve(&task, ironic) => ended,
    }
}

async fn start_operator(task: &Task, processes: &mut Processes) -> Result<()> {
    // The operator seeks its webhook's certificate under TMPDIR.
    let identity = task.authority.issue(OPERATOR, None, &[task.address])?;
    processes.write("k8s-webhook-server/serving-certs/tls.crt", &identity.certificate)?;
    processes.write("k8s-webhook-server/serving-certs/tls.key", &identity.key)?;
    let operator = Launch::new(OPERATOR)
        .args(["--build-preprov-image", "--webhook-port={port:webhook}", "--metrics-addr=0"])
        .args(["--health-addr={address}:{port:health}", "--controller-concurrency=4"])
        .env([
            ("TMPDIR", "{dir}"),
            ("IRONIC_ENDPOINT", &format!("{IRONIC_URL}/v1/")),
            ("PROVISIONING_NETWORK_DISABLED", "true"),
            ("LIVE_ISO_FORCE_PERSISTENT_BOOT_DEVICE", "Never"),
        ])
        .literal_env([("WATCH_NAMESPACE", task.env("WATCH_NAMESPACE"))])
        .ready("http://{address}:{port:health}/readyz");
    processes.start(operator).await?;
    let url = processes.fill("https://{address}:{port:webhook}/validate-metal3-io-v1alpha1-baremetalhost")?;
    webhook::configure(task, WEBHOOK, BareMetalHost::RESOURCE, &url).await
}
