//! Virtual media: an inserted image becomes a DataVolume, named like the VM and hotplugged into its first CD-ROM.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bootproof_harness::api::builtin::ConfigMap;
use bootproof_harness::api::cdi::DataVolume;
use serde_json::{Value, json};

use super::state::{Bmc, edit_template};
use crate::Fault;
use crate::infra::network::{Trust, describe_http_error, http_client};
use crate::models::cdi::BIND_AT_ONCE;
use crate::runtime::objects::object;

const HEAD_LIMIT: Duration = Duration::from_secs(5);

async fn drive(bmc: &Bmc) -> Result<String> {
    Ok(bmc.machine().await?.spec.template.spec.cdrom().context("no cdrom disks can be found")?.name.clone())
}

/// Inserts an image, and returns before its import ends. If the tray is occupied, the new DataVolume is left behind.
pub(super) async fn insert(bmc: &Bmc, image: &str) -> Result<()> {
    let (task, drive) = (&bmc.task, drive(bmc).await?);
    let first = bmc.first_image.get_or_init(|| image.to_owned());
    let image = if task.has(Fault::BmcStaleMedia) { first } else { image };
    let size = size_of(bmc, image).await.context("failed to get the size of the image")?;
    let mut body = json!({
        "metadata": {"annotations": if bmc.is_0_7() { json!({}) } else { json!({BIND_AT_ONCE: ""}) }},
        "spec": {
            "source": {"http": {"url": image}},
            "storage": {"resources": {"requests": {"storage": size.to_string()}}},
        },
    });
    if let Some(class) = bmc.object().await?.json.pointer("/spec/redfish/virtualMedia/storage/storageClassName")
        && !bmc.is_0_7()
    {
        body["spec"]["storage"]["storageClassName"] = class.clone();
    }
    task.kube.create(&object::<DataVolume>(task.namespace(), &bmc.vm, body)).await?;
    edit_template(task, task.namespace(), &bmc.vm, |spec| {
        let volume = json!({"name": drive, "dataVolume": {"name": bmc.vm, "hotpluggable": true}});
        spec["volumes"] = volumes(spec).chain([volume]).collect();
        Ok(())
    })
    .await?;
    *bmc.image.lock() = Some(image.to_owned());
    Ok(())
}

async fn size_of(bmc: &Bmc, image: &str) -> Result<u64> {
    let tls = &bmc.object().await?.json["spec"]["redfish"]["virtualMedia"]["tls"].clone();
    let bundle = bmc
        .task
        .kube
        .get::<ConfigMap>(bmc.task.namespace(), tls["caBundleConfigMapRef"]["name"].as_str().unwrap_or_default())
        .await?;
    let pem = bundle.and_then(|map| map.data?.remove("ca.pem")).unwrap_or_default();
    let url = bmc.task.reachable(image).await?;
    let client =
        http_client(&url, if tls["insecureSkipVerify"] == true { Trust::Anything } else { Trust::System(&pem) })?;
    let response = client.head(url).timeout(HEAD_LIMIT).send().await.map_err(describe_http_error)?;
    ensure!(response.status() == 200, "unexpected status code: {}", response.status().as_u16());
    response
        .headers()
        .get(http::header::CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse().ok())
        .context("the answer has no Content-Length")
}

/// Ejects the media and deletes its DataVolume, even if the BMC did not create that DataVolume.
pub(super) async fn eject(bmc: &Bmc) -> Result<()> {
    let (task, drive) = (&bmc.task, drive(bmc).await?);
    let vm = bmc.machine().await?;
    let source = vm
        .spec
        .template
        .spec
        .volume(&drive)
        .and_then(|volume| volume.data_volume.as_ref())
        .context("no media inserted")?;
    edit_template(task, task.namespace(), &bmc.vm, |spec| {
        spec["volumes"] = volumes(spec).filter(|volume| volume["name"] != drive).collect();
        Ok(())
    })
    .await?;
    if !task.has(Fault::BmcEjectLeaks) {
        task.kube.delete::<DataVolume>(task.namespace(), &source.name).await?;
    }
    *bmc.image.lock() = None;
    Ok(())
}

fn volumes(spec: &Value) -> impl Iterator<Item = Value> + use<> {
    spec["volumes"].as_array().cloned().unwrap_or_default().into_iter()
}
