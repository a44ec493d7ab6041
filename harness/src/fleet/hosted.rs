//! The clusters that hosts join.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::Kind;
use crate::api::assisted::AgentClusterInstall;
use crate::api::builtin::{Event, Node, PersistentVolumeClaim, Pod, Secret, node_is_ready, secret_text};
use crate::api::capi::{AgentMachine, MACHINE_V1BETA1, Machine};
use crate::api::hypershift::{HostedCluster, control_plane_namespace};
use crate::api::platform::ManagedCluster;
use crate::assert::{Check, Unmet, condition, equal, exists, not_yet};
use crate::budget::Budget;
use crate::client::{ApiError, Kube, Tunnel};
use crate::config::{self, Architecture, Config, ExternalHosts, Publishing};
use crate::names::Names;
use crate::timeline::{Site, View};
use crate::types::Cause;
use crate::{Context, Failure, Outcome, pull_secret};

/// If one of these conditions is False, HyperShift has refused the cluster or has failed to reconcile it. That can be
/// so even while the cluster is Available.
const MUST_NOT_BE_FALSE: &[&str] = &[
    "ValidConfiguration",
    "ValidReleaseImage",
    "SupportedHostedCluster",
    "ValidHostedControlPlaneConfiguration",
    "PlatformCredentialsFound",
    "ReconciliationSucceeded",
];

/// HyperShift's words for a Service of type LoadBalancer that has no address.
const NO_LOAD_BALANCER: &str = "load balancer is not provisioned";
/// How long a hosted API server gets to answer at its own address.
const DIRECT_LIMIT: Duration = Duration::from_secs(10);

/// The name and settings from which a HostedCluster is created.
#[derive(Clone, Debug)]
pub struct ClusterSpec {
    pub(super) name: String,
    pub(super) config: config::HostedCluster,
    pub(super) mirrors: BTreeMap<String, Vec<String>>,
    pub(super) architecture: Architecture,
    pub(super) is_kubevirt: bool,
    control_plane: String,
}

impl ClusterSpec {
    pub(super) fn shared(config: &Config, names: &Names) -> Self {
        Self::new(names, &names.hosted_cluster, config.hosted_cluster.clone())
    }

    /// Describes the hosted cluster that the external hosts join.
    pub fn external(cx: &Context, external: &ExternalHosts) -> Self {
        Self::of_external_hosts(cx.names(), external)
    }

    pub(super) fn of_external_hosts(names: &Names, external: &ExternalHosts) -> Self {
        let config = external.hosted_cluster.clone();
        let name = config.name.as_ref().map_or_else(|| format!("{}-external", names.id), ToString::to_string);
        Self {
            mirrors: external.mirrors.clone(),
            architecture: external.architecture,
            ..Self::new(names, &name, config)
        }
    }

    /// Describes a cluster on the KubeVirt platform. It has no base domain, so HyperShift uses a subdomain of the
    /// management cluster's.
    pub fn kubevirt(cx: &Context) -> Self {
        Self::on_kubevirt(cx.config(), cx.names())
    }

    pub(super) fn on_kubevirt(config: &Config, names: &Names) -> Self {
        let config = config::HostedCluster {
            base_domain: String::new(),
            publishing: Publishing::LoadBalancer,
            ..config.hosted_cluster.clone()
        };
        Self { is_kubevirt: true, ..Self::new(names, &format!("{}-kv", names.id), config) }
    }

    fn new(names: &Names, name: &str, config: config::HostedCluster) -> Self {
        let control_plane = control_plane_namespace(&names.clusters, name);
        Self {
            name: name.to_owned(),
            config,
            mirrors: BTreeMap::new(),
            architecture: Architecture::X86_64,
            is_kubevirt: false,
            control_plane,
        }
    }

    /// The cluster's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The namespace of the cluster's control plane.
    pub fn control_plane(&self) -> &str {
        &self.control_plane
    }

    /// Creates the HostedCluster, which stays until the run's teardown.
    pub async fn create(&self, cx: &Context) -> Outcome {
        if self.is_kubevirt {
            cx.clusters_namespace().await?
        } else {
            cx.agent_namespaces().await?
        }
        let control_plane = &self.control_plane;
        tokio::try_join!(watch_management(cx), watch_machines(cx, control_plane), watch_evidence(cx, control_plane))?;
        cx.create_objects(
            "create the HostedCluster",
            cx.objects().hosted_cluster(self, &pull_secret::obtain(cx).await?)?,
        )
        .await
    }

