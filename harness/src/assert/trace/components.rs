//! Which component an object, a pod or a name belongs to.

use serde_json::Value;

use super::fields::text;
use crate::Component;
use crate::timeline::Key;

/// The name prefixes of each component's pods.
pub(super) const OPERATORS: &[(Component, &[&str])] = &[
    (Component::Olm, &["olm-operator-", "catalog-operator-"]),
    (Component::Kubevirt, &["virt-api-", "virt-controller-", "virt-handler-", "virt-operator-", "hco-operator-"]),
    (Component::Cdi, &["cdi-deployment-", "cdi-apiserver-", "cdi-operator-"]),
    (Component::Kubevirtbmc, &["kubevirtbmc-"]),
    (Component::Metal3, &["metal3-", "baremetal-operator-", "ironic-"]),
    (Component::Assisted, &["assisted-service-", "assisted-image-service-"]),
    (Component::CapiAgent, &["capi-provider-"]),
    (Component::Hypershift, &["control-plane-operator-", "cluster-api-"]),
];

/// Substrings that identify a component in an API group, a finalizer, a webhook or a field. The most specific come
/// first.
const WORDS: &[(&str, Component)] = &[
    ("agentmachine", Component::CapiAgent),
    ("agentcluster", Component::CapiAgent),
    ("agent://", Component::CapiAgent),
    ("agent-install.openshift.io", Component::Assisted),
    ("agentinstall.openshift.io", Component::Assisted),
    ("metal3.io", Component::Metal3),
    ("virtualmachinebmc", Component::Kubevirtbmc),
    ("cdi.kubevirt.io", Component::Cdi),
    ("kubevirt.io", Component::Kubevirt),
    ("kubevirt-hyperconverged", Component::Kubevirt),
    ("hypershift.openshift.io", Component::Hypershift),
    ("cluster.x-k8s.io", Component::Hypershift),
    ("open-cluster-management", Component::Mce),
    ("multicluster-engine", Component::Mce),
];

/// The component that a finalizer, a webhook or a field belongs to.
pub(crate) fn named_by(text: &str) -> Option<Component> {
    WORDS.iter().find(|(words, _)| text.contains(words)).map(|(_, component)| *component)
}

/// The component whose operator runs in this pod, and the name prefix that its replicas share.
pub(crate) fn operator_in(namespace: &str, pod: &str) -> Option<(Component, &'static str)> {
    let mut all = OPERATORS.iter().flat_map(|(component, names)| names.iter().map(move |name| (*component, *name)));
    all.find(|(_, name)| pod.starts_with(name))
        .or((namespace == "hypershift").then_some((Component::Hypershift, "operator-")))
}

/// The component that owns an object. For a pod or a workload with an unknown name this is `None`, and the trace uses
/// the component of the object that led to it.
pub(crate) fn of(key: &Key, object: &Value) -> Option<Component> {
    let group = text(object, "/apiVersion").split('/').next().unwrap_or_default();
    match key.kind.as_str() {
        "Pod" | "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => match &key.name {
            name if name.starts_with("importer-") || name.starts_with("cdi-upload-") => Some(Component::Cdi),
            name => operator_in(&key.namespace, &format!("{name}-")).map(|(component, _)| component),
        },
        "PersistentVolumeClaim" | "PersistentVolume" | "VolumeSnapshot" => Some(Component::Storage),
        "Node" => Some(Component::Node),
        "AgentMachine" | "AgentCluster" => Some(Component::CapiAgent),
        "AgentClusterInstall" | "ClusterDeployment" | "PreprovisioningImage" => Some(Component::Assisted),
        "VirtualMachineBMC" => Some(Component::Kubevirtbmc),
        _ if group == "operators.coreos.com" => Some(Component::Olm),
        _ if group == "multicluster.openshift.io" => Some(Component::Mce),
        _ => named_by(group),
    }
}

/// The component that one of Kubernetes' own reasons and messages points to, on whichever object it appears.
pub(super) fn at_fault_for(reason: &str, message: &str) -> Option<Component> {
    match reason {
        "FailedScheduling" | "Unschedulable" if message.contains("olume") => Some(Component::Storage),
        "FailedScheduling" | "Unschedulable" | "Evicted" => Some(Component::Capacity),
        // A missing Secret or ConfigMap also fails a mount. That is the fault of the pod's creator, not of storage.
        "FailedMount" if message.contains("secret") || message.contains("configmap") => None,
        "FailedMount" | "FailedMapVolume" | "FailedAttachVolume" | "ProvisioningFailed" => Some(Component::Storage),
        "FailedCreatePodSandBox" if !message.contains("network") && !message.contains("CNI") => Some(Component::Node),
        "FailedCreatePodSandBox" | "NetworkNotReady" => Some(Component::Network),
        _ if message.contains("exceeded quota") => Some(Component::Capacity),
        // The API server names the webhook that refused a request, or that did not answer.
        _ => named_by(message.split_once("webhook \"")?.1.split('"').next()?),
    }
}

/// CDI, if one of its controllers reported the Event. Other Events on a claim are blamed on storage.
pub(super) fn of_event_source(source: &str) -> Option<Component> {
    ["import-", "datavolume-", "upload-", "clone-"]
        .iter()
        .any(|name| source.starts_with(name))
        .then_some(Component::Cdi)
}
