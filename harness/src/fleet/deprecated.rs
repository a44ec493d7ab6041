//! The released names of the functions that create and wait for hosts, pools and hosted clusters.

use super::external::create_external_iso;
use super::own_hosts::{create_early_bound_host, create_live_iso_host, create_uefi_host, create_unmanaged_host};
use super::{ClusterSpec, Host, Hosted, Pool};
use crate::config::{Architecture, HostSize};
use crate::util::renamed::renamed;
use crate::vm::Vm;
use crate::{Context, Outcome};

renamed! {
    external_iso => create_external_iso, (cx: &Context, architecture: Architecture) -> Outcome<String>;
    unmanaged_host => create_unmanaged_host, (cx: &Context) -> Outcome<Vm>;
    early_bound_host => create_early_bound_host, (cx: &Context, cluster: &Hosted, size: &HostSize) -> Outcome<Vm>;
    uefi_host => create_uefi_host, (cx: &Context) -> Outcome<Host>;
    live_iso_host => create_live_iso_host, (cx: &Context, label: &str, iso: &str) -> Outcome<Vm>;
}

impl Context {
    renamed! {
        hosted_cluster => Context::wait_for_hosted_cluster, (self: &Self) -> Outcome<Hosted>;
        hosts => Context::wait_for_hosts, (self: &Self) -> Outcome<Vec<Host>>;
        free_hosts => Context::wait_for_free_hosts, (self: &Self) -> Outcome<Vec<Host>>;
        joined_hosts => Context::wait_for_joined_hosts, (self: &Self) -> Outcome<(Hosted, Vec<Host>)>;
    }
}

impl Host {
    renamed! {
        is_installed => Host::wait_until_installed, (self: &Self, cx: &Context) -> Outcome;
        is_discovered => Host::wait_until_discovered, (self: &Self, cx: &Context) -> Outcome<String>;
        survives_power_cycle => Host::power_cycle_and_wait, (self: &Self, cx: &Context, hosted: &Hosted) -> Outcome;
    }
}

impl ClusterSpec {
    renamed! {
        available => ClusterSpec::wait_until_available, (self: Self, cx: &Context) -> Outcome<Hosted>;
    }
}

impl Pool {
    renamed! {
        release => Pool::release_and_wait, (self: Self, cx: &Context) -> Outcome;
    }
}
