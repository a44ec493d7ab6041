//! What a command needs in order to act on a cluster.

use std::sync::Arc;

use bootproof_harness::cluster::{Existing, Kind, Openshift, Provider};
use bootproof_harness::config::{ClusterKind, ConfigError};
use bootproof_harness::runner::Exit;
use bootproof_lab::{Local, WithModels};

pub(crate) fn provider(kind: ClusterKind) -> Arc<dyn Provider> {
    match kind {
        ClusterKind::Kind => Arc::new(WithModels::new(Kind)),
        ClusterKind::Openshift => Arc::new(WithModels::new(Openshift)),
        ClusterKind::Existing => Arc::new(WithModels::new(Existing)),
        _ => Arc::new(Local::default()),
    }
}

pub(crate) fn block_on(work: impl Future<Output = Result<Exit, ConfigError>>) -> Result<Exit, ConfigError> {
    tokio::runtime::Runtime::new().map_err(|cause| ConfigError(format!("cannot start: {cause}")))?.block_on(work)
}
