//! bootproof, built as another crate would build it: with scenarios of its own. The manual quotes the first.

mod served;
mod staged;

use bootproof::fixtures::probe::Source;
use bootproof::harness::assert::equal;
use bootproof::harness::vm::{Disk, Instance, Vm};
use bootproof::harness::{Budget, Context, Need, Outcome, Scenario, Suite};

const RESTART: Scenario =
    Scenario::new("restart", Suite::Extended, "A restarted VM boots again.", |cx| Box::pin(restart(cx)))
        .needs(&[Need::Probe]);

async fn restart(cx: &Context) -> Outcome {
    let vm = Vm::probe(cx, "restarted", Disk::Blank, Source::Disk).await?;
    let mark = cx.mark().await?;
    vm.start(cx).await?;
    vm.wait_for_boot(cx, mark, Source::Cd, Instance::New).await?;

    let mark = cx.mark().await?;
    vm.restart(cx).await?;
    vm.wait_for_boot(cx, mark, Source::Cd, Instance::New).await?;
    cx.until("the VM says that it runs", Budget::Api, |view| {
        equal("status", "Running", &vm.object(view)?.status.printable_status)
    })
    .await
}

const PANICS: Scenario = Scenario::new("panics", Suite::Extended, "A panic costs one scenario.", |_| {
    Box::pin(async { panic!("on purpose") })
});

const REACHABLE: Scenario =
    Scenario::new("reachable", Suite::Extended, "The API server answers, with nothing installed.", |cx| {
        Box::pin(async { cx.act("read the version", Budget::Api, cx.kube().get_path("/version")).await.map(drop) })
    });

/// The recordings of the real programs include a released host's way back to discovery, which no core scenario awaits.
const REDISCOVERY: Scenario =
    Scenario::new("rediscovery", Suite::Extended, "Released hosts are discovered again.", |cx| {
        Box::pin(async { cx.wait_for_free_hosts().await.map(drop) })
    })
    .needs(&[Need::Hosts])
    .beside_own_hosts();

fn main() -> std::process::ExitCode {
    let extra = [&[RESTART, PANICS, REACHABLE, REDISCOVERY, served::SERVED], staged::SCENARIOS].concat();
    // Act as a test program, which is how nextest calls it.
    if std::env::var_os("NEXTEST_RUN_ID").is_some() { bootproof::test_main(&extra) } else { bootproof::main(&extra) }
}
