//! The cluster that the hosts join.

use crate::api::Kind;
use crate::api::builtin::{Event, Node, Pod, Secret, node_is_ready, secret_text};
use crate::api::capi::{AgentMachine, MACHINE_V1BETA1, Machine};
use crate::api::hypershift::HostedCluster;
use crate::api::platform::ManagedCluster;
use crate::assert::{Check, Unmet, condition, equal, exists, not_yet};
use crate::budget::Budget;
use crate::client::{ApiError, Kube};
use crate::timeline::{Site, View};
use crate::{Context, Failure, Outcome, pull_secret};

/// When one of these is False, only other input helps.
const VALIDITY: &[&str] = &[
    "ValidConfiguration",
    "ValidReleaseImage",
    "SupportedHostedCluster",
    "ValidHostedControlPlaneConfiguration",
    "PlatformCredentialsFound",
];

/// A hosted cluster with an available control plane. Its Nodes are on the timeline.
#[derive(Clone)]
pub struct Hosted {
    kube: Kube,
}

impl Hosted {
    pub(super) async fn create(cx: &Context) -> Outcome<Self> {
        let names = cx.names();
        watch_management(cx).await?;
        cx.create_objects("create the HostedCluster", cx.objects().hosted_cluster(&pull_secret::obtain(cx).await?)?)
            .await?;
        let available = |view: &View| {
            let cluster =
                exists(view.get::<HostedCluster>(&names.clusters, &names.hosted_cluster), &names.hosted_cluster)?;
            let conditions = &cluster.status.conditions;
            for name in VALIDITY.iter().filter(|name| conditions.is_false(name)) {
                condition(cluster, conditions, name, true).map_err(Unmet::into_stuck)?;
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

        let secret = cx.kube().get::<Secret>(&names.clusters, &secret_name).await?;
        let kubeconfig = secret.and_then(|secret| secret_text(&secret, "kubeconfig"));
        let kubeconfig =
            kubeconfig.ok_or_else(|| Failure::failed(format!("Secret {secret_name} has no key `kubeconfig`")))?;
        Ok(Self { kube: Kube::from_kubeconfig(&kubeconfig).await? })
    }

    pub(super) async fn observe(&self, cx: &Context) -> Outcome {
        tokio::try_join!(watch_management(cx), cx.watch_in(&self.kube, Site::Hosted, Node::RESOURCE, ""))?;
        Ok(())
    }

    /// A client of the hosted cluster.
    pub fn kube(&self) -> &Kube {
        &self.kube
    }

    /// The Node of that name, once it is Ready.
    pub fn ready_node<'a>(&self, view: &View<'a>, name: &str) -> Check<&'a Node> {
        let node = exists(view.get_hosted::<Node>("", name), name)?;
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

/// Watches the Machines, AgentMachines and pods of the run's control plane, whichever Cluster API version is served.
pub(crate) async fn watch_machines(cx: &Context) -> Result<(), ApiError> {
    let namespace = &cx.names().control_plane;
    match cx.watch::<Machine>(namespace).await {
        Err(error) if error.is_not_found() => cx.watch_all(namespace, &[MACHINE_V1BETA1]).await?,
        other => other?,
    }
    cx.watch_all(namespace, &[AgentMachine::RESOURCE, Pod::RESOURCE]).await
}
