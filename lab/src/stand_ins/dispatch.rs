//! Which model or stand-in runs as which program.

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::{importer, launcher};
use crate::models::{assisted, bmc, capi, cdi, edge, hco, hypershift, kubevirt, mce, metal3, olm, probe_server};
use crate::runtime::{Program, Task};

/// Runs the model of a program.
pub(crate) fn run_model(program: Program, task: Task) -> BoxFuture<'static, Result<()>> {
    match program {
        Program::Olm => olm::run(task).boxed(),
        Program::HcoOperator => hco::run(task).boxed(),
        Program::VirtApi => kubevirt::api::run(task).boxed(),
        Program::VirtController => kubevirt::run_controllers(task).boxed(),
        Program::VirtLauncher => launcher::run(task).boxed(),
        Program::CdiController => cdi::run(task).boxed(),
        Program::CdiImporter => importer::run(task).boxed(),
        Program::KubevirtbmcController => bmc::run(task).boxed(),
        Program::Virtbmc => bmc::redfish::run(task).boxed(),
        Program::ProbeServer => probe_server::run(task).boxed(),
        Program::ClusterBaremetalOperator => metal3::provisioning::run(task).boxed(),
        Program::Ironic => stand_by(task, "metal3-baremetal-operator").boxed(),
        Program::MetallbOperator => edge::run_operator(task).boxed(),
        Program::IronicOperator => metal3::standalone::run(task).boxed(),
        Program::VirtHandler => stand_by(task, "each VMI").boxed(),
        Program::BaremetalOperator => metal3::run(task).boxed(),
        Program::BackplaneOperator => mce::run(task).boxed(),
        Program::HypershiftAddon => mce::run_hypershift_addon(task).boxed(),
        Program::InfrastructureOperator => assisted::service_config::run(task).boxed(),
        Program::AssistedService => assisted::run(task).boxed(),
        Program::HypershiftOperator => hypershift::run(task).boxed(),
        Program::HostedApiserver => hypershift::apiserver::run(task).boxed(),
        Program::ControlPlaneOperator => hypershift::control_plane::run(task).boxed(),
        Program::IgnitionServer => hypershift::ignition_server::run(task).boxed(),
        Program::ClusterApi => capi::run_manager(task).boxed(),
        Program::CapiProvider => capi::provider::run(task).boxed(),
    }
}

/// Runs an idle pod in place of a real program whose work `worker` does.
async fn stand_by(task: Task, worker: &str) -> Result<()> {
    task.log(format_args!("what this program would do is done, and logged, by the pod of {worker}"));
    task.set_ready();
    std::future::pending().await
}
