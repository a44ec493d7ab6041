//! Checks the names that hosts resolve.
//!
//! A host must resolve assisted-service, its image service and the ignition server. It joins without its own cluster's
//! names, since assisted-service waives those where the kubelet reaches the API server by its address.

use std::net::IpAddr;

use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use super::{Demand, Finding};
use crate::api::builtin::{ConfigMap, Pod, pod_phase};
use crate::api::platform::{IngressController, NetworkAttachment};
use crate::assert::{exists, not_yet};
use crate::config::{Config, IpPool, Publishing};
use crate::names::Names;
use crate::timeline::View;
use crate::{Budget, Context, Failure, Outcome};

const FROM_HOSTS: &str = "DNS from the hosts' network";

/// A name to look up.
struct Record {
    name: String,
    /// The address that config gives the name. Only the hosted cluster's names have one, and a host joins without them.
    address: Option<IpAddr>,
}

/// The hosts of the management cluster's Routes or Ingresses, and then the hosted cluster's names.
fn records(config: &Config, names: &Names, apps_domain: Option<&str>) -> Vec<Record> {
    let (hosted, namespace) = (&config.hosted_cluster, crate::install::assisted_namespace(config));
    let mut routes = vec![format!("assisted-service-{namespace}"), format!("assisted-image-service-{namespace}")];
    if hosted.publishing == Publishing::LoadBalancer {
        routes.push(format!("ignition-server-{}", names.control_plane));
    }
    let routes = routes.into_iter().filter_map(|route| Some(format!("{route}.{}", apps_domain?)));
    let ingresses = config.install.assisted.ingress_hosts().into_iter().map(str::to_owned);
    let own = [
        ("api", hosted.api_ip()),
        ("api-int", hosted.api_ip()),
        ("console-openshift-console.apps", hosted.ingress_ip()),
    ];
    let own = own.into_iter().filter_map(|(name, address)| {
        let name = format!("{name}.{}.{}", hosted.name.as_ref()?, hosted.base_domain);
        Some(Record { name, address: Some(address?) })
    });
    routes.chain(ingresses).map(|name| Record { name, address: None }).chain(own).collect()
}

pub(super) async fn examine(cx: &Context, demand: &Demand) -> Vec<Finding> {
    let attachment = cx.config().network.attachment.as_deref();
    // A provider that builds the hosts' network also makes its records.
    if attachment.is_none() && !cx.run.record.is_foreign() {
        return Vec::new();
    }
    if let Some((namespace, name)) = attachment.and_then(|attachment| attachment.split_once('/'))
        && let Ok(None) = cx.kube().get::<NetworkAttachment>(namespace, name).await
    {
        let message = format!("there is no NetworkAttachmentDefinition {namespace}/{name}");
        let remedy = "create it, or set `network.bridge` in place of `network.attachment`";
        let finding = demand.shortage("hosts' network", message, remedy);
        // The bundle `extra` may still create the NetworkAttachmentDefinition.
        let may_come = cx.config().install.manifests.contains_key(&crate::config::Bundle::Extra);
        return vec![if may_come { finding.at_most_a_warning() } else { finding }];
    }
    let router = cx.kube().get::<IngressController>("openshift-ingress-operator", "default").await.ok().flatten();
    let apps_domain = router.as_ref().and_then(|router| router.json["status"]["domain"].as_str());
    let records = records(cx.config(), cx.names(), apps_domain);
    if records.is_empty() {
        return vec![Finding::ok("DNS", "not checked, since the names that hosts resolve are not known")];
    }
    let mut answers = Vec::new();
    for record in &records {
        let found = tokio::net::lookup_host((record.name.as_str(), 0)).await.into_iter().flatten();
        answers.extend(found.map(|found| (record.name.clone(), found.ip().to_string())));
    }
    // This machine may have another resolver than the hosts.
    let mut findings = vec![judge("DNS from here", &records, &answers, demand).at_most_a_warning()];
    if let Some(attachment) = attachment {
        let from_pod = ask_from_pod(cx, attachment, &records, demand).await;
        findings.push(from_pod.unwrap_or_else(|failure| {
            Finding::warning(FROM_HOSTS, format!("not checked: {failure}"), "check `network.attachment`")
        }));
    }
    findings
}

