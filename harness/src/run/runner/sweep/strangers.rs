//! Finds what someone else has put into a run's install since, and would be deleted along with it.

use super::objects::{Found, Search};
use crate::client::ApiError;
use crate::names::{INSTALLED_BY_LABEL, Names, RUN_LABEL};

/// For each operand, the kind whose objects end with it.
const RESTS_ON: &[(&str, &str)] = &[
    ("HyperConverged", "virtualmachines.kubevirt.io"),
    ("KubeVirt", "virtualmachines.kubevirt.io"),
    ("MultiClusterEngine", "hostedclusters.hypershift.openshift.io"),
    ("AgentServiceConfig", "infraenvs.agent-install.openshift.io"),
];
/// The kinds that hold data or run something. Any namespace has objects of other kinds that the cluster put there.
const CONTENTS: &[&str] = &[
    "configmaps",
    "cronjobs.batch",
    "daemonsets.apps",
    "datavolumes.cdi.kubevirt.io",
    "deployments.apps",
    "jobs.batch",
    "persistentvolumeclaims",
    "pods",
    "secrets",
    "services",
    "statefulsets.apps",
    "subscriptions.operators.coreos.com",
    "virtualmachines.kubevirt.io",
];
/// The ConfigMaps that Kubernetes and OpenShift put into every namespace.
const IN_EVERY_NAMESPACE: &[&str] = &["kube-root-ca.crt", "openshift-service-ca.crt"];
/// The annotations of the Secrets that Kubernetes and OpenShift make for a ServiceAccount.
const OF_SERVICE_ACCOUNT: &[&str] =
    &["kubernetes.io/service-account.name", "openshift.io/internal-registry-auth-token.service-account"];

/// Someone else's object that needs `installed`, which is an operand or a CustomResourceDefinition.
pub(super) async fn user_of(search: &Search, installed: &Found) -> Result<Option<Found>, ApiError> {
    let is_definition = installed.kind == "CustomResourceDefinition";
    let operand = RESTS_ON.iter().find(|(operand, _)| *operand == installed.kind).map(|(_, kind)| *kind);
    let kind = if is_definition { Some(installed.name()) } else { operand };
    let Some(served) = search.kinds.iter().find(|served| Some(served.full_name.as_str()) == kind) else {
        return Ok(None);
    };
    // An operator makes objects of its own kinds, and those have an owner.
    let is_user = |object: &Found| !(is_ours(object) || (is_definition && object.has_owner()));
    Ok(served.list(&search.kube, "", "").await?.into_iter().find(is_user))
}

/// An object in a namespace that neither a run nor the cluster has made, and that no other object owns.
pub(super) async fn tenant_of(search: &Search, namespace: &str) -> Result<Option<Found>, ApiError> {
    let is_tenant = |object: &Found| {
        let is_the_clusters = IN_EVERY_NAMESPACE.contains(&object.name())
            || OF_SERVICE_ACCOUNT.iter().any(|key| object.metadata["annotations"].get(key).is_some());
        !(is_ours(object) || is_the_clusters || object.has_owner())
    };
    for served in search.kinds.iter().filter(|served| CONTENTS.contains(&served.full_name.as_str())) {
        if let Some(tenant) = served.list(&search.kube, namespace, "").await?.into_iter().find(is_tenant) {
            return Ok(Some(tenant));
        }
    }
    Ok(None)
}

/// Whether an object is of any run, or is being deleted anyway.
fn is_ours(object: &Found) -> bool {
    let has_label = [RUN_LABEL, INSTALLED_BY_LABEL].iter().any(|key| object.label(key).is_some());
    has_label || Names::starts_with_id(object.namespace()) || object.metadata.get("deletionTimestamp").is_some()
}
