//! Fetches the bundles' sources before a run installs anything, so that a bad one stops the run early.

use futures::future::try_join_all;
use serde_json::Value;

use super::{Fetched, Install, bundle};
use crate::assert::Asserter;
use crate::config::{Bundle, ClusterKind, Config, Location, Source};
use crate::{Budget, Failure, Outcome};

const SERVICE_CA_ANNOTATION: &str = "service.beta.openshift.io/serving-cert-secret-name";

impl Fetched {
    /// Fetches the sources of `installs` that have not been fetched yet, each as a step.
    pub(crate) async fn fill(
        &self,
        steps: &Asserter,
        config: &Config,
        cluster: ClusterKind,
        installs: impl IntoIterator<Item = Install>,
    ) -> Outcome {
        let fill = async |bundle: Bundle| {
            let (resolved, is_pinned) =
                (bundle::resolve(config, bundle)?, !config.install.manifests.contains_key(&bundle));
            for source in &resolved.sources {
                if !is_fetched_first(source, is_pinned) || self.has(source) {
                    continue;
                }
                let fetch = async {
                    self.fetch(source).await.map_err(Failure::error)?;
                    let objects = resolved.read(source, self).await?;
                    match (bundle, cluster) {
                        (Bundle::Hypershift, ClusterKind::Kind) => refuse_service_ca(&objects),
                        _ => Ok(()),
                    }
                };
                steps.act(&format!("fetch the manifests of {bundle}"), Budget::OperatorInstall, fetch).await?;
            }
            Outcome::Ok(())
        };
        let bundles: Vec<_> = installs.into_iter().flat_map(|install| install.bundles(config)).collect();
        try_join_all(bundles.into_iter().map(fill)).await.map(drop)
    }
}

fn is_fetched_first(source: &Source, is_pinned: bool) -> bool {
    match source.unchecked() {
        Source::Objects(_) => false,
        // A user's command may read the cluster, so it runs only when its bundle is installed.
        Source::Command(_) => is_pinned,
        Source::Manifest(Location::Path(_)) => matches!(source, Source::Checked { .. }),
        _ => true,
    }
}

/// Refuses HyperShift manifests that need OpenShift's service CA. The `hypershift` CLI prints no release number, so an
/// old CLI is recognised by what it renders.
fn refuse_service_ca(objects: &[Value]) -> Outcome {
    match objects.iter().any(|object| object["metadata"]["annotations"][SERVICE_CA_ANNOTATION].is_string()) {
        true => Err(Failure::error(
            "these manifests of HyperShift get their certificate from OpenShift's service CA, which kind lacks: \
             use a `hypershift` CLI of v0.1.76 or newer",
        )),
        false => Ok(()),
    }
}
