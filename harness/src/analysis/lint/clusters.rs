//! Rules for HostedClusters and NodePools.

use super::variable::is_variable_text;
use super::{Document, Index, Key, Lint, Rule};
use crate::api::hypershift::control_plane_namespace;

const SELECTOR: &str = "/spec/platform/agent/agentLabelSelector";
const SERVICES: &[&str] = &["APIServer", "OAuthServer", "OIDC", "Konnectivity", "Ignition"];
const RENAMED: &[(&str, &str)] = &[
    ("/spec/nodeCount", "replicas"),
    ("/spec/nodePoolManagement", "management"),
    ("/spec/networking/serviceCIDR", "serviceNetwork"),
    ("/spec/networking/podCIDR", "clusterNetwork"),
    ("/spec/networking/machineCIDR", "machineNetwork"),
];

pub(super) fn index<'a>(index: &mut Index<'a>, document: &'a Document) {
    let keys = |pointer| document.at(pointer).as_object().into_iter().flat_map(|fields| fields.keys());
    match document.kind() {
        "InfraEnv" if !document.is_complete("/spec/agentLabels") => {
            index.add(Key::InfraEnvWithUnknownAgentLabels, document)
        }
        "InfraEnv" => keys("/spec/agentLabels").for_each(|key| index.add(Key::InfraEnvWithAgentLabel(key), document)),
        "BareMetalHost" => {
            for key in keys("/metadata/labels") {
                let annotation = format!("bmac.agent-install.openshift.io.agent-label.{key}");
                if document.at("/metadata/annotations").get(annotation).is_none()
                    && document.is_complete("/metadata/annotations")
                {
                    index.add(Key::HostOnlyLabelled(key), document);
                }
            }
        }
        "NodePool" if !selected_keys(document).is_empty() => {
            index.add(Key::SelectingPoolOf(document.at("/spec/clusterName")), document);
        }
        _ => {}
    }
}

pub(super) fn check(lint: &mut Lint, document: &Document) {
    let Some(version) = document.text("/apiVersion").strip_prefix("hypershift.openshift.io/") else { return };
    if !["HostedCluster", "NodePool"].contains(&document.kind()) {
        return;
    }
    if version == "v1alpha1" {
        lint.report(document, "/apiVersion", Rule::NoSuchApi, "v1alpha1 is no longer served");
    }
    for (pointer, instead) in RENAMED {
        lint.forbid(
            document,
            pointer,
            Rule::NoSuchField,
            format!("`{}` is now `{instead}`", pointer.rsplit('/').next().unwrap_or_default()),
        );
    }
    if document.kind() == "HostedCluster" { cluster(lint, document) } else { pool(lint, document) }
}

fn cluster(lint: &mut Lint, cluster: &Document) {
    for (pointer, service) in cluster.items("/spec/services") {
        let strategy = &service["servicePublishingStrategy"];
        match service["service"].as_str().unwrap_or_default() {
            "VPN" => lint.report(cluster, &pointer, Rule::BadPublishing, "the service VPN is now Konnectivity"),
            "OVNSbDb" => {
                lint.report(cluster, &pointer, Rule::ObsoleteSetting, "OVNSbDb is no longer published; leave it out")
            }
            name if !SERVICES.contains(&name) && !name.is_empty() && !is_variable_text(name) => {
                lint.report(cluster, &pointer, Rule::BadPublishing, format!("there is no service {name}"))
            }
            name if (strategy["type"] == "NodePort") != strategy["nodePort"].is_object()
                && ["type", "nodePort"]
                    .iter()
                    .all(|field| cluster.is_complete(&format!("{pointer}/servicePublishingStrategy/{field}"))) =>
            {
                lint.report(
                    cluster,
                    &pointer,
                    Rule::BadPublishing,
                    format!("{name} has type {}, and `nodePort` does not go with that", strategy["type"]),
                );
            }
            _ => {}
        }
    }
    let (pointer, own) =
        ("/spec/platform/agent/agentNamespace", control_plane_namespace(cluster.namespace(), cluster.name()));
    if cluster.text(pointer) == own || cluster.text(pointer).contains("CONTROL_PLANE_NAMESPACE") {
        lint.report(
            cluster,
            pointer,
            Rule::HostsInControlPlaneNamespace,
            "deleting the cluster deletes its BareMetalHosts and their Secrets at once, \
             so Metal3 cannot power them off",
        );
    }
}

fn selected_keys(pool: &Document) -> Vec<(String, &str)> {
    let labels = pool.at(&format!("{SELECTOR}/matchLabels")).as_object().into_iter().flatten();
    let labels = labels.map(|(key, _)| (format!("{SELECTOR}/matchLabels/{}", key.replace('/', "~1")), key.as_str()));
    let expressions = pool.items(&format!("{SELECTOR}/matchExpressions")).into_iter();
    labels.chain(expressions.filter_map(|(pointer, expression)| Some((pointer, expression["key"].as_str()?)))).collect()
}

fn pool(lint: &mut Lint, pool: &Document) {
    let keys = selected_keys(pool);
    for (pointer, key) in &keys {
        let is_from_infra_env = key.contains("agent-install.openshift.io")
            || [Key::InfraEnvWithAgentLabel(key), Key::InfraEnvWithUnknownAgentLabels]
                .iter()
                .any(|key| lint.index.first(key).is_some());
        let host = lint.index.nearest(&Key::HostOnlyLabelled(key), pool, None).map(|near| near.first);
        if let Some(host) = host.filter(|host| !is_from_infra_env && lint.index.are_nearest_of_their_kinds(pool, host))
        {
            lint.report(
                pool,
                pointer,
                Rule::LabelsNeverReachAgents,
                format!("`{key}` is a label of BareMetalHost {}, and never reaches its Agent", host.name()),
            );
        }
    }
    let takes_any = keys.is_empty()
        && pool.is_complete(SELECTOR)
        && pool.text("/spec/platform/type") == "Agent"
        && *pool.at("/spec/replicas") != 0;
    let rival = lint.index.beside(&Key::SelectingPoolOf(pool.at("/spec/clusterName")), pool).map(|near| near.first);
    if let Some(rival) = rival.filter(|rival| takes_any && rival.name() != pool.name()) {
        lint.report(
            pool,
            "/spec/platform",
            Rule::CatchAllPool,
            format!("it can take the Agents that {} selects", rival.name()),
        );
    }
}
