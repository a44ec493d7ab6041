//! Whether a cluster's nodes have room for a run.

use super::{Demand, Resources};
use crate::types::Finding;

/// What a cluster's nodes have free.
pub(crate) struct Room {
    /// The free resources of all the nodes that take workloads, added up.
    pub(crate) total: Resources,
    /// The free resources of each node that may run the hosts.
    pub(crate) for_hosts: Vec<Resources>,
}

impl Room {
    pub(crate) fn judge(&self, demand: &Demand, remedy: &str) -> Finding {
        let (wanted, remedy) = (demand.total(), format!("{remedy}, or run fewer scenarios or `hosts`"));
        let sums = format!("the run needs about {wanted} ({demand}), and there is room for {}", self.total);
        // A host cannot be split between nodes.
        let fit: u64 = self.for_hosts.iter().map(|node| node.count_of(demand.host)).sum();
        let place = match self.for_hosts.len() {
            1 => "the one node that must run them all has".to_owned(),
            count => format!("the {count} nodes that may run them have"),
        };
        match self.total.holds(wanted) {
            false => demand.shortage("capacity", sums, remedy),
            true if fit < demand.hosts => {
                let message =
                    format!("each of the {} hosts needs {}, and {place} room for {fit}", demand.hosts, demand.host);
                demand.shortage("capacity", message, remedy)
            }
            true => Finding::ok("capacity", sums),
        }
    }
}
