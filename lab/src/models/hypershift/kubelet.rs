//! A model of the kubelet of each host that boots into a hosted cluster.
//!
//! On its first boot after an install, the kubelet asks for a client certificate, registers its Node once that CSR is
//! approved, and then asks for a serving certificate. Nothing signs the CSRs. A real Node is not Ready until its
//! network runs; the model's Node is not Ready until the second approval.

use anyhow::Result;
use base64::Engine;
use bootproof_fixtures::probe::Source;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{CertificateSigningRequest, Node, csr_is_approved, node_boot_id};
use bootproof_harness::client::Kube;
use futures::StreamExt;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use super::machine_config_daemon;
use crate::Fault;
use crate::infra::cached_client::CachedClient;
use crate::infra::guest_network::{Guest, Ignition, without_prefix_length};
use crate::options::pace::Phase;
use crate::runtime::Task;
use crate::runtime::objects::{ensure, now, object};

const BOOTSTRAPPER: &str = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
const NODES_GROUP: &str = "system:nodes";

/// The status and the reason of a Node's condition `Ready`.
type Readiness = (&'static str, &'static str);
const STARTING: Readiness = ("False", "KubeletNotReady");
const READY: Readiness = ("True", "KubeletReady");
const UNKNOWN: Readiness = ("Unknown", "NodeStatusUnknown");

/// Registers a Node for a guest that booted its disk, and keeps it Ready while that boot lasts. `installed` is the
/// OpenShift version that an install puts on a disk.
pub(super) async fn run(task: &Task, hosted: &Kube, guest: &Guest, installed: &str) -> Result<()> {
    let is_for_this_cluster = |ignition: &Ignition| ignition.control_plane_namespace == task.namespace();
    let ignition = task.guest_network.ignition(&guest.mac).filter(is_for_this_cluster);
    let Some(ignition) = ignition.filter(|_| guest.boot.source == Source::Disk && !task.has(Fault::NodeNeverJoins))
    else {
        return Ok(());
    };
    task.options.wait_out(Phase::DiskBoot).await;
    if guest.state().is_gone {
        return Ok(());
    }
    let name = &ignition.hostname;
    if task.has(Fault::NodeNeverReturns) && hosted.get::<Node>("", name).await?.is_some() {
        return Ok(());
    }
    let address = ignition.addresses.first().cloned();
    let address = address.unwrap_or_else(|| without_prefix_length(&task.guest_network.leased_address(&guest.mac)));
    let version = machine_config_daemon::note_boot(task, guest, installed);

    // A platform that makes its own machines has an approver in the control plane, which is not modelled.
    if ignition.provider_id.is_none() && !task.guest_network.has_certificates(&guest.mac) {
        let bootstrap = async {
            obtain_certificate(hosted, guest, name, None).await?;
            register(task, hosted, guest, &ignition, &address, &version, STARTING).await?;
            obtain_certificate(hosted, guest, name, Some(&address)).await
        };
        tokio::select! {
            done = bootstrap => done?,
            _ = guest.until(|_| false) => return Ok(()),
        }
        task.guest_network.keep_certificates(&guest.mac);
    }
    register(task, hosted, guest, &ignition, &address, &version, READY).await?;
    guest.update(|state| state.has_kubelet = true);

    guest.until(|state| state.is_gone).await;
    // Upstream's node controller takes 50 s to notice. A later boot's status must not be overwritten.
    if let Some(node) = hosted.get::<Node>("", name).await?.filter(|node| node_boot_id(node) == guest.boot_id) {
        let _ = hosted.update_status(&node, json!({"conditions": node_conditions(UNKNOWN)})).await;
    }
    Ok(())
}

