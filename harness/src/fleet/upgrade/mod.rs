//! Upgrades the run's hosted cluster to the release that config names.

mod progress;
#[cfg(test)]
mod tests;

use serde_json::json;

use super::{Host, Hosted};
use crate::api::Kind;
use crate::api::builtin::{Node, Pod, node_internal_addresses};
use crate::api::hypershift::HostedCluster;
use crate::api::platform::{ClusterOperator, IngressController};
use crate::assert::{Check, not_yet};
use crate::timeline::View;
use crate::types::Cause;
use crate::{Budget, Context, Failure, Outcome};

/// The release to which the run's hosted cluster is upgraded.
#[derive(Clone, Debug)]
pub struct TargetRelease {
    image: String,
    version: Option<semver::Version>,
}

impl TargetRelease {
    /// The target in config. Skips the scenario if there is none, or if its tag shows that it is no upgrade.
    pub fn from_config(cx: &Context) -> Outcome<Self> {
        let config = cx.config();
        let upgrade = config.hosted_upgrade.as_ref();
        let upgrade = upgrade.ok_or_else(|| Failure::skipped("config names no `hostedUpgrade`"))?;
        Self::after(&config.hosted_cluster.release_image, &upgrade.to).map_err(Failure::skipped)
    }

    fn after(first: &str, image: &str) -> Result<Self, String> {
        let version = version_in_tag(image);
        let is_not_newer = version.as_ref().zip(version_in_tag(first)).is_some_and(|(new, old)| *new <= old);
        if image == first || is_not_newer {
            return Err(format!("`hostedUpgrade.to` ({image}) is not newer than the cluster's release ({first})"));
        }
        Ok(Self { image: image.to_owned(), version })
    }

    /// The release image.
    pub fn image(&self) -> &str {
        &self.image
    }

    /// The version that the image's tag names. An image that has only a digest names none.
    pub fn version(&self) -> Option<String> {
        self.version.as_ref().map(ToString::to_string)
    }

    /// Whether the cluster has been told to run this release.
    pub fn is_requested_of(&self, cluster: &HostedCluster) -> bool {
        cluster.release_image() == self.image
    }

    /// Whether the cluster has been told to run this release, and has rolled it out.
    pub fn is_reached_by(&self, cluster: &HostedCluster) -> bool {
        self.is_requested_of(cluster) && cluster.status.version.history.len() > 1 && progress::is_complete(cluster)
    }

    /// Changes the cluster's release, and waits until the control plane and the operators run it. Returns its version.
    ///
    /// Call [`Hosted::wait_for_first_rollout`] first. If HyperShift refuses the release, the cluster gets its own back.
    pub async fn roll_out_and_wait(&self, cx: &Context, hosted: &Hosted) -> Outcome<String> {
        let (first_image, first_version) = cx
            .until("note the release of the control plane's pods", Budget::ControlPlane, |view| {
                let cluster = hosted.object(cx, view)?;
                progress::pods_run(&view.list::<Pod>(hosted.control_plane()), cluster.release_image())?;
                Ok((cluster.release_image().to_owned(), cluster.status.version.desired.version.clone()))
            })
            .await?;
        request(cx, hosted, "give the HostedCluster the new release", &self.image).await?;
        let replaced = cx
            .until("the control plane's pods run the new release", Budget::ClusterUpgrade, |view| {
                progress::is_accepted(hosted.object(cx, view)?)?;
                progress::pods_run(&view.list::<Pod>(hosted.control_plane()), &self.image)
                    .map_err(|unmet| unmet.because(Cause::ControlPlaneNotUpgraded))
            })
            .await;
        // HyperShift stops reconciling a cluster whose release it refuses, and later scenarios need the cluster.
        if replaced.as_ref().is_err_and(|failure| failure.cause() == Some(Cause::ReleaseRefused)) {
            request(cx, hosted, "give the HostedCluster its first release back", &first_image).await?;
        }
        replaced?;
        cx.until("the hosted cluster completes the upgrade", Budget::ClusterUpgrade, |view| {
            progress::has_upgraded(hosted.object(cx, view)?, &hosted.list(view), &first_version, self.version())
        })
        .await
    }
}

async fn request(cx: &Context, hosted: &Hosted, goal: &str, image: &str) -> Outcome {
    let patch = json!({"spec": {"release": {"image": image}}});
    let patch = cx.kube().patch::<HostedCluster>(&cx.names().clusters, hosted.name(), patch);
    cx.act(goal, Budget::Api, patch).await.map(drop)
}

/// The version in a tag such as `4.21.3-x86_64` or `4.22.0-rc.1-multi`.
fn version_in_tag(image: &str) -> Option<semver::Version> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    let architectures = ["-x86_64", "-aarch64", "-ppc64le", "-s390x", "-multi"];
    let version = architectures.iter().find_map(|suffix| tag.strip_suffix(suffix)).unwrap_or(tag);
    version.parse().ok()
}

impl Hosted {
    /// Puts the router on the Node that `*.apps` leads to, and waits until the cluster's first rollout is complete.
    ///
    /// No rollout completes without the console, and the console is available only if `*.apps` reaches the one router.
    pub async fn wait_for_first_rollout(&self, cx: &Context, hosts: &[Host]) -> Outcome {
        let node = cx.until("find the Node for the router", Budget::NodeReady, |view| {
            Ok(self.router_node(cx, view, hosts)?.name().to_owned())
        });
        let selector = json!({"matchLabels": {"kubernetes.io/hostname": node.await?}});
        let placement = json!({"spec": {"nodePlacement": {"nodeSelector": selector}}});
        let place = || async {
            self.watch::<ClusterOperator>(cx, "").await.map_err(|error| not_yet("ClusterOperators", error))?;
            let patch =
                self.kube().patch::<IngressController>("openshift-ingress-operator", "default", placement.clone());
            patch.await.map(drop).map_err(|error| not_yet("the default IngressController", error))
        };
        cx.poll("put the router on that Node", Budget::OperandReady, place).await?;
        cx.until("the hosted cluster completes its first rollout", Budget::ClusterUpgrade, |view| {
            progress::has_installed(self.object(cx, view)?, &self.list(view))
        })
        .await
    }

    /// The Node that has the address of `*.apps`, or else the first host's.
    fn router_node<'a>(&self, cx: &Context, view: &View<'a>, hosts: &[Host]) -> Check<&'a Node> {
        let nodes = hosts.iter().map(|host| self.ready_node(view, host.name())).collect::<Check<Vec<_>>>()?;
        let address = cx.config().hosted_cluster.ingress_address.map(|address| address.to_string());
        let has_it = |node: &&&Node| address.as_deref().is_some_and(|it| node_internal_addresses(node).contains(&it));
        nodes.iter().find(has_it).or(nodes.first()).copied().ok_or_else(|| not_yet("a Node", "none"))
    }
}
