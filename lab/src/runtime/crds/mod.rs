//! The lab's CRDs, generated from the harness's typed subset of each API.

pub(crate) mod supplied;

use std::time::Duration;

use anyhow::{Context, Result};
use bootproof_harness::api::{self, Definition, Resource, Scope, StatusWrite};
use bootproof_harness::client::Kube;
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::runtime::Lab;

pub(crate) const COLLECTION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub(crate) fn own() -> impl Iterator<Item = Value> {
    api::definitions().map(generate)
}

/// Prepares a real CRD for a lab that has no conversion webhook for it.
pub(crate) fn with_one_version(_: &Lab, crd: Value) -> Result<Value> {
    supplied::with_one_version(crd)
}

/// Creates CRDs, and waits until each is served.
pub(crate) async fn create(kube: &Kube, crds: &[Value]) -> Result<()> {
    let Some(first) = crds.first() else { return Ok(()) };
    // Run API discovery once before creating the CRDs.
    kube.path_of(first).await?;
    try_join_all(crds.iter().map(|crd| kube.create(crd))).await?;
    let is_small = crds.iter().all(|crd| crd["metadata"]["annotations"]["bootproof.io/source"] == "model");
    let established = async {
        loop {
            let list = kube.get_path(COLLECTION).await?;
            let is_established = |crd: &Value| {
                crd["status"]["conditions"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|condition| condition["type"] == "Established" && condition["status"] == "True")
            };
            if list["items"].as_array().into_iter().flatten().all(is_established) {
                return anyhow::Ok(());
            }
            tokio::time::sleep(Duration::from_millis(if is_small { 20 } else { 500 })).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), established)
        .await
        .context("the CRDs were not established in time")?
}

fn generate(definition: &Definition) -> Value {
    let properties = json!({"spec": structural(&(definition.spec)()), "status": structural(&(definition.status)())});
    define(definition.resource, definition.short_names, json!({"type": "object", "properties": properties}))
}

/// A CRD that accepts any fields.
pub(crate) fn without_schema(resource: &Resource) -> Value {
    define(resource, &[], json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}))
}

fn define(resource: &Resource, short_names: &[&str], schema: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": resource.full_name(), "annotations": {"bootproof.io/source": "model"}},
        "spec": {
            "group": resource.group,
            "scope": if resource.scope == Scope::Cluster { "Cluster" } else { "Namespaced" },
            "names": {"kind": resource.kind, "plural": resource.plural, "shortNames": short_names},
            "versions": [{
                "name": resource.version,
                "served": true,
                "storage": true,
                "subresources":
                    if resource.status == StatusWrite::Subresource { json!({"status": {}}) } else { json!({}) },
                "additionalPrinterColumns": columns(resource.kind),
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// Converts a schema to a structural one that keeps the types and preserves unknown fields.
fn structural(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("array") => json!({"type": "array", "items": structural(&schema["items"])}),
        Some("object") if !schema["additionalProperties"].is_null() => {
            json!({"type": "object", "additionalProperties": structural(&schema["additionalProperties"])})
        }
        Some("object") => {
            let properties = schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, property)| (name.clone(), structural(property)));
            json!({
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true,
                "properties": Value::Object(properties.collect()),
            })
        }
        Some(scalar) => json!({"type": scalar}),
        None => json!({"x-kubernetes-int-or-string": true}),
    }
}

/// The columns that `kubectl get` shows.
fn columns(kind: &str) -> Vec<Value> {
    let columns: &[(&str, &str)] = match kind {
        "VirtualMachine" => &[("Status", ".status.printableStatus")],
        "VirtualMachineBMC" => &[("VM", ".spec.virtualMachineRef.name")],
        "BareMetalHost" => &[
            ("State", ".status.provisioning.state"),
            ("Status", ".status.operationalStatus"),
            ("Error", ".status.errorType"),
        ],
        "Agent" => {
            &[("Hostname", ".spec.hostname"), ("Approved", ".spec.approved"), ("State", ".status.debugInfo.state")]
        }
        "NodePool" => &[("Desired", ".spec.replicas"), ("Current", ".status.replicas")],
        "VirtualMachineInstance" | "DataVolume" | "Machine" | "ClusterServiceVersion" | "MultiClusterEngine" => {
            &[("Phase", ".status.phase")]
        }
        _ => &[],
    };
    let columns = columns.iter().map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path}));
    columns.chain([json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})]).collect()
}
