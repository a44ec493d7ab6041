//! The stand-in for CDI's importer pod. It really downloads the image into the volume.
//!
//! It serves the real cdi-controller and its model alike, so it reads only what the real controller puts in the pod.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bootproof_harness::api::builtin::{ConfigMap, PersistentVolumeClaim};
use bootproof_harness::api::{Kind, quantity};
use k8s_openapi::api::core::v1::Volume;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::Fault;
use crate::infra::network::{Trust, describe_http_error, http_client};
use crate::models::cdi::{BIND_AT_ONCE, CERTIFICATES_VOLUME, DATA_VOLUME, MIB};
use crate::options::pace::Phase;
use crate::runtime::{Task, storage};

fn volume<'a>(task: &'a Task, name: &str) -> Option<&'a Volume> {
    task.pod.spec.as_ref()?.volumes.as_ref()?.iter().find(|volume| volume.name == name)
}

pub(crate) async fn run(task: Task) -> Result<()> {
    let task = &task;
    let source = volume(task, DATA_VOLUME).and_then(|volume| volume.persistent_volume_claim.as_ref());
    let name = &source.context("the pod mounts no claim to import into")?.claim_name;
    let claim = task.kube.get::<PersistentVolumeClaim>(task.namespace(), name).await?.context("the claim is gone")?;
    let mut size = image_size(task.env("IMPORTER_IMAGE_SIZE"), task.env("FILESYSTEM_OVERHEAD"))?;
    // A kubelet checks once a second, so it sees a download while it runs, and a blank import only after it has ended.
    if task.env("IMPORTER_SOURCE") == "http" {
        task.set_ready();
        task.options.wait_out(Phase::Import).await;
    }
    if task.has(Fault::SlowImport) && claim.annotation(BIND_AT_ONCE).is_some() {
        tokio::time::sleep(Duration::from_secs(600)).await;
    }
    let mut image = tokio::fs::File::create(storage::disk_image(task, &claim)).await?;
    match task.env("IMPORTER_SOURCE") {
        "http" => download(task, &mut image, if task.has(Fault::VolumeTooSmall) { MIB } else { size }).await?,
        "none" if task.has(Fault::HostShortOfDisk) => size = size.min(10_000_000_000),
        "none" => {}
        other => bail!("the lab's importer has only http and blank sources, and not {other:?}"),
    }
    // The file is sparse, so a disk of 120 GiB takes no room.
    image.set_len(size).await?;
    task.set_termination_message(json!({"message": "Import Complete"}).to_string());
    Ok(())
}

/// The size of the image in a volume: what the file system leaves of it, in whole mebibytes.
fn image_size(volume: &str, overhead: &str) -> Result<u64> {
    let bytes =
        quantity::bytes(volume).with_context(|| format!("IMPORTER_IMAGE_SIZE is {volume:?}, and not a size"))?;
    let usable = (bytes as f64 / (1.0 + overhead.parse().unwrap_or(0.0))).ceil() as u64;
    Ok(usable - usable % MIB)
}

async fn download(task: &Task, image: &mut tokio::fs::File, room: u64) -> Result<()> {
    let mut response = connect(task).await.context("Unable to connect to http data source")?;
    let mut written = 0;
    while let Some(chunk) = response.chunk().await.map_err(describe_http_error)? {
        written += chunk.len() as u64;
        ensure!(written <= room, "DataVolume too small to contain image");
        image.write_all(&chunk).await?;
    }
    image.flush().await?;
    task.log(format_args!("imported {written} bytes"));
    Ok(())
}

async fn connect(task: &Task) -> Result<reqwest::Response> {
    let source = volume(task, CERTIFICATES_VOLUME).and_then(|volume| volume.config_map.as_ref());
    let certificates = task.kube.get::<ConfigMap>(task.namespace(), source.map_or("", |map| &map.name)).await?;
    let certificates: Vec<_> = certificates.and_then(|map| map.data).unwrap_or_default().into_values().collect();
    let url = task.reachable(task.env("IMPORTER_ENDPOINT")).await?;
    let client = http_client(&url, Trust::System(&certificates.join("\n")))?;
    let response = client.get(url).send().await.map_err(describe_http_error).context("HTTP request errored")?;
    let status = response.status();
    ensure!(status == 200, "expected status code 200, got {}. Status: {status}", status.as_u16());
    Ok(response)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_image_gets_the_size_that_was_asked_for_before_cdi_added_the_overhead() {
        assert_eq!(super::image_size("2222982", "0.06").unwrap(), 2 << 20);
        assert_eq!(super::image_size("1Gi", "").unwrap(), 1 << 30);
        assert!(super::image_size("", "0.06").unwrap_err().to_string().contains("IMPORTER_IMAGE_SIZE"));
    }
}
