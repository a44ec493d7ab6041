//! Checks that `network.staticPool` has an address for each host that the selected scenarios make.

use super::{Demand, Finding};
use crate::config::Config;

const SUBJECT: &str = "static pool";

/// Checks the size of the pool. A host keeps its address until the teardown, so the hosts of all scenarios add up.
pub(crate) fn examine(config: &Config, demand: &Demand) -> Option<Finding> {
    let (pool, needed) = (config.network.static_pool.as_ref()?, demand.hosts);
    let size = (u64::from(pool.last.to_bits()) + 1).saturating_sub(pool.first.to_bits().into());
    if size >= needed {
        return Some(Finding::ok(SUBJECT, format!("the run takes {needed} of its {size} addresses")));
    }
    let message = format!(
        "`network.staticPool` needs {needed} addresses and has {size}: \
         each of `hosts` takes one, and so does each selected scenario that makes a host of its own"
    );
    Some(demand.shortage(SUBJECT, message, "raise `last`, or select fewer scenarios"))
}
