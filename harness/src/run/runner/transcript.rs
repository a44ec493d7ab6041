//! Shows what a provider's long tools print as the progress of a case, and saves all of it as evidence.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Runner;
use crate::Outcome;
use crate::program::{self, Listener};
use crate::redact::Redactor;
use crate::timeline::evidence::folder_of;
use crate::timeline::{Event, Timeline};

struct Transcript {
    case: &'static str,
    folder: Option<PathBuf>,
    timeline: Timeline,
    redactor: Redactor,
    running: Mutex<Option<Running>>,
}

struct Running {
    /// What the case waits for, such as `kcli to end`.
    wanted: String,
    /// The `seq` of the step that runs the program, if the case has steps.
    step: Option<usize>,
    log: Option<File>,
    last_line: String,
}

impl Runner {
    /// Does `work` for `case`. The output of each long tool goes to `evidence/<case>/<tool>.log` in `out`.
    pub(super) async fn transcribed<T>(
        &self,
        case: &'static str,
        out: Option<&Path>,
        work: impl Future<Output = Outcome<T>>,
    ) -> Outcome<T> {
        // Hide the pull secret and passwords now, since the tools may print them before any scenario has read them.
        crate::config::pull_secret::hide_configured(&self.config, &self.redactor);
        let passwords = self.config.openshift.parameters.iter().filter(|(key, _)| key.contains("password"));
        passwords.filter_map(|(_, value)| value.as_str()).for_each(|password| self.redactor.hide(password));

        let transcript = Arc::new(Transcript {
            case,
            folder: out.map(|out| out.join(folder_of(case))),
            timeline: self.timeline.clone(),
            redactor: self.redactor.clone(),
            running: Mutex::default(),
        });
        let outcome = program::with_listener(transcript.clone(), work).await;
        // A tool that has not ended was cut short by the budget.
        outcome.map_err(|failure| match transcript.running.lock().take() {
            Some(running) => failure.with(running.wanted, running.last_line),
            None => failure,
        })
    }
}

impl Transcript {
    fn write(&self, running: &mut Running, text: &str) {
        if let Some(Err(cause)) = running.log.as_mut().map(|log| writeln!(log, "{}", self.redactor.apply(text))) {
            tracing::warn!("cannot save the output of \"{}\": {cause}", self.case);
            running.log = None;
        }
    }
}

impl Listener for Transcript {
    fn started(&self, program: &str, typed: &str) {
        let open = |folder: &PathBuf| {
            let log = std::fs::create_dir_all(folder)
                .and_then(|()| File::options().create(true).append(true).open(folder.join(format!("{program}.log"))));
            log.inspect_err(|cause| tracing::warn!("cannot save the output of {program}: {cause}")).ok()
        };
        let step = self.timeline.history().entries().iter().rev().find_map(|entry| match &entry.event {
            Event::StepStarted { case, .. } if case == self.case => Some(entry.seq),
            _ => None,
        });
        let log = self.folder.as_ref().and_then(open);
        let mut running = Running { wanted: format!("{program} to end"), step, log, last_line: "no output".into() };
        self.write(&mut running, &format!("$ {typed}"));
        *self.running.lock() = Some(running);
    }

    fn printed(&self, lines: &[String]) {
        let mut running = self.running.lock();
        let (Some(running), Some(last)) = (running.as_mut(), lines.last()) else { return };
        self.write(running, &lines.join("\n"));
        running.last_line = self.redactor.apply(last.trim());
        if let Some(step) = running.step {
            let (wanted, saw) = (running.wanted.clone(), running.last_line.clone());
            self.timeline.record(Event::StepWaiting { step, wanted, saw });
        }
    }

    fn ended(&self, status: ExitStatus) {
        if let Some(mut running) = self.running.lock().take() {
            self.write(&mut running, &format!("({status})"));
        }
    }
}
