//! Metal3: the baremetal-operator and Ironic.

use serde_json::json;

use super::{Change, any, rollout};
use crate::api::metal3::Provisioning;
use crate::client::{ApiError, Kube};
use crate::{Context, Outcome};

/// The baremetal-operator, on OpenShift and upstream.
pub(super) const DEPLOYMENTS: &[&str] = &["metal3-baremetal-operator", "baremetal-operator-controller-manager"];

pub(super) async fn await_ready(cx: &Context) -> Outcome {
    rollout::await_component(cx, "metal3", DEPLOYMENTS).await?;
    match rollout::find(cx.kube(), &["metal3", "ironic-service"]).await? {
        Some((namespace, ironic)) => rollout::await_deployment(cx, &namespace, &ironic).await.map(drop),
        None => Ok(()),
    }
}

pub(super) async fn changes(kube: &Kube) -> Result<Vec<Change>, ApiError> {
    let Some(provisioning) = any::<Provisioning>(kube).await? else { return Ok(Vec::new()) };
    let settings = [
        (provisioning.spec.watch_all_namespaces, "watchAllNamespaces", "let Metal3 watch every namespace"),
        (
            provisioning.spec.disable_virtual_media_tls,
            "disableVirtualMediaTLS",
            "serve ISOs without the certificate that BMCs do not trust",
        ),
    ];
    Ok(settings
        .into_iter()
        .filter(|(is_set, ..)| !is_set)
        .map(|(_, field, purpose)| Change::new(purpose, &provisioning, json!({"spec": {field: true}})))
        .collect())
}
