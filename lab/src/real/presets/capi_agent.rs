//! The real cluster-api-provider-agent. Each hosted cluster has one.

use anyhow::Result;
use bootproof_harness::Component;
use futures::FutureExt;

use super::hypershift::{act_as_service_account, adapt_crd, pod_arguments};
use crate::attach::{Launch, Processes};
use crate::real::preset::{Crds, Executable, Preset, Role};
use crate::runtime::{Program, Task};

const COMPONENT: Component = Component::CapiAgent;
const PROVIDER: &str = "cluster-api-provider-agent";

macro_rules! crd {
    ($plural:literal) => {
        concat!(
            "https://raw.githubusercontent.com/openshift/cluster-api-provider-agent/{version}/config/crd/bases/",
            "capi-provider.agent-install.openshift.io_",
            $plural,
            ".yaml"
        )
    };
}

pub(super) const PRESET: Preset = Preset {
    component: COMPONENT,
    // The provider has no releases of its own. Upstream's pipeline tags the image of each commit with that commit.
    release: "79696ce0764acd8ef785073d32c0d39f8ada753e",
    programs: &[Executable {
        name: PROVIDER,
        image: "quay.io/redhat-user-workloads/crt-redhat-acm-tenant/cluster-api-provider-agent-mce-50:{version}",
        paths: &["/manager"],
        role: Role::Required,
    }],
    groups: &["capi-provider.agent-install.openshift.io"],
    crds: Crds::Release(&[crd!("agentclusters"), crd!("agentmachines"), crd!("agentmachinetemplates")]),
    adapt_crd,
    watches: &[],
    stand_ins: &[],
    replacement_for: |program, task| (program == Program::CapiProvider).then(|| run(task).boxed()),
};

async fn run(task: Task) -> Result<()> {
    let mut processes = Processes::new(&task, COMPONENT).await?;
    act_as_service_account(&task, &processes)?;
    // A later flag overrides an earlier one, so these flags move the fixed ports that HyperShift asks for.
    let provider = Launch::new(PROVIDER)
        .args(pod_arguments(&task))
        .args(["--metrics-bind-address=0", "--health-probe-bind-address={address}:{port:health}"])
        .args(["--leader-elect=false"])
        .ready("http://{address}:{port:health}/readyz");
    processes.start(provider).await?;
    task.set_ready();
    Err(processes.wait_for_first_end().await)
}
