//! The real etcd, kube-apiserver and kube-controller-manager. The API is on loopback, with TLS and fresh credentials.

mod pki;
mod process;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use bootproof_harness::client::Kube;
use serde_json::json;

pub(crate) use self::pki::{Authority, Identity};
use self::process::with_free_ports;
pub(crate) use self::process::{Process, command, free_port, tail};
use crate::infra::sandbox::expose;
use crate::options::Options;

pub(crate) const MANAGEMENT: &str = "management";
const LOOPBACK: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// The Service CIDR, which nothing routes. It is on loopback, so even a mistake cannot send traffic off the machine.
const SERVICE_ADDRESSES: &str = "127.96.0.0/16";
const CONTROLLERS: &str = "garbagecollector,namespace,deployment,replicaset,serviceaccount,clusterrole-aggregation,\
    persistentvolume-binder,pv-protection,pvc-protection";

/// etcd's Unix sockets. They are in the lab's data folder, which only its user can enter and in which every child
/// starts. etcd takes a socket's name only in the form of an address. TLS on a port would cost more than all else that
/// etcd does for the lab.
const ETCD_SOCKETS: [&str; 2] = ["etcd:1", "etcd:2"];

pub(crate) async fn start_etcd(options: &Options) -> Result<Process> {
    let folder = options.data.join("etcd");
    std::fs::create_dir_all(&folder)?;
    let [url, peer_url] = ETCD_SOCKETS.map(|socket| format!("unix://{socket}"));
    let flags = [
        flag("data-dir", &folder.join("data")),
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer_url}"),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--initial-cluster=default={peer_url}"),
        // The data is thrown away, so it needs no fsync, and a single member need not wait in its leader election.
        "--unsafe-no-fsync".into(),
        "--heartbeat-interval=10".into(),
        "--election-timeout=50".into(),
        "--logger=zap".into(),
        "--log-level=warn".into(),
    ];
    let mut process = Process::start(&options.programs.etcd, &flags, &folder.join("etcd.log"))?;
    process.until(|| async { Path::new(ETCD_SOCKETS[0]).exists() }).await?;
    Ok(process)
}

/// A kube-apiserver that takes requests. Several share one etcd, each under its own prefix.
pub(crate) struct ApiServer {
    pub(crate) kube: Kube,
    pub(crate) kubeconfig: String,
    pub(crate) address: SocketAddr,
    pub(crate) process: Process,
    pub(crate) folder: PathBuf,
}

