//! The importer pod: it really downloads the image into the volume.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{ConfigMap, PersistentVolumeClaim};
use bootproof_harness::api::cdi::{DataVolume, HttpSource};
use tokio::io::AsyncWriteExt;

use super::BIND_AT_ONCE;
use crate::Fault;
use crate::network::{Trust, describe_http_error, http_client};
use crate::node::{Task, storage};

/// A kubelet looks once a second, and never reports a container as running that has ended by then.
const SEEN_RUNNING_AFTER: Duration = Duration::from_millis(100);

pub(in crate::models) async fn run(task: Task) -> Result<()> {
    let mut import = std::pin::pin!(import(task.clone()));
    if let Ok(ended) = tokio::time::timeout(SEEN_RUNNING_AFTER, &mut import).await {
        return ended;
    }
    task.set_ready();
    import.await
}

async fn import(task: Task) -> Result<()> {
    let (namespace, name) = (task.namespace(), task.env("DATA_VOLUME"));
    let (volume, claim) = tokio::try_join!(
        task.kube.get::<DataVolume>(namespace, name),
        task.kube.get::<PersistentVolumeClaim>(namespace, name)
    )?;
    let (volume, claim) = volume.zip(claim).context("the DataVolume or its claim is gone")?;
    let mut size = storage::capacity(&claim).context("the claim has no capacity")?;
    if task.has(Fault::SlowImport) && volume.annotation(BIND_AT_ONCE).is_some() {
        tokio::time::sleep(Duration::from_secs(600)).await;
    }
    let mut image = tokio::fs::File::create(storage::disk_image(&task, &claim)).await?;
    match &volume.spec.source.http {
        Some(source) => {
            let room = if task.has(Fault::VolumeTooSmall) { 1 << 20 } else { size };
            let mut response = connect(&task, source).await.context("Unable to connect to http data source")?;
            let mut written = 0;
            while let Some(chunk) = response.chunk().await.map_err(describe_http_error)? {
                written += chunk.len() as u64;
                ensure!(written <= room, "DataVolume too small to contain image");
                image.write_all(&chunk).await?;
            }
            image.flush().await?;
            task.log(format_args!("imported {written} bytes"));
        }
        None => {
            ensure!(volume.spec.source.blank.is_some(), "the model imports only http and blank sources");
            size = size.min(if task.has(Fault::HostShortOfDisk) { 10_000_000_000 } else { size });
        }
    }
    // The rest is a hole, so a disk of 120 GiB takes no room.
    Ok(image.set_len(size).await?)
}

async fn connect(task: &Task, source: &HttpSource) -> Result<reqwest::Response> {
    let certificates = task
        .kube
        .get::<ConfigMap>(task.namespace(), &source.cert_config_map)
        .await?
        .and_then(|map| map.data)
        .unwrap_or_default();
    let url = task.reachable(&source.url).await?;
    let client = http_client(&url, Trust::System(&certificates.into_values().collect::<Vec<_>>().join("\n")))?;
    let response = client.get(url).send().await.map_err(describe_http_error).context("HTTP request errored")?;
    ensure!(
        response.status() == 200,
        "expected status code 200, got {}. Status: {}",
        response.status().as_u16(),
        response.status()
    );
    Ok(response)
}
