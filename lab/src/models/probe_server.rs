//! A model of the pod that serves the probe: the files of its ConfigMap, padded to `PAD_TO_BYTES`.

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use bootproof_harness::api::builtin::ConfigMap;

use super::images;
use crate::Fault;
use crate::runtime::Task;

pub(crate) async fn run(task: Task) -> Result<()> {
    let mut volumes = task.pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let name = &volumes.find_map(|volume| volume.config_map.as_ref()).context("the pod mounts no ConfigMap")?.name;
    let files = task
        .kube
        .get::<ConfigMap>(task.namespace(), name)
        .await?
        .and_then(|map| map.binary_data)
        .context("the ConfigMap has no files")?;
    let (size, is_broken) = (task.env("PAD_TO_BYTES").parse()?, task.has(Fault::IsoNotFound));
    let serve = move |Path(file): Path<String>| async move {
        images::respond(files.get(&file).filter(|_| !is_broken).map(|bytes| bytes.0.clone()), size)
    };
    let _server = task.listen(8080, Router::new().route("/{file}", get(serve))).await?;
    task.set_ready();
    std::future::pending().await
}
