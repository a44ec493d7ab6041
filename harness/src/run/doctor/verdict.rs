//! Checks that the verdict which `--require` asks for is still within reach.

use super::{Demand, Finding};
use crate::install::cannot_hotplug;
use crate::types::Verdict;
use crate::{Context, Need, Outcome, Scenario, Suite};

const SUBJECT: &str = "required verdict";

/// Warns if `conformant` is required but core scenarios are left out. The run goes on, since reruns select only some.
pub(crate) fn of_selection(required: Option<Verdict>, catalog: &[Scenario], selected: &[Scenario]) -> Option<Finding> {
    let core = catalog.iter().filter(|scenario| scenario.suite == Suite::Core).map(|scenario| scenario.name);
    let missing: Vec<_> = core.filter(|name| selected.iter().all(|scenario| scenario.name != *name)).collect();
    (required == Some(Verdict::Conformant) && !missing.is_empty()).then(|| {
        let message = format!("the run will exit 1, since conformant also takes {}", missing.join(", "));
        Finding::warning(SUBJECT, message, "give `--suite core`, or `--require partial`")
    })
}

/// Whether a core scenario that skips itself would put the required verdict out of reach.
pub(crate) fn is_at_stake(required: Option<Verdict>, demand: &Demand) -> bool {
    required == Some(Verdict::Conformant) && demand.core_has(Need::VirtualMedia)
}

/// Checks before the installs for a lack of virtual media that no install or reconfiguration will fix.
pub(crate) async fn before_installs(cx: &Context) -> Option<Finding> {
    let may_change = !cx.run.record.is_foreign() || cx.config().existing.reconfigure;
    // An operator that is not installed yet cannot be probed.
    let gap = match may_change {
        true => cannot_hotplug(cx.kube()).await.ok()?.then(|| "this CNV has none".to_owned()),
        false => cx.probe_virtual_media("default").await.ok()?,
    };
    gap.map(out_of_reach)
}

/// Checks for virtual media after the installs and reconfigurations, when any gap is final.
pub(crate) async fn after_installs(cx: &Context) -> Outcome {
    super::stop_on_errors(cx.probe_virtual_media("default").await?.map(out_of_reach).as_slice())
}

fn out_of_reach(gap: String) -> Finding {
    Finding::error(
        SUBJECT,
        format!("conformant is out of reach, since a core scenario needs virtual media: {gap}"),
        "give `--reconfigure`, with CNV 4.20 or later and a KubeVirtBMC that has virtual media; or give `--require partial`",
    )
}
