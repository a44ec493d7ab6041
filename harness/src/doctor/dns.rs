//! Checks that the hosted cluster's names lead where config says. The hosts must resolve them to pass validation.

use std::net::{IpAddr, Ipv4Addr};

use bootproof_fixtures::manifests;
use serde_json::json;

use super::Finding;
use crate::api::builtin::{Pod, pod_phase};
use crate::assert::{exists, not_yet};
use crate::config::Config;
use crate::timeline::View;
use crate::{Budget, Context, Outcome};

const REMEDY: &str = "add records for api, api-int and *.apps, or correct `hostedCluster` and `network.resolver`";

/// The names that assisted-service has a host resolve, where config gives their addresses.
fn records(config: &Config) -> Vec<(String, Ipv4Addr)> {
    let hosted = &config.hosted_cluster;
    let names = [
        ("api", hosted.api_address),
        ("api-int", hosted.api_address),
        ("console-openshift-console.apps", hosted.ingress_address),
    ];
    names
        .into_iter()
        .filter_map(|(name, address)| {
            Some((format!("{name}.{}.{}", hosted.name.as_ref()?, hosted.base_domain), address?))
        })
        .collect()
}

pub(super) async fn examine(cx: &Context) -> Vec<Finding> {
    // With a bridge and no attachment, the records are the provider's own.
    let (records, Some(attachment)) = (records(cx.config()), &cx.config().network.attachment) else {
        return Vec::new();
    };
    if records.is_empty() {
        return vec![Finding::warning(
            "DNS",
            "not checked",
            "set `hostedCluster.name`, `apiAddress` and `ingressAddress`",
        )];
    }
    let mut wrong = Vec::new();
    for (name, address) in &records {
        if !tokio::net::lookup_host((name.as_str(), 0))
            .await
            .is_ok_and(|mut found| found.any(|found| found.ip() == IpAddr::V4(*address)))
        {
            wrong.push(format!("{name} is not {address}"));
        }
    }
    let from_runner = if wrong.is_empty() {
        Finding::ok("DNS from here", "right")
    } else {
        Finding::warning("DNS from here", wrong.join("; "), REMEDY)
    };
    let from_pod = match ask_from_pod(cx, attachment, &records).await.map(|log| unanswered(&log, &records)) {
        Ok(wrong) if wrong.is_empty() => Finding::ok("DNS from the hosts' network", "right"),
        Ok(wrong) => Finding::error("DNS from the hosts' network", wrong.join("; "), REMEDY),
        Err(failure) => Finding::warning(
            "DNS from the hosts' network",
            format!("not checked: {failure}"),
            "check `network.attachment`",
        ),
    };
    vec![from_runner, from_pod]
}

async fn ask_from_pod(cx: &Context, attachment: &str, records: &[(String, Ipv4Addr)]) -> Outcome<String> {
    let (namespace, name) = (attachment.split('/').next().unwrap_or_default(), format!("{}-dns", cx.names().id));
    let values = json!({
        "namespace": namespace,
        "name": name,
        "network": attachment,
        "image": cx.config().probe.image,
        "resolver": cx.config().network.resolver.map(|address| address.to_string()).unwrap_or_default(),
        "names": records.iter().map(|(name, _)| name).collect::<Vec<_>>(),
    });
    cx.watch::<Pod>(namespace).await?;
    cx.create("create a pod on the hosts' network", manifests::DNS_CHECK, values).await?;
    let has_ended = |view: &View| match pod_phase(exists(view.get::<Pod>(namespace, &name), &name)?) {
        "Succeeded" | "Failed" => Ok(()),
        phase => Err(not_yet("its end", phase)),
    };
    let log = async {
        cx.until("the pod has resolved the hosted cluster's names", Budget::Api, has_ended).await?;
        Ok(cx.kube().log(namespace, &name, "check", 200).await?)
    };
    let log = log.await;
    cx.kube().delete::<Pod>(namespace, &name).await?;
    log
}

/// The records that BusyBox's `nslookup` did not confirm: it prints `Name:` and then `Address:`.
fn unanswered(log: &str, records: &[(String, Ipv4Addr)]) -> Vec<String> {
    let words: Vec<_> = log.split_whitespace().collect();
    let is_confirmed =
        |name: &str, address: &str| words.windows(4).any(|answer| answer == ["Name:", name, "Address:", address]);
    records
        .iter()
        .filter(|(name, address)| !is_confirmed(name, &address.to_string()))
        .map(|(name, address)| format!("{name} is not {address}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_wrong_answer_is_named() {
        let config = Config::parse(
            "hostedCluster: {name: c, baseDomain: d.test, apiAddress: 192.0.2.1, ingressAddress: 192.0.2.2}",
        )
        .unwrap();
        let log = "Server:\t192.0.2.1\nName:\tapi.c.d.test\nAddress: 192.0.2.1\n\nName:\tapi-int.c.d.test\nAddress: 192.0.2.10\n** NXDOMAIN";
        assert_eq!(
            unanswered(log, &records(&config)),
            ["api-int.c.d.test is not 192.0.2.1", "console-openshift-console.apps.c.d.test is not 192.0.2.2"]
        );
    }
}
