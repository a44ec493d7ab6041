//! Models of Cluster API's Machine controller and of the agent provider. Each hosted cluster has its own of both.

pub(super) mod machine;
pub(super) mod provider;

/// The Secret, in a control plane's namespace, with the hosted cluster's kubeconfig.
pub(super) const KUBECONFIG_SECRET: &str = "admin-kubeconfig";
/// On a Machine and its AgentMachine: the name of their Cluster.
pub(super) const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// On a Machine, with a label's key after it: a label for its Node.
pub(super) const NODE_LABEL_PREFIX: &str = "managed.hypershift.openshift.io.";
const HOOK_PREFIX: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/";
