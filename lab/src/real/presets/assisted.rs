//! The real assisted-service, with PostgreSQL.
//!
//! The settings are those that its operator gives it (`newAssistedCM` in openshift/assisted-service `063b2579`), with
//! shorter timers. One timer has no setting: a new ISO is held back from a BareMetalHost for 60 s.

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::{Resource, Scope, StatusWrite};
use futures::FutureExt;
use serde_json::json;

use crate::attach::{Launch, Processes};
use crate::models::assisted;
use crate::options::RELEASE;
use crate::real::preset::{Crds, Executable, Preset, Role};
use crate::runtime::{Program, Task};
use crate::stand_ins::discovery::{ImageService, run_host_agents};

const COMPONENT: Component = Component::Assisted;
const SERVICE: &str = "assisted-service";
const DATABASE_IMAGE: &str = "docker.io/library/postgres:16.4";
/// The service adds these roots to those of each hosted cluster, and fails without the file.
const SYSTEM_ROOTS: &str = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem";

macro_rules! in_release {
    ($path:literal) => {
        concat!("https://raw.githubusercontent.com/openshift/assisted-service/{version}/", $path)
    };
}

pub(super) const PRESET: Preset = Preset {
    component: COMPONENT,
    release: "v2.55.0",
    programs: &[
        Executable {
            name: SERVICE,
            image: "quay.io/edge-infrastructure/assisted-service:{version}",
            paths: &["/assisted-service"],
            role: Role::Required,
        },
        Executable { name: "postgres", image: DATABASE_IMAGE, paths: &[], role: Role::Dependency },
        Executable { name: "initdb", image: DATABASE_IMAGE, paths: &[], role: Role::Tool },
    ],
    groups: &["agent-install.openshift.io", "extensions.hive.openshift.io", "hive.openshift.io"],
    crds: Crds::Release(&[
        in_release!("config/crd/resources.yaml"),
        in_release!("hack/crds/hive/hive.openshift.io_clusterdeployments.yaml"),
        in_release!("hack/crds/hive/hive.openshift.io_clusterimagesets.yaml"),
    ]),
    adapt_crd: crate::runtime::crds::with_one_version,
    watches: &[Resource {
        group: "agent-install.openshift.io",
        version: "v1beta1",
        kind: "AgentClassification",
        plural: "agentclassifications",
        scope: Scope::Namespaced,
        status: StatusWrite::Subresource,
    }],
    stand_ins: &["infrastructure-operator", "admission-webhook", "image-service", "host-agent", "installer"],
    replacement_for: |program, task| (program == Program::AssistedService).then(|| run(task).boxed()),
};

async fn run(task: Task) -> Result<()> {
    let mut processes = Processes::new(&task, COMPONENT).await?;
    std::fs::create_dir(processes.folder().join("storage"))?;
    start_database(&mut processes).await?;

    // The harness reads an Agent's events at this port, from outside the lab.
    let (port, _exposed) = crate::runtime::serve::exposed_port(&task)?;
    let url = format!("http://{}:{port}", task.address);
    let images = ImageService::start(&task, &url)?;
    processes.mount(SYSTEM_ROOTS, &task.authority.pem())?;
    let service = with_settings(&task, Launch::new(SERVICE))?
        .args([format!("--port={port}")])
        .env([("SERVICE_BASE_URL", url.as_str()), ("IMAGE_SERVICE_BASE_URL", images.url())])
        .ready(&format!("{url}/ready"));
    processes.start(service).await?;

    let _webhook = assisted::register_webhook(&task).await?;
    task.log("stand-ins play the image service, the admission webhook, and the agent and installer of each host");
    task.set_ready();
    tokio::select! {
        error = processes.wait_for_first_end() => Err(error),
        ended = run_host_agents(&task, &images) => ended,
    }
}

/// Starts PostgreSQL. The database lasts only as long as the pod, so nothing needs to reach the disk.
async fn start_database(processes: &mut Processes) -> Result<()> {
    let create = ["--pgdata={dir}/database", "--username=assisted", "--auth=trust", "--encoding=UTF8", "--no-sync"];
    processes.run(Launch::new("initdb").args(create).args(["--locale=C"])).await?;
    let settings = [
        "listen_addresses={address}",
        "port={port:database}",
        "unix_socket_directories=",
        "shared_buffers=16MB",
        "dynamic_shared_memory_type=mmap",
        "fsync=off",
        "synchronous_commit=off",
        "jit=off",
    ];
    let server = Launch::new("postgres")
        .args(["-D", "{dir}/database"])
        .args(settings.map(|setting| format!("--{setting}")))
        .ready("tcp://{address}:{port:database}");
    processes.start(server).await
}

fn with_settings(task: &Task, service: Launch) -> Result<Launch> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    // The variables from the AgentServiceConfig override the preset's.
    let containers = task.pod.spec.iter().flat_map(|spec| &spec.containers);
    let asked_for = containers.flat_map(|container| container.env.iter().flatten());
    Ok(service
        .env([
            ("ENABLE_KUBE_API", "true"),
            ("NAMESPACE", "{namespace}"),
            // The operator sets `k8s`, which differs in its leader election, and that needs a pod's own credentials.
            ("DEPLOY_TARGET", "onprem"),
            ("STORAGE", "filesystem"),
            ("WORK_DIR", "{dir}/storage"),
            ("DB_HOST", "{address}"),
            ("DB_PORT", "{port:database}"),
            ("DB_NAME", "postgres"),
            ("DB_USER", "assisted"),
            ("DB_PASS", "unchecked"),
            ("DB_MAX_OPEN_CONNECTIONS", "30"),
            ("AUTH_TYPE", "local"),
            ("ISO_IMAGE_TYPE", "minimal-iso"),
            ("INSTALL_INVOKER", "assisted-installer-operator"),
            ("PUBLIC_CONTAINER_REGISTRIES", "quay.io"),
            ("ENABLE_DATA_COLLECTION", "false"),
            ("HOST_MONITOR_INTERVAL", "1s"),
            ("CLUSTER_MONITOR_INTERVAL", "5s"),
            ("APPROVE_CSRS_REQUEUE_DURATION", "2s"),
        ])
        .literal_env([
            ("EC_PRIVATE_KEY_PEM", key.serialize_pem()),
            ("EC_PUBLIC_KEY_PEM", key.public_key_pem()),
            ("OS_IMAGES", os_images()),
            ("HW_VALIDATOR_REQUIREMENTS", hardware_requirements()),
        ])
        .literal_env(asked_for.filter_map(|variable| Some((variable.name.clone(), variable.value.clone()?)))))
}

/// The value of `OS_IMAGES`. assisted-service only lists these images; the image service would download them.
fn os_images() -> String {
    let images = ["x86_64", "arm64", "ppc64le", "s390x"].map(|architecture| {
        json!({
            "openshift_version": RELEASE.rsplit_once('.').map(|(minor, _)| minor),
            "cpu_architecture": architecture,
            "version": RELEASE,
            "url": format!("https://images.bootproof.invalid/{architecture}.iso"),
        })
    });
    json!(images).to_string()
}

/// The operator's default hardware requirements for each role.
fn hardware_requirements() -> String {
    let role = |cores, memory, disk| json!({"cpu_cores": cores, "ram_mib": memory, "disk_size_gb": disk});
    let defaults = json!({
        "version": "default",
        "master": role(4, 16384, 100),
        "arbiter": role(2, 8192, 50),
        "worker": role(2, 8192, 100),
        "sno": role(8, 16384, 100),
    });
    json!([defaults]).to_string()
}
