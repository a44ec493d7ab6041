//! The kinds that the rules know.

use super::Document;
use super::variable::is_variable_text;

/// Each kind with its API group, since other projects use the same kind names for other things.
const KINDS: &[(&str, &str)] = &[
    ("AgentServiceConfig", "agent-install.openshift.io"),
    ("BareMetalHost", "metal3.io"),
    ("DataVolume", "cdi.kubevirt.io"),
    ("HostedCluster", "hypershift.openshift.io"),
    ("HyperConverged", "hco.kubevirt.io"),
    ("InfraEnv", "agent-install.openshift.io"),
    ("MultiClusterEngine", "multicluster.openshift.io"),
    ("NMStateConfig", "agent-install.openshift.io"),
    ("NodePool", "hypershift.openshift.io"),
    ("Provisioning", "metal3.io"),
    ("Subscription", "operators.coreos.com"),
    ("VirtualMachine", "kubevirt.io"),
];

/// Whether some rule may have something to say about an object.
pub(super) fn has_rules(document: &Document) -> bool {
    let api = document.text("/apiVersion");
    let group = api.split('/').next().unwrap_or_default();
    match KINDS.iter().find(|(kind, _)| *kind == document.kind()) {
        Some((_, own)) => group == *own || api.is_empty() || is_variable_text(group),
        // A wrong group is the usual mistake in a VirtualMachineBMC. kcli's parameters have no kind.
        None => ["VirtualMachineBMC", ""].contains(&document.kind()) || group == "agent-install.openshift.io",
    }
}
