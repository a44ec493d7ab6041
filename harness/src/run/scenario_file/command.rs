//! The step `run`.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::client::Kube;
use crate::fleet::Hosted;
use crate::program::{self, Listener};
use crate::redact::Redactor;
use crate::timeline::evidence::folder_of;
use crate::util::duration::brief;
use crate::{Budget, Context, Failure, Outcome};

/// The most output of one command that is kept.
const OUTPUT_LIMIT: usize = 16 << 20;

/// A command with its placeholders filled in.
pub(super) struct Command<'a> {
    pub(super) words: Vec<String>,
    pub(super) folder: PathBuf,
    /// The step's place in its scenario, from 1.
    pub(super) number: usize,
    pub(super) hosted: Option<&'a Hosted>,
}

impl Command<'_> {
    /// Runs the command as a step, which fails unless it exits 0 within the budget.
    pub(super) async fn run(&self, cx: &Context, goal: &str, budget: Budget) -> Outcome {
        let kubeconfig = |kube: &Kube| {
            let file = kube.kubeconfig_file();
            file.map_err(|cause| Failure::error(format!("cannot write a kubeconfig: {cause}; set TMPDIR")))
        };
        let (management, hosted) = (kubeconfig(cx.kube())?, self.hosted.map(|it| kubeconfig(it.kube())).transpose()?);
        let mut command = tokio::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(&self.folder).env("KUBECONFIG", management.path());
        command.envs(hosted.iter().map(|file| ("HOSTED_KUBECONFIG", file.path())));

        let file =
            cx.run.out.as_ref().map(|out| out.join(folder_of(cx.name())).join(format!("steps/{}.log", self.number)));
        let log = Arc::new(Log { file, redactor: cx.run.redactor.clone(), output: Mutex::default() });
        let action = async {
            let ended = program::with_listener(log.clone(), program::follow(&mut command)).await;
            // A program that could not start says nothing about the product.
            ended.map_err(
                |cause| if log.output.lock().has_ended { Failure::failed(cause) } else { Failure::error(cause) },
            )
        };
        cx.act(goal, budget, action).await.map_err(|failure| match failure.origin().filter(|it| it.timed_out) {
            Some(origin) => {
                let limit = brief(cx.run.budgets.limit(budget));
                let last = log.output.lock().last_line.clone().unwrap_or("no output".into());
                let summary = format!("\"{goal}\" did not end within {limit} (budget {budget}), and was killed");
                Failure::failed(summary).with("exit status 0", last).at(origin.clone())
            }
            None => failure,
        })
    }
}

/// A command's output. It is saved when dropped, so also when the command was cut short.
struct Log {
    file: Option<PathBuf>,
    redactor: Redactor,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Output {
    text: String,
    is_cut: bool,
    last_line: Option<String>,
    has_ended: bool,
}

impl Listener for Log {
    fn started(&self, _: &str, typed: &str) {
        self.output.lock().text = format!("$ {typed}\n");
    }

    fn printed(&self, lines: &[String]) {
        let mut output = self.output.lock();
        output.last_line = lines.last().cloned();
        if output.text.len() < OUTPUT_LIMIT {
            output.text += &(lines.join("\n") + "\n");
        } else if !std::mem::replace(&mut output.is_cut, true) {
            output.text += &format!("(the output past {} MiB is left out)\n", OUTPUT_LIMIT >> 20);
        }
    }

    fn ended(&self, status: ExitStatus) {
        let mut output = self.output.lock();
        output.text += &format!("({status})\n");
        output.has_ended = true;
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let Some(file) = &self.file else { return };
        if let Err(cause) = crate::evidence::store(file, self.output.get_mut().text.as_bytes(), &self.redactor) {
            tracing::warn!("cannot save the evidence {}: {cause}", file.display());
        }
    }
}
