//! Gives the site's settings to installs that have no template of ours: CDI, and the workloads of bundles.

use std::collections::BTreeSet;

use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use crate::api::builtin::{Node, node_internal_addresses};
use crate::api::platform::IngressController;
use crate::client::Kube;
use crate::config::{Bundle, Config};
use crate::manifest::render;
use crate::{Failure, Outcome};

/// The name in `manifests/cdi-trust.yaml`.
const CDI_TRUST: &str = "bootproof-trust-bundle";
/// The namespace of a CDI that is installed from upstream's manifests.
const CDI_NAMESPACE: &str = "cdi";

/// CDI's `importProxy`, and the ConfigMap in CDI's namespace to which it refers, if it refers to one.
pub(super) fn import_proxy(config: &Config, namespace: &str) -> Outcome<(Option<Value>, Vec<Value>)> {
    let Some(proxy) = &config.site.proxy else { return Ok((None, Vec::new())) };
    let mut fields = proxy.for_cdi(config);
    let Some(pem) = config.site.trusted_pem().map_err(Failure::error)? else {
        return Ok((Some(json!(fields)), Vec::new()));
    };
    fields.insert("trustedCAProxy", CDI_TRUST.into());
    let trust = render(manifests::CDI_TRUST, &json!({"name": CDI_TRUST, "namespace": namespace, "pem": pem}))?;
    Ok((Some(json!(fields)), trust))
}

/// The objects of a bundle, with the site's settings. The bundle `extra` is the user's own, and is left as it is.
pub(super) fn adapt(config: &Config, bundle: Bundle, objects: Vec<Value>) -> Outcome<Vec<Value>> {
    if bundle == Bundle::Extra {
        return Ok(objects);
    }
    let mut adapted = Vec::new();
    for mut object in objects {
        let kind = object["kind"].as_str().unwrap_or_default().to_owned();
        match (kind.as_str(), object.pointer_mut("/spec/template/spec").filter(|pod| pod.is_object())) {
            ("Deployment", Some(pod)) => {
                place(pod, config, true);
                // Only these operators and their operands call anything outside the cluster.
                if matches!(bundle, Bundle::Assisted | Bundle::Hypershift) {
                    add_proxy_variables(pod, config);
                }
            }
            // A DaemonSet must run wherever a VM or a pod may.
            ("DaemonSet", Some(pod)) => place(pod, config, false),
            ("CDI", _) => {
                let (proxy, trust) = import_proxy(config, CDI_NAMESPACE)?;
                adapted.extend(trust);
                if let Some(proxy) = proxy {
                    json_patch::merge(&mut object, &json!({"spec": {"config": {"importProxy": proxy}}}));
                }
                for (part, takes_selector) in [("infra", true), ("workload", false)] {
                    let mut placement = json!(object["spec"][part].as_object().cloned().unwrap_or_default());
                    place(&mut placement, config, takes_selector);
                    if placement != json!({}) {
                        json_patch::merge(&mut object, &json!({"spec": {part: placement}}));
                    }
                }
            }
            _ => {}
        }
        adapted.push(object);
    }
    Ok(adapted)
}

/// Adds the site's tolerations, and optionally its node selector, to those that a pod's spec has.
fn place(spec: &mut Value, config: &Config, takes_selector: bool) {
    let site = &config.site;
    if takes_selector && !site.node_selector.is_empty() {
        json_patch::merge(spec, &json!({"nodeSelector": site.node_selector}));
    }
    if !site.tolerations.is_empty() {
        let own = spec["tolerations"].as_array().cloned().unwrap_or_default();
        spec["tolerations"] = own.into_iter().chain(site.tolerations.iter().map(|added| json!(added))).collect();
    }
}

/// Gives each container the proxy's variables, except for those that it sets itself.
fn add_proxy_variables(pod: &mut Value, config: &Config) {
    let Some(proxy) = &config.site.proxy else { return };
    let containers = pod.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten();
    for container in containers.filter(|container| container.is_object()) {
        let mut env = container["env"].as_array().cloned().unwrap_or_default();
        for (name, value) in proxy.variables(config) {
            if env.iter().all(|own| own["name"] != name) {
                env.push(json!({"name": name, "value": value}));
            }
        }
        container["env"] = env.into();
    }
}

/// Adds to `noProxy` what only the management cluster can tell: its own `noProxy`, the domain of its Routes, which
/// serve the discovery ISO, and its nodes' addresses, at which Ironic listens.
pub(crate) async fn bypass_proxy_for_cluster(kube: &Kube, config: &mut Config) {
    let Some(proxy) = &mut config.site.proxy else { return };
    // Only OpenShift has the first two, and a user may lack the right to read any of them.
    let (own, router, nodes) = tokio::join!(
        kube.find_path("/apis/config.openshift.io/v1/proxies/cluster"),
        kube.get::<IngressController>("openshift-ingress-operator", "default"),
        kube.list::<Node>("", ""),
    );
    let (own, nodes) = (own.ok().flatten().unwrap_or_default(), nodes.unwrap_or_default());
    own["status"]["noProxy"].as_str().unwrap_or_default().split(',').for_each(|entry| proxy.bypass(entry));
    if let Some(domain) = router.ok().flatten().as_ref().and_then(|router| router.json["status"]["domain"].as_str()) {
        proxy.bypass(format!(".{domain}"));
    }
    BTreeSet::from_iter(nodes.iter().flat_map(node_internal_addresses)).into_iter().for_each(|node| proxy.bypass(node));
}
