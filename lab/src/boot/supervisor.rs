//! The process that owns the lab: the control plane, the guests and the models.

use std::io::{BufRead, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bootproof_harness::cluster::Settings;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::infra::sandbox;
use crate::options::Options;

pub(crate) const SUPERVISE_ARGUMENT: &str = "--supervise-bootproof-lab";
/// The line that tells the supervisor to outlive its parent.
pub(crate) const DETACH: &str = "detach";
pub(crate) const LOG_FILE: &str = "lab.log";
pub(crate) const PID_FILE: &str = "pid";

/// The supervisor's one line of output: a kubeconfig and settings, or why there are none.
pub(crate) type Answer = Result<(String, Settings), String>;

/// Runs the lab's supervisor or one of its helper commands if this process's arguments ask for that, and returns the
/// exit code.
///
/// The lab starts the current program again, so that a test binary or another crate's `main` needs no second file.
pub fn supervise_if_asked() -> Option<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).take(2).collect();
    let ended = match &arguments[..] {
        [first] if first == SUPERVISE_ARGUMENT => supervise().map(|()| ExitCode::SUCCESS),
        [first, address] if first == crate::rack::OPERATE_ARGUMENT => crate::rack::operate(&address.to_string_lossy()),
        [first, file] if first == sandbox::CONTAIN_ARGUMENT => {
            sandbox::Container::become_program(file.as_ref()).map(|never| match never {})
        }
        [first] if first == sandbox::PROBE_ARGUMENT => sandbox::probe().map(|()| ExitCode::SUCCESS),
        _ => return None,
    };
    Some(ended.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::FAILURE
    }))
}

fn supervise() -> Result<()> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let options: Options =
        serde_json::from_str(&line).context("the supervisor is started by bootproof, and not by hand")?;
    let data = options.data.clone();
    if !options.real.is_empty() {
        // This comes before any thread starts, so that every thread is in the lab's network namespace.
        sandbox::isolate()?;
    }

    let orphaned = CancellationToken::new();
    let on_close = orphaned.clone();
    std::thread::spawn(move || {
        if !std::io::stdin().lock().lines().map_while(Result::ok).any(|line| line == DETACH) {
            on_close.cancel();
        }
    });

    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        std::fs::write(data.join(PID_FILE), std::process::id().to_string())?;
        tokio::select! {
            () = serve(options) => {}
            () = orphaned.cancelled() => {}
            _ = terminate.recv() => {}
        }
        anyhow::Ok(())
    });
    // Dropping the tasks kills every child. They are reaped here, since a container's first process may never do it.
    drop(runtime);
    while !matches!(rustix::process::wait(rustix::process::WaitOptions::empty()), Err(rustix::io::Errno::CHILD)) {}
    if orphaned.is_cancelled() {
        let _ = remove_data(&data);
    }
    served
}

/// Removes the data folder. The log goes last, because a concurrent `down` recognises a lab's folder by its log.
pub(crate) fn remove_data(data: &std::path::Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(data)? {
        let path = entry?.path();
        if !path.ends_with(LOG_FILE) {
            std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path))?;
        }
    }
    std::fs::remove_dir_all(data)
}

/// Boots the lab, answers the parent, and keeps the lab alive. It returns only if the boot failed.
async fn serve(options: Options) {
    let booted = super::sequence::boot(options).await;
    let answer: Answer = booted
        .as_ref()
        .map(|running| (running.kubeconfig.clone(), running.settings.clone()))
        .map_err(|error| format!("{error:#}"));
    if let Ok(line) = serde_json::to_string(&answer) {
        // A parent that has gone shows as a closed pipe.
        let _ = writeln!(std::io::stdout(), "{line}");
    }
    if let Ok(running) = booted {
        running.supervise().await;
    }
}
