//! Puts objects of any kind on the timeline, also of a kind that bootproof has no type for.

use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::Value;

use crate::api::{self, Resource, Scope, StatusWrite};
use crate::client::ApiError;
use crate::timeline::{Key, Site};
use crate::{Context, Outcome};

/// Where an object is on the cluster and on the timeline.
pub(super) struct Located {
    pub(super) resource: &'static Resource,
    pub(super) key: Key,
}

/// The kinds without a type that this run has met.
#[derive(Default)]
struct OtherKinds(Mutex<Vec<&'static Resource>>);

/// Asks the API server where it keeps the object that a manifest describes. A kind that is not served gives a 404.
pub(super) async fn locate(cx: &Context, object: &Value) -> Result<Located, ApiError> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let path = cx.kube().path_of(object).await?;
    // The path ends in `PLURAL/NAME`, which follows `namespaces/NAMESPACE` for a namespaced kind.
    let from_end: Vec<_> = path.rsplit('/').collect();
    let scope = if from_end.get(3) == Some(&"namespaces") { Scope::Namespaced } else { Scope::Cluster };
    let resource = resource_of(cx, text("/apiVersion"), text("/kind"), from_end[1], scope);
    let namespace = if scope == Scope::Namespaced { text("/metadata/namespace") } else { "" };
    let (kind, name) = (resource.kind.into(), text("/metadata/name").into());
    Ok(Located { resource, key: Key { site: Site::Management, kind, namespace: namespace.into(), name } })
}

/// The timeline tells kinds apart by name alone. So a second group or version with a known name, such as OpenShift's
/// two kinds named Network, is filed as `KIND.VERSION.GROUP`.
fn resource_of(cx: &Context, api_version: &str, kind: &str, plural: &str, scope: Scope) -> &'static Resource {
    let others = cx.run.shared::<OtherKinds>();
    let mut others = others.0.lock();
    let typed = api::builtin::RESOURCES.iter().copied().chain(api::definitions().map(|known| known.resource));
    let known: Vec<_> = typed.chain(others.iter().copied()).collect();
    if let Some(same) = known.iter().find(|known| known.api_version() == api_version && known.plural == plural) {
        return same;
    }
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let is_taken = known.iter().any(|known| known.kind == kind);
    let kind = if is_taken { format!("{kind}.{version}.{group}") } else { kind.to_owned() };
    // A watch borrows its kind for the life of the process.
    let [group, version, kind, plural] = [group, version, &kind, plural].map(|text| &*text.to_owned().leak());
    let resource = &*Box::leak(Box::new(Resource { group, version, kind, plural, scope, status: StatusWrite::Inline }));
    others.push(resource);
    resource
}

/// Watches kinds that only the evidence and the diagnosis read. One that is forbidden or not served is skipped.
pub(super) async fn for_evidence(cx: &Context, namespace: &str, resources: &[&'static Resource]) -> Outcome {
    let watch = async |resource: &'static Resource| match cx.watch_all(namespace, &[resource]).await {
        Err(error) if matches!(error.code, Some(403..=405)) => Ok(()),
        other => other,
    };
    Ok(try_join_all(Vec::from_iter(resources.iter().copied().map(watch))).await.map(drop)?)
}
