//! What a command needs in order to act on a cluster.

use std::sync::Arc;

use bootproof_harness::Error;
use bootproof_harness::cluster::{Provider, provider_of};
use bootproof_harness::config::ClusterKind;
use bootproof_harness::runner::Exit;
use bootproof_lab::{Local, WithModels};

pub(crate) fn provider(kind: ClusterKind) -> Arc<dyn Provider> {
    match provider_of(kind) {
        Some(cluster) => Arc::new(WithModels::from(cluster)),
        None => Arc::new(Local::default()),
    }
}

pub(crate) fn block_on<E: Into<Error>>(work: impl Future<Output = Result<Exit, E>>) -> Result<Exit, Error> {
    let runtime =
        tokio::runtime::Runtime::new().map_err(|cause| Error::Environment(format!("cannot start: {cause}")))?;
    runtime.block_on(work).map_err(Into::into)
}
