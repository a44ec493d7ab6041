//! Which component an object, a pod or a name belongs to.

use serde_json::Value;

use super::fields::text;
use crate::timeline::Key;

/// The beginnings of the names of each component's own pods.
pub(super) const OPERATORS: &[(&str, &[&str])] = &[
    ("olm", &["olm-operator-", "catalog-operator-"]),
    ("kubevirt", &["virt-api-", "virt-controller-", "virt-handler-", "virt-operator-", "hco-operator-"]),
    ("cdi", &["cdi-deployment-", "cdi-apiserver-", "cdi-operator-"]),
    ("kubevirtbmc", &["kubevirtbmc-"]),
    ("metal3", &["metal3-", "baremetal-operator-", "ironic-"]),
    ("assisted", &["assisted-service-", "assisted-image-service-"]),
    ("capi-agent", &["capi-provider-"]),
    ("hypershift", &["control-plane-operator-", "cluster-api-"]),
];

/// Words in the name of an API group, a finalizer, a webhook or a field, the more telling ones first.
const WORDS: &[(&str, &str)] = &[
    ("agentmachine", "capi-agent"),
    ("agentcluster", "capi-agent"),
    ("agent://", "capi-agent"),
    ("agent-install.openshift.io", "assisted"),
    ("agentinstall.openshift.io", "assisted"),
    ("metal3.io", "metal3"),
    ("virtualmachinebmc", "kubevirtbmc"),
    ("cdi.kubevirt.io", "cdi"),
    ("kubevirt.io", "kubevirt"),
    ("kubevirt-hyperconverged", "kubevirt"),
    ("hypershift.openshift.io", "hypershift"),
    ("cluster.x-k8s.io", "hypershift"),
    ("open-cluster-management", "mce"),
    ("multicluster-engine", "mce"),
];

/// The component that a finalizer, a webhook or a field belongs to.
pub(crate) fn named_by(text: &str) -> Option<&'static str> {
    WORDS.iter().find(|(words, _)| text.contains(words)).map(|(_, component)| *component)
}

/// The component whose operator runs in this pod, and the beginning of the name that its replicas share.
pub(crate) fn operator_in(namespace: &str, pod: &str) -> Option<(&'static str, &'static str)> {
    let mut all = OPERATORS.iter().flat_map(|(component, names)| names.iter().map(move |name| (*component, *name)));
    all.find(|(_, name)| pod.starts_with(name)).or((namespace == "hypershift").then_some(("hypershift", "operator-")))
}

/// Who owns an object. A pod or a workload with no known name belongs to what it is a part of.
pub(super) fn of(key: &Key, object: &Value) -> Option<&'static str> {
    let group = text(object, "/apiVersion").split('/').next().unwrap_or_default();
    match key.kind.as_str() {
        "Pod" | "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => match &key.name {
            name if name.starts_with("importer-") || name.starts_with("cdi-upload-") => Some("cdi"),
            name => operator_in(&key.namespace, &format!("{name}-")).map(|(component, _)| component),
        },
        "PersistentVolumeClaim" | "PersistentVolume" | "VolumeSnapshot" => Some("storage"),
        "Node" => Some("node"),
        "AgentMachine" | "AgentCluster" => Some("capi-agent"),
        "AgentClusterInstall" | "ClusterDeployment" | "PreprovisioningImage" => Some("assisted"),
        "VirtualMachineBMC" => Some("kubevirtbmc"),
        _ if group == "operators.coreos.com" => Some("olm"),
        _ if group == "multicluster.openshift.io" => Some("mce"),
        _ => named_by(group),
    }
}

/// The component that Kubernetes' own reasons and messages point to, whoever's object has them.
pub(super) fn at_fault_for(reason: &str, message: &str) -> Option<&'static str> {
    match reason {
        "FailedScheduling" | "Unschedulable" if message.contains("olume") => Some("storage"),
        "FailedScheduling" | "Unschedulable" | "Evicted" => Some("capacity"),
        // A pod's Secrets and ConfigMaps are volumes too, and whoever made the pod should have made them.
        "FailedMount" if message.contains("secret") || message.contains("configmap") => None,
        "FailedMount" | "FailedMapVolume" | "FailedAttachVolume" | "ProvisioningFailed" => Some("storage"),
        "FailedCreatePodSandBox" if !message.contains("network") && !message.contains("CNI") => Some("node"),
        "FailedCreatePodSandBox" | "NetworkNotReady" => Some("network"),
        _ if message.contains("exceeded quota") => Some("capacity"),
        // The API server names the webhook that refused a request, or that did not answer.
        _ => named_by(message.split_once("webhook \"")?.1.split('"').next()?),
    }
}

/// CDI reports on claims, which otherwise belong to the storage.
pub(super) fn of_event_source(source: &str) -> Option<&'static str> {
    ["import-", "datavolume-", "upload-", "clone-"].iter().any(|name| source.starts_with(name)).then_some("cdi")
}
