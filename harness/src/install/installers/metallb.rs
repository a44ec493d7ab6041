//! MetalLB and its addresses.

use std::net::Ipv4Addr;

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use super::{Installer, is_openshift};
use crate::api::Kind;
use crate::api::builtin::Deployment;
use crate::api::platform::{AddressPool, ipv4_range, overlap};
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config, Publishing};
use crate::install::olm::Package;
use crate::install::part::Part;
use crate::install::rollout;
use crate::manifest::render;
use crate::{Context, Need, Outcome};

const OPERATOR: &str = "metallb-operator-controller-manager";

pub(super) struct Metallb;

#[async_trait]
impl Installer for Metallb {
    fn name(&self) -> &'static str {
        "metallb"
    }

    fn is_needed_for(&self, need: Need, config: &Config) -> bool {
        matches!(need, Need::Hosts | Need::Agents | Need::KubevirtPlatform)
            && !config.install.load_balancer_addresses.is_empty()
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        let package = Package::new(&config.install.metallb, "metallb-operator", "metallb-system").for_all_namespaces();
        let has_operator = is_openshift(config.install.from.metallb);
        let pools = objects(config, &package.namespace, has_operator)?;
        Ok(vec![
            if has_operator { Part::Operator(package) } else { Part::Bundle(Bundle::Metallb) },
            Part::Objects("give MetalLB its addresses", pools),
        ])
    }

    async fn is_present(&self, kube: &Kube) -> Result<bool, ApiError> {
        Ok(find(kube).await?.is_some())
    }

    async fn add_to_existing(&self, cx: &Context) -> Outcome {
        match find(cx.kube()).await?.filter(|found| found.takes_addresses(cx.config())) {
            Some(found) => {
                cx.install("give MetalLB more addresses", objects(cx.config(), &found.namespace, found.has_operator)?)
                    .await
            }
            None => Ok(()),
        }
    }
}

/// The IPAddressPools of the configured addresses, preceded by a MetalLB object if an operator manages MetalLB.
fn objects(config: &Config, namespace: &str, has_operator: bool) -> Outcome<Vec<Value>> {
    let values = json!({
        "namespace": namespace, "has_operator": has_operator, "placement": config.site.placement(),
        "api_address": reserved_address(config), "addresses": other_addresses(config),
    });
    render(manifests::METALLB, &values)
}

/// The address that MetalLB keeps for the shared hosted cluster: `apiAddress`, if that is one of MetalLB's.
pub(crate) fn reserved_address(config: &Config) -> Option<Ipv4Addr> {
    let hosted = &config.hosted_cluster;
    let mut ranges = config.install.load_balancer_addresses.iter().filter_map(|text| ipv4_range(text));
    let address = hosted.api_address.filter(|_| hosted.publishing == Publishing::LoadBalancer)?;
    ranges.any(|range| range.contains(&address)).then_some(address)
}

/// The configured addresses without the reserved one, since MetalLB refuses pools that overlap.
fn other_addresses(config: &Config) -> Vec<String> {
    let reserved = reserved_address(config);
    let without_reserved = |text: &String| match ipv4_range(text).zip(reserved) {
        Some((range, reserved)) if range.contains(&reserved) => {
            let (first, last, bits) = (*range.start(), *range.end(), reserved.to_bits());
            let below = (first < reserved).then(|| format!("{first}-{}", Ipv4Addr::from_bits(bits - 1)));
            let above = (reserved < last).then(|| format!("{}-{last}", Ipv4Addr::from_bits(bits + 1)));
            below.into_iter().chain(above).collect()
        }
        _ => vec![text.clone()],
    };
    config.install.load_balancer_addresses.iter().flat_map(without_reserved).collect()
}

/// A MetalLB that runs on the cluster. The CRDs alone prove nothing, since they stay after an uninstall.
struct Found {
    namespace: String,
    has_operator: bool,
    /// The IPAddressPools, or `None` if this user may not list them.
    pools: Option<Vec<AddressPool>>,
}

async fn find(kube: &Kube) -> Result<Option<Found>, ApiError> {
    if !kube.serves(AddressPool::RESOURCE.group).await? {
        return Ok(None);
    }
    let pools = match kube.list::<AddressPool>("", "").await {
        Err(error) if error.code == Some(403) => None,
        listed => Some(listed?),
    };
    // The operator, the Helm chart and the plain manifest each name their Deployment differently.
    let named = rollout::find(kube, &[OPERATOR, "metallb-controller"]).await?;
    let plain = kube.list::<Deployment>("", "app=metallb,component=controller").await?.pop();
    let has_operator = named.as_ref().is_some_and(|(_, name)| name == OPERATOR);
    let namespace = named.map(|(namespace, _)| namespace).or_else(|| {
        let of_pool = pools.iter().flatten().next().map(Kind::namespace);
        plain.as_ref().map(Kind::namespace).or(of_pool).map(str::to_owned)
    });
    Ok(namespace.map(|namespace| Found { namespace, has_operator, pools }))
}

impl Found {
    /// Whether a run may add the configured addresses, and no pool has any of them yet.
    fn takes_addresses(&self, config: &Config) -> bool {
        let ours = &config.install.load_balancer_addresses;
        let is_ours = |theirs: &String| ours.iter().any(|ours| ours == theirs || overlap(ours, theirs));
        let is_new = |pools: &Vec<AddressPool>| !pools.iter().flat_map(|pool| &pool.spec.addresses).any(is_ours);
        config.existing.install && self.pools.as_ref().is_some_and(is_new)
    }
}

/// Whether a run on an existing cluster will make pools of the configured addresses.
pub(crate) async fn gets_addresses(kube: &Kube, config: &Config) -> Result<bool, ApiError> {
    Ok(find(kube).await?.is_none_or(|found| found.takes_addresses(config)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserved_address_is_cut_out_of_its_range() {
        let others = |api: &str| {
            let addresses = "[192.0.2.8/30, 192.0.2.20-192.0.2.20, 'fd00::/120']";
            let config =
                format!("{{install: {{loadBalancerAddresses: {addresses}}}, hostedCluster: {{apiAddress: {api}}}}}");
            other_addresses(&Config::parse(&config).unwrap()).join(" ")
        };
        assert_eq!(others("192.0.2.9"), "192.0.2.8-192.0.2.8 192.0.2.10-192.0.2.11 192.0.2.20-192.0.2.20 fd00::/120");
        assert_eq!(others("192.0.2.20"), "192.0.2.8/30 fd00::/120");
        assert_eq!(others("192.0.2.99"), "192.0.2.8/30 192.0.2.20-192.0.2.20 fd00::/120");
    }
}
