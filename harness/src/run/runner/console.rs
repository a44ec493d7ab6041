//! `bootproof console`: follows the serial output of one VM, from boot to boot.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::lease::ClusterLease;
use super::output::say;
use super::{Exit, Interrupts, Providers};
use crate::Error;
use crate::api::Kind;
use crate::api::builtin::Pod;
use crate::api::kubevirt::{DOMAIN_ANNOTATION, VirtualMachine, VirtualMachineInstance};
use crate::assert::Asserter;
use crate::budget::Budgets;
use crate::client::{ApiError, Kube};
use crate::config::{Config, ConfigError};
use crate::names::{Names, RUN_LABEL};
use crate::redact::{Redactor, mask};
use crate::timeline::{Event, Mark, Site, Timeline, Watch, follow_consoles_of};

/// How long the cluster may be out of reach before the command gives up.
const OUTAGE_LIMIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const MOST_LISTED: usize = 40;

/// Prints the console of the VM `host`, on the cluster that a state folder names, until that VM is deleted.
pub async fn follow_console(state: &Path, host: &str, providers: Providers) -> Result<Exit, Error> {
    let mut interrupts = Interrupts::listen()?;
    let follow = async {
        let kube = connect(state, providers).await?;
        let vms = match kube.list::<VirtualMachine>("", "").await {
            Err(error) if error.is_not_found() => Vec::new(),
            other => other.map_err(unreachable)?,
        };
        print_lines(&kube, choose(&vms, host.trim())?).await
    };
    tokio::select! {
        ended = follow => ended.map(|()| Exit::Passed),
        signal = interrupts.next() => Ok(signal.into()),
    }
}

/// Reaches the folder's cluster. It takes no lock, so a console never holds up `down` or the end of a run.
async fn connect(state: &Path, providers: Providers) -> Result<Kube, Error> {
    let config = Config { state: Some(state.to_owned()), ..Config::default() };
    let lease = ClusterLease::new(&config, &Names::new_id(), providers)?;
    if !lease.is_borrowed {
        let remedy = "give the folder that `up` or a run that is under way was given";
        return Err(ConfigError(format!("{} names no cluster: {remedy}", state.display())).into());
    }
    if lease.record.state().settings.is_none() {
        return Err(Error::Environment("the cluster has not finished booting: try again once it has".into()));
    }
    let steps = Asserter::new(&Timeline::default(), Budgets::of(&config), "console");
    let reached = lease.acquire(&config, &steps, Redactor::of_process()).await;
    reached.map(|(kube, _)| kube).map_err(|failure| Error::Environment(failure.to_string()))
}

/// The one VM that `host` names: as `NAMESPACE/NAME`, by its name, or by its name without its run's id, as steps do.
fn choose<'a>(vms: &'a [VirtualMachine], host: &str) -> Result<&'a VirtualMachine, ConfigError> {
    let full_name = |vm: &VirtualMachine| format!("{}/{}", vm.namespace(), vm.name());
    let is_meant = |vm: &&VirtualMachine| {
        let short = vm.label(RUN_LABEL).and_then(|run| vm.name().strip_prefix(run)?.strip_prefix('-'));
        full_name(vm) == host || vm.name() == host || short == Some(host)
    };
    let list = |mut vms: Vec<&VirtualMachine>| {
        vms.sort_by_key(|vm| vm.label(RUN_LABEL).is_none());
        let more = (vms.len() > MOST_LISTED).then(|| format!("and {} more", vms.len() - MOST_LISTED));
        let names = vms.into_iter().take(MOST_LISTED).map(full_name).chain(more);
        names.map(|name| format!("\n  {name}")).collect::<String>()
    };
    let meant: Vec<_> = vms.iter().filter(is_meant).collect();
    Err(ConfigError(match meant[..] {
        [one] => return Ok(one),
        [] if vms.is_empty() => format!("there is no host named {host:?}: the cluster has no VMs yet"),
        [] => format!("there is no host named {host:?}: give one of these{}", list(vms.iter().collect())),
        _ => format!("several hosts are named {host:?}: give one of these{}", list(meant)),
    }))
}

async fn print_lines(kube: &Kube, vm: &VirtualMachine) -> Result<(), Error> {
    let (timeline, namespace, name) = (Timeline::default(), vm.namespace(), vm.name().to_owned());
    let watch = async |resource| Watch::start(kube, &timeline, Site::Management, resource, namespace).await;
    let (pods, _vms) = tokio::try_join!(watch(Pod::RESOURCE), watch(VirtualMachine::RESOURCE)).map_err(unreachable)?;
    if kube.get::<VirtualMachineInstance>(namespace, &name).await.map_err(unreachable)?.is_none() {
        say(&format!("{name} is switched off, so its console has nothing until it starts"));
    }
    let is_its_own = move |pod: &Pod| pod.annotation(DOMAIN_ANNOTATION) == Some(&name);
    let _follower =
        AbortOnDropHandle::new(tokio::spawn(follow_consoles_of(kube.clone(), timeline.clone(), is_its_own)));

    let (mut cursor, mut instance) = (Mark::START, String::new());
    loop {
        for entry in tokio::time::timeout(LOOK_EVERY, timeline.next_entries(&mut cursor)).await.unwrap_or_default() {
            let Event::Console(line) = &entry.event else { continue };
            if std::mem::replace(&mut instance, line.vmi.clone()) != line.vmi {
                say(&format!("--- VMI {instance}"));
            }
            // A reader such as `head` or `grep -m 1` may close the pipe.
            if writeln!(io::stdout(), "{}", mask(&line.line)).is_err() {
                return Ok(());
            }
        }
        if timeline.history().view().get::<VirtualMachine>(namespace, vm.name()).is_none() {
            say(&format!("{} has been deleted", vm.name()));
            return Ok(());
        }
        if let Some((_, cause)) = pods.outage().filter(|(length, _)| *length > OUTAGE_LIMIT) {
            return Err(Error::Environment(format!("the cluster no longer answers ({cause}): check that it is up")));
        }
    }
}

fn unreachable(error: ApiError) -> Error {
    Error::Environment(error.to_string())
}
