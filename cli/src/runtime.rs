//! What a command needs in order to act on a cluster.

use std::sync::Arc;

use bootproof_harness::Error;
use bootproof_harness::cluster::{Provider, provider_of};
use bootproof_harness::config::ClusterKind;
use bootproof_harness::runner::Exit;

use crate::lab;

pub(crate) fn provider(kind: ClusterKind) -> Arc<dyn Provider> {
    provider_of(kind).map_or_else(lab::local, lab::with_models)
}

pub(crate) fn block_on<E: Into<Error>>(work: impl Future<Output = Result<Exit, E>>) -> Result<Exit, Error> {
    let runtime =
        tokio::runtime::Runtime::new().map_err(|cause| Error::Environment(format!("cannot start: {cause}")))?;
    runtime.block_on(work).map_err(Into::into)
}