impl ApiServer {
    /// Starts an API server whose certificate covers its address and the names in `hosts`.
    pub(crate) async fn start(
        options: &Options,
        name: &str,
        hosts: &[&str],
        authority: &Authority,
        backends: &Authority,
    ) -> Result<Self> {
        let folder = options.data.join(name);
        let (serving_certificate, serving_key) =
            authority.issue_for_hosts("kube-apiserver", LOOPBACK.into(), hosts)?.save(&folder, "serving")?;
        let (client_certificate, client_key) = backends.issue("kube-apiserver", None, &[])?.save(&folder, "client")?;
        let (users, backends) = (authority.save(&folder, "ca")?, backends.save(&folder, "backends")?);
        let (signing_key, public_key) = pki::save_signing_key(&folder)?;
        let admin = authority.issue("admin", Some("system:masters"), &[])?;
        let files = [
            ("cert-dir", &folder),
            ("tls-cert-file", &serving_certificate),
            ("tls-private-key-file", &serving_key),
            ("client-ca-file", &users),
            ("requestheader-client-ca-file", &backends),
            ("kubelet-client-certificate", &client_certificate),
            ("kubelet-client-key", &client_key),
            ("proxy-client-cert-file", &client_certificate),
            ("proxy-client-key-file", &client_key),
            ("service-account-key-file", &public_key),
            ("service-account-signing-key-file", &signing_key),
        ];
        let (kube, kubeconfig, port, process) = with_free_ports(|| async {
            let port = free_port()?;
            let exposed = expose(port)?;
            let mut flags = Vec::from(files.map(|(name, path)| flag(name, path)));
            flags.extend([
                format!("--bind-address={LOOPBACK}"),
                format!("--advertise-address={LOOPBACK}"),
                format!("--secure-port={port}"),
                format!("--etcd-servers=unix://{}", ETCD_SOCKETS[0]),
                format!("--etcd-prefix=/{name}"),
                format!("--service-cluster-ip-range={SERVICE_ADDRESSES}"),
                "--service-account-issuer=https://kubernetes.default.svc".into(),
                // A hosted cluster skips RBAC: it has one user, and making the default roles takes over a second.
                format!("--authorization-mode={}", if name == MANAGEMENT { "RBAC" } else { "AlwaysAllow" }),
                "--anonymous-auth=false".into(),
                "--requestheader-username-headers=X-Remote-User".into(),
                "--allow-privileged".into(),
                "--kubelet-preferred-address-types=InternalIP".into(),
                // An Endpoints object may not hold a loopback address.
                "--endpoint-reconciler-type=none".into(),
                // No pod mounts a token, and nothing would lift a new Node's taint.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition".into(),
                // OpenShift enables this plugin, which gives each pod the node selector of its namespace.
                "--enable-admission-plugins=PodNodeSelector".into(),
                "--enable-priority-and-fairness=false".into(),
                "--profiling=false".into(),
            ]);
            // A bare cluster's Nodes come from elsewhere, and as with kubeadm their certificates are not checked.
            flags.extend(
                (options.modelled != crate::options::modelled::ModelledComponents::None)
                    .then(|| flag("kubelet-certificate-authority", &users)),
            );
            let kubeconfig = kubeconfig(name, port, authority, &admin);
            let kube = Kube::from_kubeconfig(&kubeconfig).await?;
            let mut process = Process::start(&options.programs.apiserver, &flags, &folder.join("kube-apiserver.log"))?;
            process.exposed = Some(exposed);
            process
                .until(|| async { kube.call_once(http::Method::GET, "/readyz/informer-sync", None).await.is_ok() })
                .await?;
            Ok((kube, kubeconfig, port, process))
        })
        .await?;
        std::fs::write(folder.join("kubeconfig"), &kubeconfig)?;
        Ok(Self { kube, kubeconfig, address: (LOOPBACK, port).into(), process, folder })
    }

    /// Waits until `/readyz` passes, except for the `excluded` checks. The server takes requests before that.
    pub(crate) async fn until_ready(&mut self, excluded: &[&str]) -> Result<()> {
        let (kube, path) = (
            &self.kube,
            format!("/readyz?exclude={}", [&["etcd", "etcd-readiness"], excluded].concat().join("&exclude=")),
        );
        self.process.until(|| async { kube.call_once(http::Method::GET, &path, None).await.is_ok() }).await
    }
}

/// Starts the controller manager for Kubernetes' built-in kinds. Objects created earlier are reconciled once it is up.
pub(crate) fn start_controller_manager(options: &Options, folder: &Path) -> Result<Process> {
    let flags = [
        flag("kubeconfig", &folder.join("kubeconfig")),
        format!("--controllers={CONTROLLERS}"),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        "--kube-api-qps=2000".into(),
        "--kube-api-burst=4000".into(),
        // A binding that lost a race is tried again only at this interval.
        "--pvclaimbinder-sync-period=1s".into(),
    ];
    Process::start(&options.programs.controller_manager, &flags, &folder.join("kube-controller-manager.log"))
}

/// Starts kube-scheduler for the API server whose kubeconfig is in `folder`.
pub(crate) fn start_scheduler(options: &Options, folder: &Path) -> Result<Process> {
    let flags =
        [flag("kubeconfig", &folder.join("kubeconfig")), "--secure-port=0".into(), "--leader-elect=false".into()];
    // Every source of the controller manager has kube-scheduler in the same folder.
    Process::start(
        &options.programs.controller_manager.with_file_name("kube-scheduler"),
        &flags,
        &folder.join("kube-scheduler.log"),
    )
}

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

pub(crate) fn kubeconfig(name: &str, port: u16, authority: &Authority, user: &Identity) -> String {
    let encode = |pem: &str| base64::engine::general_purpose::STANDARD.encode(pem);
    let name = format!("bootproof-{name}");
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [
            {
                "name": name,
                "cluster": {
                    "server": format!("https://{LOOPBACK}:{port}"),
                    "certificate-authority-data": encode(&authority.pem()),
                },
            },
        ],
        "users": [
            {
                "name": name,
                "user": {"client-certificate-data": encode(&user.certificate), "client-key-data": encode(&user.key)},
            },
        ],
    });
    format!("{config:#}\n")
}
