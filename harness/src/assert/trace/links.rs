//! What an object refers to, and what it is a part of.
//!
//! A link may name an absent object, or a group such as a namespace's workloads. A group's kind is in lower case. In
//! both cases the link still connects the objects on either side.

use serde_json::Value;

use super::components::operator_in;
use super::fields::{key, list, text};
use crate::Component;
use crate::api::assisted::{BMH_LABEL, INFRA_ENV_LABEL, MACHINE_LABEL, MACHINE_NAMESPACE_ANNOTATION};
use crate::api::bmc::NAME_LABEL;
use crate::api::hypershift::{NODE_POOL_KEY, control_plane_namespace};
use crate::timeline::Key;

/// The group of one machine's VM, BareMetalHost and Agent, named by its MAC.
pub(super) const HOST: &str = "host";
/// The group of one operator's replicas, named by their name prefix.
pub(super) const OPERATOR: &str = "operator";
/// The group of the workloads in a control plane's or an operator's namespace.
const WORKLOADS: &str = "workloads";
/// The group of the Jobs in which OLM unpacks bundles, named by their catalog's namespace.
const UNPACKING: &str = "unpacking";
const IGNITION: &str = "ignition server";
const FREE_HOSTS: &str = "free hosts";
const NODE_AGENT: &str = "virt-handler";

const WORKLOAD_KINDS: &[&str] = &[
    "Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "Service",
    "HostedControlPlane",
    "AgentCluster",
    "AgentClusterInstall",
    "ClusterDeployment",
];
/// Fields that are not dependencies: they point back to the object's consumer, or hold a template.
const NOT_NEEDS: &[&str] = &[
    "consumerRef",
    "claimRef",
    "metadata",
    "nodeRef",
    "dataVolumeTemplates",
    "plan",
    "install",
    "customresourcedefinitions",
];

struct Links<'a> {
    own: &'a Key,
    object: &'a Value,
    needs: Vec<Key>,
    part_of: Vec<Key>,
}

/// What the object needs, and what it is a part of.
pub(super) fn of(own: &Key, object: &Value) -> (Vec<Key>, Vec<Key>) {
    let mut links = Links { own, object, needs: Vec::new(), part_of: Vec::new() };
    for owner in list(object, "/metadata/ownerReferences") {
        // An owner is in the same namespace, or in none.
        links.is_part_of(text(owner, "/kind"), &own.namespace, text(owner, "/name"));
        links.is_part_of(text(owner, "/kind"), "", text(owner, "/name"));
    }
    ["spec", "status"].into_iter().for_each(|part| links.references(part, &object[part]));
    // A Job that has completed may have left pods that failed.
    if WORKLOAD_KINDS.contains(&own.kind.as_str()) && object["metadata"]["ownerReferences"][0]["kind"] != "Job" {
        links.is_part_of(WORKLOADS, "", &own.namespace);
    }
    links.of_virtualization();
    links.of_hosts();
    links.of_clusters();
    links.of_installs();
    (links.needs, links.part_of)
}

impl<'a> Links<'a> {
    fn need(&mut self, kind: &str, namespace: &str, name: &str) {
        self.needs.extend((!name.is_empty()).then(|| key(kind, namespace, name)));
    }

    fn is_part_of(&mut self, kind: &str, namespace: &str, name: &str) {
        self.part_of.extend((!name.is_empty()).then(|| key(kind, namespace, name)));
    }