/// Checks that every record resolves as expected. `answers` pairs each name with an address that it resolved to.
fn judge(subject: &str, records: &[Record], answers: &[(String, String)], demand: &Demand) -> Finding {
    let is_right = |record: &&Record| {
        let mut found = answers.iter().filter(|(name, _)| *name == record.name);
        found.any(|(_, found)| record.address.is_none_or(|address| *found == address.to_string()))
    };
    let wrong: Vec<_> = records.iter().filter(|record| !is_right(record)).collect();
    let describe = |record: &&Record| match record.address {
        Some(address) => format!("{} is not {address}", record.name),
        None => format!("{} does not resolve", record.name),
    };
    let message = wrong.iter().map(describe).collect::<Vec<_>>().join("; ");
    match wrong.iter().any(|record| record.address.is_none()) {
        true => demand.shortage(subject, message, "set `network.resolver` to a server that knows these names"),
        false if wrong.is_empty() => Finding::ok(subject, "each name resolves"),
        false => Finding::warning(
            subject,
            format!("{message}; hosts need these only where the load balancer has a host name and no address"),
            "add records for api, api-int and *.apps, or correct `hostedCluster`",
        ),
    }
}

async fn ask_from_pod(cx: &Context, attachment: &str, records: &[Record], demand: &Demand) -> Outcome<Finding> {
    let (namespace, name) = (attachment.split('/').next().unwrap_or_default(), format!("{}-dns", cx.names().id));
    let mut pool = resolvers_pool(cx.config());
    // Runs claim the lowest addresses, so the pod borrows the last one unless a host has that.
    if let Some(claim) = pool.map(|pool| crate::fleet::claim_name(pool.last))
        && cx.kube().get::<ConfigMap>(&cx.config().probe.namespace, &claim).await?.is_some()
    {
        pool = None;
    }
    cx.watch::<Pod>(namespace).await?;
    let values = pod_values(cx.config(), (namespace, &name), pool, records);
    cx.create("create a pod on the hosts' network", manifests::DNS_CHECK, values).await?;
    let has_ended = |view: &View| match pod_phase(exists(view.get::<Pod>(namespace, &name), &name)?) {
        phase @ ("Succeeded" | "Failed") => Ok(phase == "Succeeded"),
        phase => Err(not_yet("its end", phase)),
    };
    let log = async {
        let has_asked = cx.until("the pod has resolved the hosts' names", Budget::Api, has_ended).await?;
        let log = cx.kube().log(namespace, &name, "check", 200).await?;
        if has_asked { Ok(log) } else { Err(Failure::error(format!("the pod failed: {}", log.trim()))) }
    };
    let log = log.await;
    cx.kube().delete::<Pod>(namespace, &name).await?;
    let answers = answers_in(&log?);
    Ok(match pool {
        Some(_) => judge(FROM_HOSTS, records, &answers, demand),
        // With no address on the attachment, the pod may have asked through the pod network.
        None => judge("DNS from a pod", records, &answers, demand).at_most_a_warning(),
    })
}

/// The static pool from which the hosts reach their resolver.
fn resolvers_pool(config: &Config) -> Option<IpPool> {
    let resolver = config.network.resolver_ip()?;
    config.network.pools().into_iter().find(|pool| pool.first.is_ipv4() == resolver.is_ipv4())
}

fn pod_values(config: &Config, (namespace, name): (&str, &str), pool: Option<IpPool>, records: &[Record]) -> Value {
    let resolver = config.network.resolver_ip();
    let is_beyond =
        |pool: &IpPool| pool.subnet().zip(resolver).is_some_and(|(subnet, resolver)| !subnet.contains(&resolver));
    json!({
        "namespace": namespace,
        "name": name,
        "network": config.network.attachment,
        "image": config.probe.image,
        "placement": config.site.placement(),
        "resolver": resolver.map(|address| address.to_string()).unwrap_or_default(),
        "address": pool.map(|pool| format!("{}/{}", pool.last, pool.prefix_length)).unwrap_or_default(),
        "gateway": pool.filter(is_beyond).map(|pool| pool.gateway.to_string()).unwrap_or_default(),
        "names": records.iter().map(|record| &record.name).collect::<Vec<_>>(),
    })
}

