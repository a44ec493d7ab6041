//! What cdi-apiserver's webhook refuses. The real cdi-controller also runs beside this model.

use anyhow::Result;
use bootproof_harness::api::cdi::DataVolume;

use super::MIB;
use crate::runtime::Task;
use crate::runtime::serve::Server;
use crate::runtime::webhook::{self, Denial};

pub(crate) async fn register(task: &Task) -> Result<Server> {
    webhook::register(task, "datavolume-validate.cdi.kubevirt.io", review).await
}

async fn review(_: Task, volume: DataVolume, old: Option<DataVolume>) -> Result<Denial> {
    let claim = volume.spec.pvc.as_ref().xor(volume.spec.storage.as_ref());
    Ok(match claim.map(|claim| claim.resources.requests.get("storage").and_then(|size| size.bytes())) {
        _ if old.is_some_and(|old| old.json["spec"] != volume.json["spec"]) => {
            Some("Cannot update DataVolume Spec".into())
        }
        None => Some("Exactly one of spec.pvc and spec.storage must be given".into()),
        Some(size) if size < Some(MIB) => Some("storage size can't be less than 1MiB".into()),
        Some(_) => None,
    })
}
