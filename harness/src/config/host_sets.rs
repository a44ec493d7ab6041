//! The copies of the configured hosts that `hostSets` allows.

use super::names::HOSTS_INFRA_ENV;
use super::{Config, Host, Name};

const MOST_SETS: usize = 8;

/// One set of a run's shared hosts, by its index. The first set is the configured hosts, and the others are copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HostSet(pub(crate) usize);

impl HostSet {
    /// The set's number, which is 1 for the configured hosts.
    pub(crate) fn number(self) -> usize {
        self.0 + 1
    }

    /// The name that an object of the configured hosts has in this set, such as `worker-0-2`.
    pub(crate) fn name_of(self, name: &str) -> String {
        if self == Self::default() { name.to_owned() } else { format!("{name}-{}", self.number()) }
    }
}

impl Config {
    /// The number of host sets that may exist at once.
    pub(crate) fn allowed_host_sets(&self) -> usize {
        self.host_sets.map_or(1, usize::from)
    }

    /// The hosts of a set. A copy has the role and the zone of its original, and no configured MAC.
    pub(crate) fn hosts_of(&self, set: HostSet) -> Vec<Host> {
        let copy = |host: &Host| Host {
            name: Name::known(&set.name_of(&host.name)),
            mac: host.mac.filter(|_| set == HostSet::default()),
            ..host.clone()
        };
        self.hosts.0.iter().map(copy).collect()
    }

    /// The name of the object that `name` is a copy of, such as `worker-0-bmc` for `worker-0-2-bmc`. Any other name is
    /// returned as it is.
    pub(super) fn name_of_original(&self, name: &str) -> String {
        let originals = self.hosts.0.iter().map(|host| &*host.name).chain([HOSTS_INFRA_ENV]);
        let in_set = |original, set| {
            let rest = name.strip_prefix(&HostSet(set).name_of(original))?;
            (rest.is_empty() || rest.starts_with('-')).then_some((original, rest))
        };
        let fitting =
            originals.flat_map(|original| (0..self.allowed_host_sets()).filter_map(move |set| in_set(original, set)));
        let closest = fitting.min_by_key(|(_, rest)| rest.len());
        closest.map_or_else(|| name.to_owned(), |(original, rest)| format!("{original}{rest}"))
    }

    /// Checks that each copy of a host can have a name of its own.
    pub(super) fn check_host_sets(&self) -> Result<(), String> {
        let sets = self.allowed_host_sets();
        if sets > MOST_SETS {
            return Err(format!("`hostSets` is {sets}: give a number from 1 to {MOST_SETS}"));
        }
        for set in (1..sets).map(HostSet) {
            for host in &self.hosts.0 {
                let copy = Name::try_from(set.name_of(&host.name)).map_err(|_| {
                    format!("`hostSets` makes the name of a copy of {} too long: shorten it", host.name)
                })?;
                if self.hosts.0.iter().any(|other| other.name == copy) {
                    return Err(format!("`hostSets` names a copy of {} like the host {copy}: rename one", host.name));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_hosts(sets: usize, names: &[&str]) -> Result<Config, String> {
        let hosts: Vec<_> = names.iter().map(|name| format!("{{name: {name}, role: a, zone: a}}")).collect();
        Config::parse(&format!("{{hostSets: {sets}, hosts: [{}]}}", hosts.join(", "))).map_err(|error| error.0)
    }

    #[test]
    fn a_copy_keeps_its_role_and_gets_a_name_and_a_mac_of_its_own() {
        let config = Config::parse("hosts: [{name: db, role: database, zone: a, mac: '52:54:00:00:00:01'}]").unwrap();
        let [first, third] = [0, 2].map(|index| config.hosts_of(HostSet(index)).remove(0));
        assert_eq!((&*first.name, first.mac.is_some()), ("db", true));
        assert_eq!((&*third.name, &*third.role, third.mac), ("db-3", "database", None));
    }

    #[test]
    fn each_object_of_a_copy_has_an_original() {
        let config = with_hosts(3, &["db", "db-2-1"]).unwrap();
        let names = ["db-3", "db-2-bmc", "managed-2-pull-secret", "db-2-1", "db-2-1-3", "db-bmc", "db-4", "web-2"];
        let originals = ["db", "db-bmc", "managed-pull-secret", "db-2-1", "db-2-1", "db-bmc", "db-4", "web-2"];
        assert_eq!(names.map(|name| config.name_of_original(name)), originals);
    }

    #[test]
    fn a_copy_whose_name_is_taken_or_too_long_is_refused() {
        assert!(with_hosts(2, &["node", "node-3"]).is_ok());
        assert!(with_hosts(3, &["node", "node-3"]).unwrap_err().contains("a copy of node like the host node-3"));
        let longest = "n".repeat(40);
        assert!(with_hosts(1, &[&longest]).is_ok());
        assert!(with_hosts(2, &[&longest]).unwrap_err().contains("too long"));
        assert!(with_hosts(9, &["node"]).unwrap_err().contains("from 1 to 8"));
        assert!(with_hosts(0, &["node"]).unwrap_err().ends_with("write a whole number from 1 up"));
    }
}
