//! Checks that `network.staticPool` has an address for each host that the selected scenarios make.

use super::{Demand, Finding};
use crate::config::{Config, IpPool};

const SUBJECT: &str = "static pool";

/// Checks the size of the pool. A host keeps its address until the teardown, so the hosts of all scenarios add up.
pub(crate) fn examine(config: &Config, demand: &Demand) -> Option<Finding> {
    let (size, needed) = (config.network.pools().iter().map(IpPool::size).min()?, demand.hosts);
    if size >= needed {
        return Some(Finding::ok(SUBJECT, format!("the run takes {needed} of its {size} addresses")));
    }
    let message = format!(
        "`network.staticPool` needs {needed} addresses and has {size}: \
         each of `hosts` takes one in each of `hostSets`, and so does each selected scenario that makes a host of its own"
    );
    Some(demand.shortage(SUBJECT, message, "raise `last`, or select fewer scenarios"))
}
