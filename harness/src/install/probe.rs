//! The web server that hands the probe ISO to CDI and to the BMCs.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use bootproof_fixtures::{manifests, probe};
use serde_json::{Value, json};

use super::Install;
use crate::config::Config;
use crate::manifest::render;
use crate::vm::probe_iso::DEFAULT_SIZE;
pub use crate::vm::probe_iso::{TAGS, iso_url, url_of};
use crate::{Context, Failure, Outcome};

const NOBODY: u32 = 65534;

/// Whether `install` is the probe's, on a cluster that chooses each pod's user itself.
pub(super) async fn assigns_users(cx: &Context, install: Install) -> bool {
    install == Install::Probe && cx.kube().serves("security.openshift.io").await.unwrap_or(false)
}

pub(super) fn objects(config: &Config, assigns_users: bool) -> Outcome<Vec<Value>> {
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
        "images": images,
        "checksum": format!("{:x}", checksum.finish()),
        "bytes": config.probe.size.unwrap_or(DEFAULT_SIZE).bytes().to_string(),
        "user": (!assigns_users).then_some(NOBODY),
    });
    Ok([render(manifests::NAMESPACE, &values)?, render(manifests::PROBE_SERVER, &values)?].concat())
}