/// The pod prints `Asked: NAME`, and then BusyBox's `nslookup` prints `Name:` and `Address:` for each answer. That
/// name is another one where the record is an alias.
fn answers_in(log: &str) -> Vec<(String, String)> {
    let answers_of = |part: &str| -> Vec<_> {
        let words: Vec<_> = part.split_whitespace().collect();
        let found = words.windows(4).filter(|answer| answer[0] == "Name:" && answer[2] == "Address:");
        found.map(|answer| (words[0].to_owned(), answer[3].to_owned())).collect()
    };
    log.split("Asked:").skip(1).flat_map(answers_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Need;
    use crate::types::Level;

    const CONFIG: &str = "
hostedCluster: {name: c, baseDomain: d.test, apiAddress: 192.0.2.1}
network:
  attachment: default/machines
  staticPool: {first: 192.0.2.200, last: 192.0.2.210, prefixLength: 24, gateway: 192.0.2.254}
";
    const ROUTES: [&str; 3] = [
        "assisted-service-multicluster-engine.apps.test",
        "assisted-image-service-multicluster-engine.apps.test",
        "ignition-server-bp-1-clusters-c.apps.test",
    ];

    fn finding(answered: &[(&str, &str)]) -> Finding {
        let config = Config::parse(&format!("{CONFIG}  resolver: 192.0.2.53")).unwrap();
        let answer = |(name, address): &(&str, &str)| {
            format!(
                "Asked: {name}\nServer:\t192.0.2.53\nAddress:\t192.0.2.53:53\n\nName:\talias.test\nAddress: {address}\n"
            )
        };
        let log = answered.iter().map(answer).collect::<String>() + "Asked: other.test\n** NXDOMAIN";
        let records = records(&config, &Names::new("bp-1", Some("c")), Some("apps.test"));
        judge("DNS", &records, &answers_in(&log), &Demand::of_needs(&[Need::Hosts], ""))
    }

    #[test]
    fn only_the_management_clusters_routes_stop_a_run() {
        let (routes, own) = (ROUTES.map(|name| (name, "192.0.2.11")), ["api.c.d.test", "api-int.c.d.test"]);
        assert!(finding(&[&routes[..], &own.map(|name| (name, "192.0.2.1"))].concat()).is_ok());

        let without_own = finding(&[&routes[..], &own.map(|name| (name, "192.0.2.10"))].concat());
        assert_eq!(without_own.level, Level::Warning);
        assert!(without_own.message.starts_with("api.c.d.test is not 192.0.2.1; api-int.c.d.test is not 192.0.2.1;"));

        let without_ignition = finding(&[&routes[..2], &own.map(|name| (name, "192.0.2.1"))].concat());
        assert_eq!(without_ignition.level, Level::Error);
        assert_eq!(without_ignition.message, format!("{} does not resolve", ROUTES[2]));
    }

    #[test]
    fn the_pod_asks_from_an_address_of_the_hosts_pool() {
        let environment = |resolver: &str| {
            let config = Config::parse(&format!("{CONFIG}  resolver: {resolver}")).unwrap();
            let values = pod_values(&config, ("default", "check"), resolvers_pool(&config), &[]);
            let pod = crate::manifest::render(manifests::DNS_CHECK, &values).unwrap().remove(0);
            let container = &pod["spec"]["containers"][0];
            assert_eq!(container["securityContext"]["capabilities"]["add"], json!(["NET_ADMIN"]));
            json!(Vec::from_iter(container["env"].as_array().unwrap().iter().map(|variable| &variable["value"])))
        };
        assert_eq!(environment("192.0.2.53"), json!(["192.0.2.53", "192.0.2.210/24", ""]));
        assert_eq!(environment("198.51.100.1"), json!(["198.51.100.1", "192.0.2.210/24", "192.0.2.254"]));
    }
}
