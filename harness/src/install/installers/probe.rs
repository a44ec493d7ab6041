//! The web server that hands the probe ISO to CDI and to the BMCs.

use std::hash::{DefaultHasher, Hash, Hasher};

use async_trait::async_trait;
use base64::Engine;
use bootproof_fixtures::{manifests, probe};
use serde_json::json;

use super::Installer;
use crate::client::{ApiError, Kube};
use crate::config::{ClusterKind, Config};
use crate::install::part::Part;
use crate::install::rollout;
use crate::manifest::render;
use crate::vm::probe_iso::DEFAULT_SIZE;
pub use crate::vm::probe_iso::{TAGS, iso_url, url_of};
use crate::{Context, Failure, Need, Outcome};

const NOBODY: u32 = 65534;

pub(super) struct Probe;

#[async_trait]
impl Installer for Probe {
    fn name(&self) -> &'static str {
        "probe"
    }

    fn is_needed_for(&self, need: Need, _: &Config) -> bool {
        need == Need::Probe
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        server(config, config.cluster == Some(ClusterKind::Openshift))
    }

    async fn parts_for_cluster(&self, cx: &Context) -> Outcome<Vec<Part>> {
        server(cx.config(), cx.kube().serves("security.openshift.io").await.unwrap_or(false))
    }

    async fn is_present(&self, _: &Kube) -> Result<bool, ApiError> {
        Ok(false)
    }

    async fn await_ready(&self, cx: &Context) -> Outcome {
        rollout::await_deployment(cx, &cx.config().probe.namespace, "probe").await.map(drop)
    }

    fn is_ours(&self) -> bool {
        true
    }
}

/// The server's objects. `assigns_users` says that the cluster chooses each pod's user, as OpenShift does.
fn server(config: &Config, assigns_users: bool) -> Outcome<Vec<Part>> {
    let image = |tag| {
        Ok((
            format!("{tag}.iso"),
            base64::engine::general_purpose::STANDARD
                .encode(probe::iso(&probe::Tag::new(tag).map_err(Failure::error)?)),
        ))
    };
    let images: std::collections::BTreeMap<_, _> = TAGS.into_iter().map(image).collect::<Outcome<_>>()?;
    let mut checksum = DefaultHasher::new();
    images.hash(&mut checksum);
    let values = json!({
        "namespace": config.probe.namespace,
        "image": config.probe.image,
        "node": config.probe.node,
        "placement": config.site.placement(),
        "images": images,
        "checksum": format!("{:x}", checksum.finish()),
        "bytes": config.probe.size.unwrap_or(DEFAULT_SIZE).bytes().to_string(),
        "user": (!assigns_users).then_some(NOBODY),
    });
    let objects = [render(manifests::NAMESPACE, &values)?, render(manifests::PROBE_SERVER, &values)?].concat();
    Ok(vec![Part::Objects("create the probe's server", objects)])
}
