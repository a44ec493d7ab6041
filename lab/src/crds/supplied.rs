//! CRDs that the user supplies with `--crds`, in place of the lab's own.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bootproof_harness::api::{self, Definition};
use bootproof_harness::files::read_text;
use bootproof_harness::manifest;
use serde_json::{Value, json};

const SIZE_LIMIT: u64 = 32 << 20;

/// The CRDs of a folder whose kinds bootproof has a type for, each cut down to the version that it uses.
///
/// The lab has no conversion webhooks, so a second version would lose fields on its way to storage.
pub(crate) fn load(folder: &Path) -> Result<Vec<Value>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read the CRDs in {}", folder.display()))?;
    let is_manifest = |path: &Path| path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
    let mut crds = Vec::new();
    for path in entries.flatten().map(|entry| entry.path()).filter(|path| is_manifest(path)) {
        let objects = read_text(&path, SIZE_LIMIT).and_then(|text| manifest::parse(&text));
        for mut crd in objects.map_err(|cause| anyhow!("{}: {cause}", path.display()))? {
            let Some(definition) = definition_of(&crd) else { continue };
            let (name, wanted) = (definition.resource.full_name(), definition.resource.version);
            let version = crd["spec"]["versions"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|version| version["name"] == wanted && version["served"] == true);
            let mut version = version
                .with_context(|| format!("{name} in {} does not serve {wanted}, which bootproof uses", path.display()))?
                .clone();
            version["storage"] = true.into();
            json_patch::merge(&mut crd, &json!({"spec": {"versions": [version], "conversion": null}, "status": null}));
            crds.push(crd);
        }
    }
    ensure!(
        !crds.is_empty(),
        "{} has no CRD of a kind that bootproof uses: give `--crds` a folder of the operators' CRD files",
        folder.display()
    );
    Ok(crds)
}

fn definition_of(crd: &Value) -> Option<&'static Definition> {
    api::definitions().find(|definition| {
        crd["kind"] == "CustomResourceDefinition" && crd["metadata"]["name"] == definition.resource.full_name()
    })
}

/// Each field that bootproof reads and a CRD lacks. Strict validation cannot show these: they would read as absent for ever.
pub(crate) fn missing_fields(crd: &Value) -> Vec<String> {
    let Some(definition) = definition_of(crd) else { return Vec::new() };
    let (real, mut missing) = (&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"], Vec::new());
    for (part, ours) in [("spec", definition.spec), ("status", definition.status)] {
        compare(&ours(), &real[part], &format!("{} {part}", definition.resource.kind), &mut missing);
    }
    missing
}

fn compare(ours: &Value, real: &Value, path: &str, missing: &mut Vec<String>) {
    if real["x-kubernetes-preserve-unknown-fields"] == true && real["properties"].is_null() {
        return;
    }
    for (name, field) in ours["properties"].as_object().into_iter().flatten() {
        match real["properties"].get(name) {
            Some(real) => compare(field, real, &format!("{path}.{name}"), missing),
            // One type reads every operator's conditions, and these have the same meaning whether empty or absent.
            None if path.ends_with(".conditions")
                && ["observedGeneration", "lastTransitionTime"].contains(&name.as_str()) => {}
            None => missing.push(format!("{path}.{name}")),
        }
    }
    for members in ["items", "additionalProperties"].into_iter().filter(|members| ours[members].is_object()) {
        compare(&ours[members], &real[members], path, missing);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_is_read_and_has_been_renamed_is_named() {
        let schema = json!({"properties": {"spec": {"properties": {"targetNamespaceList": {}}}}});
        let crd = json!({
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "operatorgroups.operators.coreos.com"},
            "spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]},
        });
        assert_eq!(missing_fields(&crd), ["OperatorGroup spec.targetNamespaces"]);
    }
}
