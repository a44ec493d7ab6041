//! The conformance scenarios of bootproof, one file each. `docs/scenarios.md` gives the evidence for each claim.

mod agent_approval;
mod bmc_power_cycle;
mod disk_boot;
mod iso_boot;
mod nodepool_labels;
mod teardown;

use bootproof_harness::Scenario;

/// Every scenario, in the order that reports list them.
pub const SCENARIOS: &[Scenario] = &[
    iso_boot::SCENARIO,
    bmc_power_cycle::SCENARIO,
    agent_approval::SCENARIO,
    nodepool_labels::SCENARIO,
    disk_boot::SCENARIO,
    teardown::SCENARIO,
];
