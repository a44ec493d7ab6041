//! Checks that each hosted API server that is published through a LoadBalancer will get an address.

use super::{Demand, Finding};
use crate::api::builtin::{Node, Service, load_balancer_address, node_provider_id};
use crate::api::platform::AddressPool;
use crate::client::{ApiError, Kube};
use crate::cluster::load_balancer::{REMEDY, SUBJECT, configured, count_free, judge};
use crate::install::metallb;
use crate::types::Cause;
use crate::{Context, Need};

/// The provider ids of clouds that have load balancers of their own.
const CLOUDS: [&str; 6] = ["aws:", "azure:", "gce:", "ibm", "kubevirt:", "openstack:"];

pub(super) async fn examine(cx: &Context, demand: &Demand) -> Result<Option<Finding>, ApiError> {
    if demand.load_balancer_addresses() == 0 {
        return Ok(None);
    }
    if let Some(finding) = configured(cx.config(), demand)
        && (!cx.run.record.is_foreign() || metallb::gets_addresses(cx.kube(), cx.config()).await?)
    {
        return Ok(Some(finding));
    }
    match what_is_there(cx.kube(), demand).await {
        Err(error) if error.code == Some(403) => {
            Ok(Some(Finding::ok(SUBJECT, "not checked, since this user may not list Services and address pools")))
        }
        finding => finding.map(Some),
    }
}

async fn what_is_there(kube: &Kube, demand: &Demand) -> Result<Finding, ApiError> {
    let pools = match kube.list::<AddressPool>("", "").await {
        Err(error) if error.is_not_found() => Vec::new(),
        listed => listed?,
    };
    let (services, nodes) = tokio::try_join!(kube.list::<Service>("", ""), kube.list::<Node>("", ""))?;
    if !pools.is_empty() {
        let open = pools.iter().filter(|pool| pool.json["spec"]["autoAssign"] != false);
        let addresses: Vec<_> = open.flat_map(|pool| pool.spec.addresses.clone()).collect();
        let taken: Vec<_> =
            services.iter().filter_map(|service| load_balancer_address(service)?.parse().ok()).collect();
        let remedy = "add addresses to an IPAddressPool that has `autoAssign`, or set `install.loadBalancerAddresses` to others and give `--install`";
        return Ok(judge(count_free(&addresses, &taken), demand, remedy));
    }
    let is_served = |service: &Service| {
        let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
        ingress.is_some_and(|ingress| !ingress.is_empty())
    };
    let is_in_cloud = |node: &Node| CLOUDS.iter().any(|cloud| node_provider_id(node).starts_with(cloud));
    if services.iter().any(is_served) || nodes.iter().any(is_in_cloud) {
        return Ok(Finding::ok(SUBJECT, "the cluster has one other than MetalLB, whose addresses are not counted"));
    }
    let message = "there is no sign of one: MetalLB has no pool, no Service has an address, and no node is in a cloud";
    let finding = demand.shortage(SUBJECT, message, REMEDY).because(Cause::NoLoadBalancerAddress);
    // An extended scenario may skip itself before it asks for an address.
    Ok(if demand.core_has(Need::Hosts) { finding } else { finding.at_most_a_warning() })
}
