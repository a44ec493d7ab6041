//! The names and labels of what a run makes. Each holds the run's id, so that runs can share a cluster.

use crate::api::hypershift::control_plane_namespace;
use crate::config::Mac;

/// On everything that a run applies: the run's id.
pub const RUN_LABEL: &str = "bootproof.io/run";
/// On the namespace of a scenario file and on each object that it has created: the scenario's name.
pub(crate) const SCENARIO_FILE_LABEL: &str = "bootproof.io/scenario-file";
/// On an Agent, and in a pool's selector: the scenario that may use it.
pub const SCENARIO_LABEL: &str = "bootproof.io/scenario";
/// On an Agent: the name of its host.
pub const HOST_LABEL: &str = "bootproof.io/host";
/// On an Agent and its Node: the host's role.
pub const ROLE_LABEL: &str = "worker-role";
/// On an Agent and its Node: the host's zone.
pub const ZONE_LABEL: &str = "worker-zone";
/// The run's id in what `render` prints.
pub const EXAMPLE_ID: &str = "bp-000000";
/// The host that has no BareMetalHost.
pub const UNMANAGED_HOST: &str = "unmanaged";
/// The InfraEnv of the configured hosts.
pub(crate) const HOSTS_INFRA_ENV: &str = "managed";
/// The hosts that scenarios make for themselves.
pub const OWN_HOSTS: &[&str] = &[UNMANAGED_HOST, "uefi", "early"];
/// The namespace and name of the ConfigMap in which a cluster declares the components that are not real.
pub const SOURCES_CONFIG_MAP: (&str, &str) = ("kube-public", "bootproof-components");
/// On that ConfigMap: for each attached component, its programs and stand-ins, as JSON.
pub const PROGRAMS_ANNOTATION: &str = "bootproof.io/programs";

/// On what bootproof installed on a cluster that is not its own: the id of the run that did.
pub const INSTALLED_BY_LABEL: &str = "bootproof.io/installed-by";
/// The names of [`crate::Component::UNDER_TEST`].
pub const COMPONENTS: &[&str] =
    &["olm", "kubevirt", "cdi", "kubevirtbmc", "metal3", "assisted", "capi-agent", "hypershift"];

/// The names of one run.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Names {
    /// The run's id, such as `bp-3fa9c1`.
    pub id: String,
    /// The namespace of the hosts, their BMCs, InfraEnvs and Agents. It outlives the hosted cluster.
    pub hosts: String,
    /// The namespace of the HostedCluster and its NodePools.
    pub clusters: String,
    /// The name of the HostedCluster and of its ManagedCluster.
    pub hosted_cluster: String,
    /// The namespace that HyperShift makes for the control plane.
    pub control_plane: String,
}

impl Names {
    /// A new run's id.
    pub fn new_id() -> String {
        format!("bp-{:06x}", fastrand::u32(..1 << 24))
    }

    /// Whether `text` has the form of a run's id.
    pub(crate) fn is_id(text: &str) -> bool {
        let is_digit = |digit: u8| matches!(digit, b'0'..=b'9' | b'a'..=b'f');
        text.strip_prefix("bp-").is_some_and(|digits| digits.len() == 6 && digits.bytes().all(is_digit))
    }

    /// Whether a name starts with a run's id and a dash, as the names of a run's namespaces do.
    pub(crate) fn starts_with_id(name: &str) -> bool {
        name.match_indices('-').any(|(end, _)| Self::is_id(&name[..end]))
    }

    /// The names of the run with this id. The hosted cluster is named after the id unless `hosted_cluster` is given.
    pub fn new(id: &str, hosted_cluster: Option<&str>) -> Self {
        let (clusters, hosted_cluster) = (format!("{id}-clusters"), hosted_cluster.unwrap_or(id));
        Self {
            id: id.to_owned(),
            hosts: format!("{id}-hosts"),
            control_plane: control_plane_namespace(&clusters, hosted_cluster),
            clusters,
            hosted_cluster: hosted_cluster.to_owned(),
        }
    }

    /// Whether a name or namespace is of this run.
    pub fn owns(&self, name: &str) -> bool {
        name.contains(&self.id)
    }

    /// A locally administered MAC, made of the run's id and `index`.
    pub fn mac(&self, index: u16) -> Mac {
        let [_, a, b, c] = u32::from_str_radix(self.id.trim_start_matches("bp-"), 16).unwrap_or_default().to_be_bytes();
        let [high, low] = index.to_be_bytes();
        Mac([0x02, a, b, c, high, low])
    }
}

#[cfg(test)]
mod tests {
    use super::COMPONENTS;
    use crate::Component;

    #[test]
    fn the_components_keep_the_names_that_configs_and_reports_hold() {
        assert_eq!(Component::UNDER_TEST.map(Component::as_str), COMPONENTS);
        assert_eq!(Vec::from_iter(COMPONENTS.iter().copied().filter_map(Component::under_test)), Component::UNDER_TEST);
        assert_eq!(Component::under_test("storage"), None);
    }
}