    /// The HostedCluster.
    pub fn object<'a>(&self, cx: &Context, view: &View<'a>) -> Check<&'a HostedCluster> {
        exists(view.get(&cx.names().clusters, &self.name), &self.name)
    }

    /// Waits until the cluster's control plane is available, and puts the cluster's Nodes on the timeline.
    pub async fn wait_until_available(self, cx: &Context) -> Outcome<Hosted> {
        let names = cx.names();
        let available = |view: &View| {
            let cluster = self.object(cx, view)?;
            let conditions = &cluster.status.conditions;
            for name in MUST_NOT_BE_FALSE.iter().filter(|name| conditions.is_false(name)) {
                condition(cluster, conditions, name, true).map_err(Unmet::into_stuck)?;
            }
            if conditions.get("InfrastructureReady").is_some_and(|found| found.message.contains(NO_LOAD_BALANCER)) {
                condition(cluster, conditions, "InfrastructureReady", true)
                    .map_err(|unmet| unmet.into_stuck().because(Cause::NoLoadBalancerAddress))?;
            }
            condition(cluster, conditions, "Available", true)?;
            cluster
                .status
                .kubeconfig
                .as_ref()
                .map(|secret| secret.name.clone())
                .ok_or_else(|| not_yet("a kubeconfig", "none"))
        };
        let secret_name = cx.until("the hosted control plane is available", Budget::ControlPlane, available).await?;
        super::access::grant_secrets(cx, &self.control_plane).await?;

        let secret = cx.kube().get::<Secret>(&names.clusters, &secret_name).await?;
        let kubeconfig = secret.and_then(|secret| secret_text(&secret, "kubeconfig"));
        let kubeconfig =
            kubeconfig.ok_or_else(|| Failure::failed(format!("Secret {secret_name} has no key `kubeconfig`")))?;
        // The timeline files the shared cluster's objects under no namespace, and another cluster's under its name.
        let place = if self.name == names.hosted_cluster { String::new() } else { self.name.clone() };
        let (faults, budget) = (cx.timeline().network_faults(), cx.run.budgets.limit(Budget::Api));
        let hosted = Hosted { kube: self.connect(cx, &kubeconfig).await?.for_run(faults, budget), spec: self, place };
        cx.run.offer_hosted(hosted.name(), &hosted.kube);
        hosted.observe(cx).await.map(|()| hosted)
    }

    /// Connects to the hosted API server, through a port-forward if its own address does not answer. The kubeconfig
    /// names a load balancer or a node, which the hosts can reach and the runner often cannot.
    async fn connect(&self, cx: &Context, kubeconfig: &str) -> Outcome<Kube> {
        let direct = Kube::from_kubeconfig(kubeconfig).await?;
        direct.secrets().iter().for_each(|secret| cx.run.redactor.hide_with_decoded(secret));
        let answer = tokio::time::timeout(DIRECT_LIMIT, direct.call_once(http::Method::GET, "/version", None)).await;
        if answer.is_ok_and(|answer| answer.is_ok()) {
            return Ok(direct);
        }
        let forward = async {
            let tunnel = Tunnel::open(cx.kube(), &self.control_plane, "app=kube-apiserver", "client").await?;
            let forwarded = direct.through(tunnel).await?;
            forwarded.get_path("/version").await.map(|_| forwarded)
        };
        cx.act("port-forward to the hosted API server, whose address does not answer here", Budget::Api, forward).await
    }
}

/// A hosted cluster with an available control plane. Its Nodes are on the timeline.
#[derive(Clone)]
pub struct Hosted {
    kube: Kube,
    spec: ClusterSpec,
    /// The namespace under which the timeline records this cluster's cluster-scoped objects.
    place: String,
}

impl std::ops::Deref for Hosted {
    type Target = ClusterSpec;

    fn deref(&self) -> &ClusterSpec {
        &self.spec
    }
}

impl Hosted {
    pub(super) async fn observe(&self, cx: &Context) -> Outcome {
        let requests = self.watch::<crate::api::builtin::CertificateSigningRequest>(cx, "");
        Ok(tokio::try_join!(watch_management(cx), self.watch::<Node>(cx, ""), requests).map(drop)?)
    }

    /// Puts every `K` in a namespace of the hosted cluster on the timeline. Pass no namespace for a cluster-scoped
    /// kind.
    pub async fn watch<K: Kind>(&self, cx: &Context, namespace: &str) -> Result<(), ApiError> {
        cx.watch_in(&self.kube, Site::Hosted, K::RESOURCE, if namespace.is_empty() { &self.place } else { namespace })
            .await
    }

    /// The hosted cluster's objects of a cluster-scoped kind that is being watched.
    pub fn list<'a, K: Kind>(&self, view: &View<'a>) -> Vec<&'a K> {
        view.list_hosted(&self.place)
    }

    /// A client of the hosted cluster.
    pub fn kube(&self) -> &Kube {
        &self.kube
    }

    /// The Node of that name, once it is Ready.
    pub fn ready_node<'a>(&self, view: &View<'a>, name: &str) -> Check<&'a Node> {
        let node = exists(view.get_hosted::<Node>(&self.place, name), name)?;
        equal(&format!("Node {name}"), "Ready", if node_is_ready(node) { "Ready" } else { "NotReady" }).map(|()| node)
    }
}

async fn watch_management(cx: &Context) -> Result<(), ApiError> {
    cx.watch_all(&cx.names().clusters, &[HostedCluster::RESOURCE, Event::RESOURCE]).await?;
    // Only the multicluster engine has this kind.
    match cx.watch::<ManagedCluster>("").await {
        Err(error) if error.is_not_found() => Ok(()),
        other => other,
    }
}

/// Watches the kinds that only a diagnosis reads. A kind that is not served, or is forbidden to the user, is skipped.
async fn watch_evidence(cx: &Context, control_plane: &str) -> Result<(), ApiError> {
    let watch = async |resource| match cx.watch_all(control_plane, &[resource]).await {
        Err(error) if matches!(error.code, Some(403 | 404)) => Ok(()),
        other => other,
    };
    let kinds = [AgentClusterInstall::RESOURCE, PersistentVolumeClaim::RESOURCE, Event::RESOURCE];
    futures::future::try_join_all(kinds.map(watch)).await.map(drop)
}

/// Watches the Machines, AgentMachines and pods of a control plane, whichever Cluster API version is served.
pub(crate) async fn watch_machines(cx: &Context, namespace: &str) -> Result<(), ApiError> {
    match cx.watch::<Machine>(namespace).await {
        Err(error) if error.is_not_found() => cx.watch_all(namespace, &[MACHINE_V1BETA1]).await?,
        other => other?,
    }
    cx.watch_all(namespace, &[AgentMachine::RESOURCE, Pod::RESOURCE]).await
}
