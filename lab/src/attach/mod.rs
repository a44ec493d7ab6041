//! Real programs in a model's place. The model's pod shows their log, their readiness and their crashes.

mod launch;
mod placeholders;
mod process;
mod processes;
mod proxy;

use anyhow::{Result, ensure};
use bootproof_harness::Component;
use bootproof_harness::config::{Attachment, ConfigError};
use bootproof_harness::names::COMPONENTS;
use bootproof_harness::scenario::unknown_name;
use sha2::{Digest, Sha256};

pub(crate) use self::launch::Launch;
pub(crate) use self::process::Ended;
pub(crate) use self::processes::{Processes, Rights};
use crate::models::metal3;
use crate::options::Attachments;
use crate::runtime::{Program, Task};

/// The component whose work a model does, if a process could do it instead. KubeVirt's model runs the guests.
pub(crate) fn component_of(program: Program) -> Option<Component> {
    Some(match program {
        Program::Olm => Component::Olm,
        Program::CdiController => Component::Cdi,
        Program::KubevirtbmcController => Component::Kubevirtbmc,
        Program::BaremetalOperator => Component::Metal3,
        Program::AssistedService => Component::Assisted,
        Program::CapiProvider => Component::CapiAgent,
        Program::HypershiftOperator => Component::Hypershift,
        _ => return None,
    })
}

/// Refuses attachments that could not be started.
pub(crate) fn check(attachments: &Attachments) -> Result<(), ConfigError> {
    for (name, attachment) in attachments {
        let component = Component::under_test(name)
            .ok_or_else(|| unknown_name("component", name, COMPONENTS, "docs/attaching.md"))?;
        check_one(component, attachment)
            .map_err(|error| ConfigError(format!("`local.attach.{component}`: {error:#}")))?;
    }
    Ok(())
}

fn check_one(component: Component, attachment: &Attachment) -> Result<()> {
    ensure!(
        component != Component::Kubevirt,
        "its model runs the guests, so no process can take its place: use `--real kubevirt`"
    );
    ensure!(!attachment.processes.is_empty(), "it has no processes: list at least one");
    if let Some(name) = attachment.files.keys().find(|name| name.contains('/') || name.trim_matches('.').is_empty()) {
        anyhow::bail!("{name:?} under `files` is not a plain file name: give one without a folder");
    }
    let mut texts: Vec<_> = attachment.files.values().collect();
    for process in &attachment.processes {
        ensure!(!process.command.is_empty(), "{} has an empty `command`: give its program", process.name);
        texts.extend(process.prepare.iter().chain(&process.command).chain(process.env.values()).chain(&process.ready));
    }
    texts.into_iter().try_for_each(|text| placeholders::check(text))
}

/// The programs that must exist beforehand. A program in the working folder is written only when the component starts.
pub(crate) fn programs(attachment: &Attachment) -> impl Iterator<Item = &String> {
    let commands = attachment.processes.iter().flat_map(|process| [&process.prepare, &process.command]);
    commands.filter_map(|command| command.first()).filter(|program| !program.starts_with('{'))
}

/// What a report gives as the version: each process with the digest of its program.
pub(crate) fn version(attachment: &Attachment) -> String {
    let describe = |process: &bootproof_harness::config::AttachedProcess| {
        let bytes = which::which(&process.command[0]).ok().and_then(|path| std::fs::read(path).ok());
        let digest = bytes.map(|bytes| format!("@sha256:{}", hex::encode(&Sha256::digest(bytes)[..6])));
        format!("{}{}", process.name, digest.unwrap_or_default())
    };
    attachment.processes.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// Starts the processes in order, and returns when one ends.
pub(crate) async fn run(task: Task, component: Component, attachment: Attachment) -> Result<()> {
    let mut processes = Processes::new(&task, component).await?;
    for (name, content) in &attachment.files {
        let content = processes.fill(content)?;
        processes.write(name, &content)?;
    }
    for process in &attachment.processes {
        let launch = |command: &[String]| Launch {
            path: Some(command[0].clone()),
            ready: process.ready.clone(),
            ..Launch::new(&process.name).args(&command[1..]).env(&process.env)
        };
        if !process.prepare.is_empty() {
            processes.run(launch(&process.prepare)).await?;
        }
        processes.start(launch(&process.command)).await?;
    }
    task.set_ready();
    let ironic = processes.port_if_used("ironic").map(|port| format!("http://{}:{port}", task.address));
    tokio::select! {
        error = processes.wait_for_first_end() => Err(error),
        ended = metal3::ramdisk::serve(&task, ironic.clone().unwrap_or_default()), if ironic.is_some() => ended,
    }
}
