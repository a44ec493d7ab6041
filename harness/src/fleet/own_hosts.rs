//! Hosts that one scenario makes for itself. Each has an InfraEnv of its own, and stays until the run's teardown.

use std::sync::Arc;

use bootproof_fixtures::probe::Firmware;

use super::host::{create_bare_metal_host, managed_shape, watch_metal3};
use super::infra_env::{self, InfraEnvSpec};
use super::objects::BareMetal;
use super::{Host, Hosted};
use crate::api::Kind;
use crate::api::assisted::{AgentServiceConfig, OVERRIDES_ANNOTATION};
use crate::api::builtin::ConfigMap;
use crate::api::metal3::BareMetalHost;
use crate::bmc::Bmc;
use crate::config::{HostSize, Size};
use crate::names::UNMANAGED_HOST;
use crate::vm::{Shape, Vm};
use crate::{Context, Failure, Outcome};

/// Creates a stopped VM with no BMC and no BareMetalHost, and with a discovery ISO in its drive.
///
/// The host cannot share the other hosts' InfraEnv: in the converged flow that ISO registers only through Metal3. The
/// host's Agent carries the scenario's label, and the role [`UNMANAGED_HOST`].
pub async fn create_unmanaged_host(cx: &Context) -> Outcome<Vm> {
    with_attached_iso(cx, &InfraEnvSpec::of_scenario(cx, UNMANAGED_HOST), &cx.config().host_size).await
}

/// Creates a stopped VM of `size` named `early`, with no BMC and with a discovery ISO in its drive. The InfraEnv of
/// that ISO binds the host to `cluster` from the start.
pub async fn create_early_bound_host(cx: &Context, cluster: &Hosted, size: &HostSize) -> Outcome<Vm> {
    let spec = InfraEnvSpec {
        cluster: Some((cluster.control_plane(), cluster.name())),
        ..InfraEnvSpec::of_scenario(cx, "early")
    };
    with_attached_iso(cx, &spec, size).await
}

async fn with_attached_iso(cx: &Context, spec: &InfraEnvSpec<'_>, size: &HostSize) -> Outcome<Vm> {
    cx.fleet_namespaces().await?;
    let vm = cx.objects().own_vm(spec.name);
    let url = infra_env::create(cx, spec, &[&vm]).await?;
    let mut shape = cx.objects().shape(Some(infra_env::iso_source(cx, &url).await?));
    (shape.cores, shape.memory, shape.disk.1) = (size.cores.get(), size.memory, size.disk);
    vm.create(cx, &shape).await.map(|()| vm)
}

/// Creates a UEFI host under a BareMetalHost, with `uefi` as its name and role, and waits for its Agent.
pub async fn create_uefi_host(cx: &Context) -> Outcome<Host> {
    cx.fleet_namespaces().await?;
    watch_metal3(cx).await?;
    let (spec, vm) = (InfraEnvSpec::of_scenario(cx, "uefi"), cx.objects().own_vm("uefi"));
    infra_env::create(cx, &spec, &[&vm]).await?;
    vm.create(cx, &Shape { firmware: Firmware::Uefi, ..managed_shape(cx).await? }).await?;
    let host = Host { bmc: Arc::new(Bmc::create(cx, &vm).await?), vm, labels: spec.agent_labels, is_managed: true };
    host.enrol_and_wait(cx, spec.name, true).await.map(|()| host)
}

/// Creates a small VM under a BareMetalHost that boots `iso`, with no InfraEnv. Needs [`crate::Need::Metal3`].
pub async fn create_live_iso_host(cx: &Context, label: &str, iso: &str) -> Outcome<Vm> {
    if let Some(gap) = cx.metal3_gap().await? {
        return Err(Failure::skipped(gap));
    }
    let vm = Vm::with_empty_tray(cx, label).await?;
    let bmc = Bmc::create(cx, &vm).await?;
    cx.watch::<BareMetalHost>(&vm.namespace).await?;
    create_bare_metal_host(cx, &vm, &bmc, &BareMetal { image: Some(iso), ..BareMetal::default() }).await.map(|()| vm)
}

/// assisted-service's minimum size for a worker, if the cluster has lowered it.
pub async fn lowered_requirements(cx: &Context) -> Outcome<Option<HostSize>> {
    let service = cx.kube().get::<AgentServiceConfig>("", "agent").await?;
    let Some(name) = service.as_ref().and_then(|service| service.annotation(OVERRIDES_ANNOTATION)) else {
        return Ok(None);
    };
    let maps =
        cx.kube().get_path(&format!("{}?fieldSelector=metadata.name%3D{name}", ConfigMap::RESOURCE.path(""))).await?;
    let read = || {
        let entries: Vec<serde_json::Value> =
            serde_json::from_str(maps["items"][0]["data"]["HW_VALIDATOR_REQUIREMENTS"].as_str()?).ok()?;
        let worker = &entries.iter().find(|entry| entry["version"] == "default")?["worker"];
        let (cores, memory, disk) =
            (worker["cpu_cores"].as_u64()?, worker["ram_mib"].as_u64()?, worker["disk_size_gb"].as_u64()?);
        // Request GiB where the service asks for GB, to cover filesystem overhead.
        let size = HostSize {
            cores: u32::try_from(cores).ok()?.try_into().ok()?,
            memory: Size::mib(memory),
            disk: Size::mib(disk << 10),
        };
        (cores < 2 || memory < 8000 || disk < 90).then_some(size)
    };
    Ok(read())
}
