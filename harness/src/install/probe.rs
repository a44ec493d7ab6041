//! The web server that hands the probe ISO to CDI and to the BMCs.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use bootproof_fixtures::{manifests, probe};
use serde_json::json;

use super::{rolled_out, watch_operator};
use crate::config::Size;
use crate::manifest::render;
use crate::{Budget, Context, Failure, Outcome};

/// Enough for a file system in a volume that is exactly as large as the ISO.
const DEFAULT_SIZE: Size = Size::mib(320);
const NOBODY: u32 = 65534;

/// The probe ISO's URL inside the cluster. It also boots as a disk image.
pub fn iso_url(cx: &Context) -> String {
    format!("http://probe.{}.svc.cluster.local/probe.iso", cx.config().probe.namespace)
}

/// A volume that holds the ISO after the file system has taken its share.
pub(crate) fn volume_size(cx: &Context) -> Size {
    Size::mib((padded_size(cx).bytes() >> 20) * 2).max(Size::mib(1 << 10))
}

fn padded_size(cx: &Context) -> Size {
    cx.config().probe.size.or(cx.run.settings.probe_size).unwrap_or(DEFAULT_SIZE)
}

pub(super) async fn install(cx: &Context) -> Outcome {
    let config = &cx.config().probe;
    let iso = probe::iso(&probe::Tag::new("probe").map_err(Failure::error)?);
    let mut checksum = DefaultHasher::new();
    iso.hash(&mut checksum);
    let assigns_users = cx.kube().get_path("/apis/security.openshift.io").await.is_ok();
    let values = json!({
        "namespace": config.namespace,
        "image": config.image,
        "iso": base64::engine::general_purpose::STANDARD.encode(&iso),
        "checksum": format!("{:x}", checksum.finish()),
        "bytes": padded_size(cx).bytes().to_string(),
        "user": (!assigns_users).then_some(NOBODY),
    });
    watch_operator(cx, &config.namespace).await?;
    cx.apply(
        "create the probe's server",
        &[render(manifests::NAMESPACE, &values)?, render(manifests::PROBE_SERVER, &values)?].concat(),
    )
    .await?;
    cx.mark().await?;
    cx.until("the probe's server runs", Budget::OperatorInstall, |view| {
        rolled_out(view, &config.namespace, "probe").map(drop)
    })
    .await
}
