//! The conformance scenarios of bootproof, one file each. `docs/scenarios.md` gives the evidence for each claim.

mod agent_approval;
mod bmc_power_cycle;
mod boot_once;
mod control_plane_upgrade;
mod disk_boot;
mod early_binding;
mod external_hosts;
mod host_power;
mod host_replacement;
mod hosted_workload;
mod iso_boot;
mod kubevirt_nodepool;
mod nodepool_any;
mod nodepool_labels;
mod nodepool_scale;
mod nodepool_upgrade;
mod operator_upgrade;
mod static_ip;
mod teardown;
mod uefi_boot;
mod virt_health;
mod virtual_media;

use bootproof_harness::Scenario;

/// Every scenario, in the order that reports list them and that they take turns with the hosts.
pub const SCENARIOS: &[Scenario] = &[
    iso_boot::SCENARIO,
    bmc_power_cycle::SCENARIO,
    agent_approval::SCENARIO,
    nodepool_labels::SCENARIO,
    disk_boot::SCENARIO,
    virtual_media::SCENARIO,
    boot_once::SCENARIO,
    host_power::SCENARIO,
    virt_health::SCENARIO,
    kubevirt_nodepool::SCENARIO,
    uefi_boot::SCENARIO,
    early_binding::SCENARIO,
    external_hosts::SCENARIO,
    host_replacement::SCENARIO,
    nodepool_scale::SCENARIO,
    nodepool_any::SCENARIO,
    static_ip::SCENARIO,
    hosted_workload::SCENARIO,
    control_plane_upgrade::SCENARIO,
    nodepool_upgrade::SCENARIO,
    operator_upgrade::SCENARIO,
    teardown::SCENARIO,
];
