//! CRDs that the user supplies with `--crds` or with an attached component, in place of the lab's own.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bootproof_harness::api::{self, Definition};
use bootproof_harness::files::read_text;
use bootproof_harness::manifest;
use serde_json::{Value, json};

use crate::options::Attachments;

const SIZE_LIMIT: u64 = 32 << 20;

/// The CRDs of `--crds` whose kinds bootproof has a type for, and all CRDs of the attached components, which take
/// precedence.
pub(crate) fn all(folder: Option<&Path>, attached: &Attachments) -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    if let Some(folder) = folder {
        crds.extend(read(folder)?.into_iter().filter(|crd| definition_of(crd).is_some()));
        ensure!(
            !crds.is_empty(),
            "{} has no CRD of a kind that bootproof uses: give `--crds` a folder of the operators' CRD files",
            folder.display()
        );
    }
    for path in attached.values().flat_map(|attachment| &attachment.crds) {
        let own = read(path)?;
        ensure!(!own.is_empty(), "{} has no CRD: correct `crds` under `local.attach`", path.display());
        crds.retain(|crd| own.iter().all(|other| other["metadata"]["name"] != crd["metadata"]["name"]));
        crds.extend(own);
    }
    crds.into_iter().map(with_one_version).collect()
}

/// The CRDs of these API groups in a file, or in the files of a folder.
pub(crate) fn read_group(path: &Path, groups: &[&str]) -> Result<Vec<Value>> {
    Ok(read_if(path, |text| groups.iter().any(|group| text.contains(group)))?
        .into_iter()
        .filter(|crd| is_crd_of(crd, groups))
        .collect())
}

pub(crate) fn is_crd_of(object: &Value, groups: &[&str]) -> bool {
    object["kind"] == "CustomResourceDefinition" && groups.iter().any(|group| object["spec"]["group"] == *group)
}

/// The CRDs in a file, or in the files of a folder.
fn read(path: &Path) -> Result<Vec<Value>> {
    read_if(path, |_| true)
}

/// Parses only the files whose text is `wanted`, since one folder may hold many megabytes of other components' CRDs.
fn read_if(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<Value>> {
    ensure!(path.exists(), "cannot read the CRDs in {}: there is no such file or folder", path.display());
    let mut objects = Vec::new();
    for file in manifest::files_at(path).map_err(anyhow::Error::msg)? {
        objects.extend(
            read_text(&file, SIZE_LIMIT)
                .and_then(|text| if wanted(&text) { manifest::parse(&text) } else { Ok(Vec::new()) })
                .map_err(|cause| anyhow!("{}: {cause}", file.display()))?,
        );
    }
    objects.retain(|object| object["kind"] == "CustomResourceDefinition");
    Ok(objects)
}

/// Cuts a CRD down to the version that bootproof uses, or else to the storage version.
///
/// The lab has no conversion webhooks, so a second version would lose fields on its way to storage.
pub(super) fn with_one_version(mut crd: Value) -> Result<Value> {
    let wanted = definition_of(&crd).map(|definition| definition.resource.version);
    let is_it = |version: &&Value| {
        wanted.map_or(version["storage"] == true, |wanted| version["name"] == wanted && version["served"] == true)
    };
    let version = crd["spec"]["versions"].as_array().into_iter().flatten().find(is_it);
    let mut version = version
        .with_context(|| {
            format!(
                "the CRD {} does not serve {}, which bootproof uses",
                crd["metadata"]["name"],
                wanted.unwrap_or("its stored version")
            )
        })?
        .clone();
    version["storage"] = true.into();
    json_patch::merge(&mut crd, &json!({"spec": {"versions": [version], "conversion": null}, "status": null}));
    Ok(crd)
}

fn definition_of(crd: &Value) -> Option<&'static Definition> {
    api::definitions().find(|definition| {
        crd["kind"] == "CustomResourceDefinition" && crd["metadata"]["name"] == definition.resource.full_name()
    })
}

/// The fields that bootproof reads and a CRD lacks. Strict validation cannot find them: they would just read as absent.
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
            // One type reads every operator's conditions, and these two fields mean the same whether empty or absent.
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
