//! An installed host boots from its disk, and keeps doing so.
//!
//! A real installed system prints nothing that can be relied on, so the evidence is what only the disk can cause: the
//! discovery ISO has no kubelet, and would register the Agent again.

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::node_boot_id;
use bootproof_harness::assert::{equal, exists, gone, not_yet};
use bootproof_harness::fleet::{INSTALL_STAGES, Pool, PoolOf, agent_state};
use bootproof_harness::redfish::Reset;
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Need, Outcome, Scenario, Suite};

const JOINED: &str = "added-to-existing-cluster";

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "disk-boot",
    Suite::Core,
    "An Agent passes its install states in order, reboots into its disk and joins, and its Node comes back after a power cycle.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Hosts]);

async fn run(cx: &Context) -> Outcome {
    let (hosted, hosts) = futures::try_join!(cx.hosted_cluster(), cx.free_hosts())?;
    let (host, name) = (&hosts[0], hosts[0].name());

    let mark = cx.mark().await?;
    Pool::create(cx, "one", 1, &[host.selector()], PoolOf::SharedHosts).await?;
    let state = |view: &View| agent_state(host.agent(view)?, JOINED).map(str::to_owned);
    cx.in_order(
        mark,
        &format!("the Agent of {name} passes its install states in order"),
        Budget::Install,
        INSTALL_STAGES,
        state,
    )
    .await?;
    let running = |view: &View| {
        let boot_id = node_boot_id(hosted.ready_node(view, name)?).to_owned();
        Ok((boot_id, exists(host.vm.instance(view), name)?.uid().to_owned()))
    };
    cx.until(&format!("Node {name} is Ready"), Budget::NodeReady, running).await?;
    // Until then Metal3 would answer the power-off with a power-on of its own.
    if host.is_managed {
        let detached =
            |view: &View| equal("BareMetalHost", "detached", &host.bare_metal_host(view)?.status.operational_status);
        cx.until(&format!("Metal3 lets go of {name}"), Budget::Power, detached).await?;
    }

    let mark = cx.mark().await?;
    let (first_boot_id, first_vmi) =
        cx.until(&format!("note the boot id of {name}"), Budget::NodeReady, running).await?;
    host.bmc.reset(cx, Reset::ForceOff).await?;
    cx.eventually(mark, &format!("the VMI of {name} is gone"), Budget::Power, |view| gone(host.vm.instance(view)))
        .await?;
    host.bmc.reset(cx, Reset::On).await?;
    cx.eventually(mark, &format!("Node {name} comes back with a new boot id"), Budget::NodeReady, |view| {
        state(view)?;
        match running(view)? {
            (boot_id, vmi) if boot_id != first_boot_id && vmi != first_vmi => Ok(()),
            (boot_id, vmi) => Err(not_yet("a new boot id in a new VMI", format!("boot id {boot_id} in VMI {vmi}"))),
        }
    })
    .await?;
    cx.never(mark, &format!("the Agent of {name} never leaves {JOINED}"), |view| {
        equal("Agent", JOINED, host.agent(view)?.state())
    })
    .await
}
