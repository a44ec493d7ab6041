//! The run's folder, and what follows the timeline into it and onto the terminal.

use std::io;
use std::path::{Path, PathBuf};

use tokio::task::JoinHandle;

use crate::config::{Config, ConfigError};
use crate::out::{self, OutFolder};
use crate::redact::Redactor;
pub(crate) use crate::report::say;
use crate::report::{self, Decision, ReportData, show_end, show_progress};
use crate::timeline::{Event, RunInfo, Timeline, write_journal};

pub(super) struct Output {
    folder: Option<OutFolder>,
    step_summary: Option<PathBuf>,
    timeline: Timeline,
    redactor: Redactor,
    journal: Option<JoinHandle<io::Result<()>>>,
    progress: JoinHandle<()>,
}

impl Output {
    /// Opens `--out`, or a new folder under `reports` if the run `needs_folder`, and names it in `info`.
    pub(super) fn open(
        config: &Config,
        info: &mut RunInfo,
        needs_folder: bool,
        timeline: &Timeline,
        redactor: &Redactor,
    ) -> Result<Self, ConfigError> {
        let default = || config.reports.join(format!("{}-{}", info.started.strftime("%Y%m%dT%H%M%SZ"), info.id));
        let (mut folder, mut journal) = (None, None);
        if let Some(path) = config.out.clone().or_else(|| needs_folder.then(default)) {
            let (taken, file) = OutFolder::for_run(&path)?;
            journal = Some(tokio::spawn(write_journal(timeline.clone(), file.into(), redactor.clone())));
            (folder, info.out) = (Some(taken), path.display().to_string());
        }
        let progress = tokio::spawn(show_progress(timeline.clone(), redactor.clone()));
        Ok(Self {
            step_summary: config.step_summary.clone().filter(|_| needs_folder),
            folder,
            timeline: timeline.clone(),
            redactor: redactor.clone(),
            journal,
            progress,
        })
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(OutFolder::path)
    }

    /// Writes the reports of a run that has not ended. They are red, so that a kill cannot leave green ones.
    pub(super) fn write_unfinished_reports(&self) {
        let Some(folder) = self.folder() else { return };
        let data = ReportData::of(&self.timeline.history());
        if let Err(cause) = data.write(folder, &self.redactor) {
            say(&format!("error: {}", unwritten(folder, &cause)));
        }
    }

    /// Ends the run, and puts one decision into the reports and onto the terminal.
    pub(super) async fn close(mut self) -> Decision {
        for event in self.folder().into_iter().flat_map(out::evidence::list) {
            self.timeline.record(event);
        }
        self.timeline.record(Event::RunEnded);
        let mut data = ReportData::of(&self.timeline.history());
        if let (Some(journal), Some(folder)) = (self.journal.take(), self.folder()) {
            let journal = journal.await.unwrap_or_else(|panic| Err(io::Error::other(panic)));
            if let Err(cause) = journal.and_then(|()| data.write(folder, &self.redactor)) {
                // Reports that were already written may be green, so remove them and try to write ones that show the
                // error.
                ReportData::files().iter().for_each(|name| drop(std::fs::remove_file(folder.join(name))));
                data.summary.unwritten = Some(unwritten(folder, &cause));
                let _ = data.write(folder, &self.redactor);
            }
        }
        let _ = self.progress.await;
        show_end(&data.summary, &self.redactor);
        if let Some(path) = &self.step_summary {
            report::append(path, &self.redactor.apply(&data.markdown()));
        }
        data.summary.decision()
    }
}

fn unwritten(folder: &Path, cause: &io::Error) -> String {
    format!(
        "cannot write reports to {}: {cause}; free some space, or choose another folder with `--out`",
        folder.display()
    )
}