/// Creates a CSR for a client certificate, or for a serving certificate for `address`. Returns the CSR's name.
async fn request_certificate(hosted: &Kube, node: &str, address: Option<&str>) -> Result<String> {
    let user = format!("system:node:{node}");
    let names = address.into_iter().flat_map(|address| [node.to_owned(), address.to_owned()]);
    let mut params = CertificateParams::new(names.collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, NODES_GROUP);
    params.distinguished_name.push(DnType::CommonName, &user);
    let pem = params.serialize_request(&KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?.pem()?;

    // An approver checks the CSR's username, which the API server fills in from the caller.
    let post = http::Request::post(CertificateSigningRequest::RESOURCE.path(""));
    let (post, signer, usage) = match address {
        None => (post.header("Impersonate-User", BOOTSTRAPPER), "kube-apiserver-client-kubelet", "client auth"),
        Some(_) => {
            let post = post.header("Impersonate-User", &user).header("Impersonate-Group", NODES_GROUP);
            (post, "kubelet-serving", "server auth")
        }
    };
    let name = format!("csr-{:08x}", fastrand::u32(..));
    let spec = json!({
        "request": base64::engine::general_purpose::STANDARD.encode(pem),
        "signerName": format!("kubernetes.io/{signer}"),
        "usages": ["digital signature", usage],
    });
    let body = object::<CertificateSigningRequest>("", &name, json!({"spec": spec})).to_string().into_bytes();
    hosted.client().request_text(post.header(http::header::CONTENT_TYPE, "application/json").body(body)?).await?;
    Ok(name)
}

/// Asks for a certificate, and waits until the request is approved.
async fn obtain_certificate(hosted: &Kube, guest: &Guest, node: &str, address: Option<&str>) -> Result<()> {
    let name = &request_certificate(hosted, node, address).await?;
    guest.update(|state| state.has_kubelet = true);
    let hosted = CachedClient::new(hosted.clone());
    let mut changes = Box::pin(hosted.follow(CertificateSigningRequest::RESOURCE).1);
    while changes.next().await.is_some() {
        if hosted.get("", name).await.is_ok_and(|request| request.as_ref().is_some_and(csr_is_approved)) {
            return Ok(());
        }
    }
    std::future::pending().await
}

async fn register(
    task: &Task,
    hosted: &Kube,
    guest: &Guest,
    ignition: &Ignition,
    address: &str,
    version: &str,
    ready: Readiness,
) -> Result<()> {
    let (name, hardware) = (&ignition.hostname, &guest.hardware);
    let architecture = task.guest_network.architecture(&guest.mac).in_kubernetes();
    let labels = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architecture,
        "node-role.kubernetes.io/worker": "",
    });
    let body = json!({"metadata": {"labels": labels}, "spec": {"providerID": ignition.provider_id}});
    let node: Node = ensure(&CachedClient::new(hosted.clone()), object::<Node>("", name, body)).await?;
    let memory = format!("{}Mi", hardware.memory_mib);
    let capacity = json!({"cpu": hardware.cpus.to_string(), "memory": memory, "pods": "110"});
    let all = [address].into_iter().chain(ignition.addresses.iter().skip(1).map(String::as_str));
    let internal = all.map(|address| json!({"type": "InternalIP", "address": address}));
    let status = json!({
        "capacity": capacity,
        "allocatable": capacity,
        "conditions": node_conditions(ready),
        "addresses": Vec::from_iter(internal.chain([json!({"type": "Hostname", "address": name})])),
        "nodeInfo": {
            "bootID": guest.boot_id,
            "systemUUID": hardware.uuid,
            "kubeletVersion": version,
            "operatingSystem": "linux",
            "architecture": architecture,
        },
    });
    Ok(hosted.patch_status(&node, status).await.map(drop)?)
}

fn node_conditions(ready: Readiness) -> Value {
    let healthy = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", ready.0, ready.1),
    ];
    let condition = |(name, status, reason)| {
        let (status, reason) = if ready == UNKNOWN { UNKNOWN } else { (status, reason) };
        json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": now()})
    };
    healthy.into_iter().map(condition).collect()
}
