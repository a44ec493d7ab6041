//! Real programs in a model's place. They run as that model's pod, so its log, readiness and crash are theirs.

mod placeholders;
mod process;
mod proxy;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::routing::get;
use bootproof_harness::config::{Attachment, ConfigError};
use bootproof_harness::names::COMPONENTS;
use bootproof_harness::scenario::unknown_name;
use sha2::{Digest, Sha256};

use self::placeholders::Placeholders;
use self::process::Running;
use crate::models::{Program, images, metal3};
use crate::node::Task;
use crate::serve::Server;

/// By component.
pub(crate) type Attachments = BTreeMap<String, Attachment>;

/// The component whose work a model does, if a process could do it instead. KubeVirt's model runs the guests.
pub(crate) fn component_of(program: Program) -> Option<&'static str> {
    Some(match program {
        Program::Olm => "olm",
        Program::CdiController => "cdi",
        Program::KubevirtbmcController => "kubevirtbmc",
        Program::BaremetalOperator => "metal3",
        Program::AssistedService => "assisted",
        Program::CapiProvider => "capi-agent",
        Program::HypershiftOperator => "hypershift",
        _ => return None,
    })
}

/// Refuses what could not be started.
pub(crate) fn check(attachments: &Attachments) -> Result<(), ConfigError> {
    for (component, attachment) in attachments {
        if !COMPONENTS.contains(&component.as_str()) {
            return Err(unknown_name("component", component, COMPONENTS, "docs/attaching.md"));
        }
        check_one(component, attachment)
            .map_err(|error| ConfigError(format!("`local.attach.{component}`: {error:#}")))?;
    }
    Ok(())
}

fn check_one(component: &str, attachment: &Attachment) -> Result<()> {
    ensure!(component != "kubevirt", "its model runs the guests, so no process can take its place: use a real cluster");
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

/// The programs that must exist. One in the working folder is written only when the component starts.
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
pub(crate) async fn run(task: Task, component: &str, attachment: Attachment) -> Result<()> {
    let folder = task
        .options
        .data
        .join("attached")
        .join(format!("{component}-{}", &task.pod.metadata.uid.as_deref().unwrap_or("00000")[..5]));
    std::fs::create_dir_all(folder.join("public"))?;
    let (proxy, public) = tokio::try_join!(proxy::serve(&task), serve_folder(&task, &folder))?;
    let mut values = Placeholders::new(&task, &folder, &public.url)?;
    for (name, content) in &attachment.files {
        std::fs::write(folder.join(name), values.fill(content)?)?;
    }

    let mut running = Vec::new();
    for process in &attachment.processes {
        let mut env = proxy::environment(&task, &proxy);
        env.insert("KUBECONFIG".into(), values.fill("{kubeconfig}")?);
        for (name, value) in &process.env {
            env.insert(name.clone(), values.fill(value)?);
        }
        let mut start = |command: &[String]| {
            let words: Vec<_> = command.iter().map(|word| values.fill(word)).collect::<Result<_>>()?;
            Running::start(&task, &process.name, &words, &env, &folder)
        };
        if !process.prepare.is_empty() {
            start(&process.prepare)?.succeeds().await?;
        }
        running.push(start(&process.command)?);
        if let Some(url) = &process.ready {
            tokio::select! {
                error = first_end(&mut running) => return Err(error),
                answered = answers(values.fill(url)?) => answered?,
            }
        }
    }
    task.set_ready();
    let ironic = values.port_if_used("ironic").map(|port| format!("http://{}:{port}", task.address));
    tokio::select! {
        error = first_end(&mut running) => Err(error),
        ended = metal3::ramdisk::serve(&task, ironic.clone().unwrap_or_default()), if ironic.is_some() => ended,
    }
}

async fn first_end(running: &mut [Running]) -> anyhow::Error {
    futures::future::select_all(running.iter_mut().map(|process| Box::pin(process.ended()))).await.0
}

async fn answers(url: String) -> Result<()> {
    let url = url::Url::parse(&url).with_context(|| format!("`ready` is {url:?}, which is not a URL"))?;
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?;
    while !client.get(url.clone()).send().await.is_ok_and(|answer| answer.status().is_success()) {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Serves the folder `public`, as the web server beside Ironic does.
async fn serve_folder(task: &Task, folder: &Path) -> Result<Server> {
    let public = folder.join("public");
    let serve = move |axum::extract::Path(path): axum::extract::Path<String>| async move {
        let is_inside = Path::new(&path).components().all(|part| matches!(part, std::path::Component::Normal(_)));
        images::respond(if is_inside { tokio::fs::read(public.join(path)).await.ok() } else { None }, 0)
    };
    Server::http(task, Router::new().route("/{*path}", get(serve))).await
}