    fn label(&self, name: &str) -> &'a str {
        self.object["metadata"]["labels"][name].as_str().unwrap_or_default()
    }

    fn annotation(&self, name: &str) -> &'a str {
        self.object["metadata"]["annotations"][name].as_str().unwrap_or_default()
    }

    /// Follows anything with a kind and a name, and the fields by which any kind names a volume or a node.
    fn references(&mut self, field: &str, value: &Value) {
        let (namespace, kind) = (&self.own.namespace, text(value, "/kind"));
        match (field, value) {
            _ if NOT_NEEDS.contains(&field) => {}
            (_, Value::Array(members)) => members.iter().for_each(|member| self.references(field, member)),
            ("claimName", Value::String(name)) => self.need("PersistentVolumeClaim", namespace, name),
            ("volumeName", Value::String(name)) => self.need("PersistentVolume", "", name),
            ("nodeName", Value::String(name)) => self.need("Node", "", name),
            ("dataVolume", _) => self.need("DataVolume", namespace, text(value, "/name")),
            (_, Value::Object(fields)) => {
                if !kind.is_empty() {
                    self.need(kind, value["namespace"].as_str().unwrap_or(namespace), text(value, "/name"));
                    self.need(kind, "", text(value, "/name"));
                }
                fields.iter().for_each(|(field, value)| self.references(field, value));
            }
            _ => {}
        }
    }

    fn of_virtualization(&mut self) {
        let (Key { namespace, name, kind, .. }, object) = (self.own, self.object);
        match kind.as_str() {
            "VirtualMachine" => {
                self.need("VirtualMachineInstance", namespace, name);
                // KubeVirtBMC gives inserted media the name of the VM.
                self.need("DataVolume", namespace, name);
            }
            "VirtualMachineInstance" => self.need(NODE_AGENT, "", text(object, "/status/nodeName")),
            "DataVolume" => self.need("PersistentVolumeClaim", namespace, name),
            "PersistentVolumeClaim" => {
                self.need("DataVolume", namespace, name);
                self.need("Pod", namespace, self.annotation("cdi.kubevirt.io/storage.import.importPodName"));
            }
            "Pod" => {
                self.is_part_of("VirtualMachineBMC", namespace, self.label(NAME_LABEL));
                // CDI's pod is owned by a claim, which is bound long before its DataVolume is done.
                let owners = list(object, "/metadata/ownerReferences").iter();
                for claim in owners.filter(|owner| owner["kind"] == "PersistentVolumeClaim") {
                    self.is_part_of("DataVolume", namespace, text(claim, "/name"));
                }
                match operator_in(namespace, name) {
                    Some((_, "virt-handler-")) => self.is_part_of(NODE_AGENT, "", text(object, "/spec/nodeName")),
                    // Each hosted control plane has its own copy of these operators, so group them by namespace.
                    Some((Component::CapiAgent | Component::Hypershift, shared)) if shared != "operator-" => {
                        self.is_part_of(OPERATOR, namespace, shared)
                    }
                    Some((_, shared)) => self.is_part_of(OPERATOR, "", shared),
                    None if name.starts_with("ignition-server-") => self.is_part_of(IGNITION, "", namespace),
                    None => {}
                }
            }
            _ => {}
        }
    }

    fn of_hosts(&mut self) {
        let (Key { namespace, name, kind, .. }, object) = (self.own, self.object);
        match kind.as_str() {
            "VirtualMachine" | "Agent" | "BareMetalHost" => {}
            "VirtualMachineBMC" => {
                let vm = object["spec"]["virtualMachineRef"]["name"].as_str().unwrap_or(name);
                self.need("VirtualMachine", namespace, vm);
                return self.is_part_of("VirtualMachine", namespace, vm);
            }
            _ => return,
        }
        for mac in macs(object) {
            self.need(HOST, "", &mac);
            self.is_part_of(HOST, "", &mac);
        }
        self.need("InfraEnv", namespace, self.label(INFRA_ENV_LABEL));
        match kind.as_str() {
            "VirtualMachine" => self.need("BareMetalHost", namespace, name),
            "BareMetalHost" => {
                self.need("VirtualMachine", namespace, name);
                self.need("PreprovisioningImage", namespace, name);
                self.need("Provisioning", "", "provisioning-configuration");
                if object["status"]["operationalStatus"] != "detached" {
                    self.is_part_of(FREE_HOSTS, "", FREE_HOSTS);
                }
            }
            _ => self.of_agent(),
        }
    }

    fn of_agent(&mut self) {
        let cluster = &self.object["spec"]["clusterDeploymentName"];
        let (control_plane, machine) = (text(cluster, "/namespace"), self.label(MACHINE_LABEL));
        let machines =
            Some(self.annotation(MACHINE_NAMESPACE_ANNOTATION)).filter(|it| !it.is_empty()).unwrap_or(control_plane);
        self.need("BareMetalHost", &self.own.namespace, self.label(BMH_LABEL));
        self.need("ClusterDeployment", control_plane, text(cluster, "/name"));
        self.is_part_of("ClusterDeployment", control_plane, text(cluster, "/name"));
        self.need(IGNITION, "", control_plane);
        self.need("AgentMachine", machines, machine);
        self.is_part_of("AgentMachine", machines, machine);
        if control_plane.is_empty() {
            self.is_part_of(FREE_HOSTS, "", FREE_HOSTS);
        }
    }

    fn of_clusters(&mut self) {
        let (Key { namespace, name, kind, .. }, object) = (self.own, self.object);
        if let Some((pools, pool)) = self.annotation(NODE_POOL_KEY).split_once('/').filter(|_| kind.contains("Machine"))
        {
            self.need("NodePool", pools, pool);
            self.is_part_of("NodePool", pools, pool);
        }
        match kind.as_str() {
            "AgentMachine" if object["status"]["agentRef"].is_null() => self.need(FREE_HOSTS, "", FREE_HOSTS),
            "AgentMachine" => {
                let agent = &object["status"]["agentRef"];
                self.need("Agent", text(agent, "/namespace"), text(agent, "/name"));
            }
            "NodePool" => {
                let cluster = text(object, "/spec/clusterName");
                self.need("HostedCluster", namespace, cluster);
                self.need(IGNITION, "", &control_plane_namespace(namespace, cluster));
                self.is_part_of("HostedCluster", namespace, cluster);
            }
            "HostedCluster" => self.need(WORKLOADS, "", &control_plane_namespace(namespace, name)),
            "AgentClusterInstall" => {
                self.need("ClusterDeployment", namespace, text(object, "/spec/clusterDeploymentRef/name"));
                self.is_part_of("ClusterDeployment", namespace, text(object, "/spec/clusterDeploymentRef/name"));
            }
            "InfraEnv" => self.need("AgentServiceConfig", "", "agent"),
            _ => {}
        }
    }

    fn of_installs(&mut self) {
        let (Key { namespace, kind, .. }, object) = (self.own, self.object);
        match kind.as_str() {
            "Subscription" => {
                self.need("CatalogSource", text(object, "/spec/sourceNamespace"), text(object, "/spec/source"));
                self.need("InstallPlan", namespace, text(object, "/status/installPlanRef/name"));
                self.need("ClusterServiceVersion", namespace, text(object, "/status/currentCSV"));
                let is_unpacking = |it: &Value| text(it, "/type").starts_with("BundleUnpack") && it["status"] == "True";
                if list(object, "/status/conditions").iter().any(is_unpacking) {
                    self.need(UNPACKING, "", text(object, "/spec/sourceNamespace"));
                }
            }
            "InstallPlan" => {
                let lookups = list(object, "/status/bundleLookups").iter().filter(|it| it["conditions"].is_array());
                lookups.for_each(|lookup| self.need(UNPACKING, "", text(lookup, "/catalogSourceRef/namespace")));
            }
            "Job" if object["metadata"]["ownerReferences"][0]["kind"] == "ConfigMap" => {
                self.is_part_of(UNPACKING, "", namespace)
            }
            // These operators give their workloads labels, and no owner.
            "KubeVirt" | "HyperConverged" => self.need(WORKLOADS, "", namespace),
            "MultiClusterEngine" => self.need(WORKLOADS, "", text(object, "/spec/targetNamespace")),
            "ClusterServiceVersion" => {
                let deployments = list(object, "/spec/install/spec/deployments");
                deployments.iter().for_each(|deployment| self.need("Deployment", namespace, text(deployment, "/name")));
            }
            "Pod" => {
                self.is_part_of("CatalogSource", namespace, self.label("olm.catalogSource"));
                // Find the Deployment from the ReplicaSet's name, which adds a hash to it. ReplicaSets are seldom
                // recorded.
                for owner in
                    list(object, "/metadata/ownerReferences").iter().filter(|owner| owner["kind"] == "ReplicaSet")
                {
                    self.is_part_of(
                        "Deployment",
                        namespace,
                        text(owner, "/name").rsplit_once('-').unwrap_or_default().0,
                    );
                }
            }
            _ => {}
        }
    }
}

/// The MACs of a VM, an Agent or a BareMetalHost, in lower case.
pub(crate) fn macs(object: &Value) -> impl Iterator<Item = String> {
    let fields = ["/spec/template/spec/domain/devices/interfaces", "/status/inventory/interfaces"];
    let interfaces = fields.into_iter().flat_map(|field| list(object, field));
    let all = interfaces.map(|interface| text(interface, "/macAddress")).chain([text(object, "/spec/bootMACAddress")]);
    all.filter(|mac| !mac.is_empty()).map(str::to_lowercase)
}
