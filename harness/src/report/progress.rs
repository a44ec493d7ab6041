//! Shows a run on stderr: a live line per case on a terminal, and a plain line per step in a pipe.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::Summary;
use super::summarizer::Summarizer;
use crate::redact::Redactor;
use crate::timeline::{Entry, Event, Mark, Timeline};
use crate::util::duration::brief_seconds;

/// In a pipe, a step says what it waits for once it has taken this long, and then whenever that changes.
const QUIET_FOR: f64 = 5.0;
const TICK: Duration = Duration::from_millis(100);

/// The process's live lines. Anything that draws a bar adds it here, so that bars do not overwrite each other.
pub fn progress_bars() -> &'static MultiProgress {
    static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    &BARS
}

/// Prints a line on stderr, above any live lines. A closed terminal or pipe must not stop the clean-up.
pub(crate) fn say(text: &str) {
    // `MultiProgress::suspend` panics when the terminal is gone. The next tick draws the live lines again.
    let _ = progress_bars().clear();
    let _ = writeln!(std::io::stderr(), "{}", crate::redact::mask(text));
}

/// Prints a run's closing lines, with its verdict.
pub(crate) fn show_end(summary: &Summary, redactor: &Redactor) {
    let folder = (!summary.info.out.is_empty()).then(|| format!("reports: {}", summary.info.out));
    summary.closing_lines().into_iter().chain(folder).for_each(|line| say_at(summary.seconds, &line, redactor));
}

fn say_at(at: f64, text: &str, redactor: &Redactor) {
    say(&format!("[{at:7.2}s] {}", redactor.apply(text)));
}

struct OpenStep {
    case: String,
    name: String,
    started: f64,
    budget_seconds: f64,
    reason: Option<String>,
    is_reported: bool,
}

struct Progress {
    timeline: Timeline,
    redactor: Redactor,
    cases: HashMap<String, ProgressBar>,
    steps: BTreeMap<usize, OpenStep>,
    summarizer: Summarizer,
    is_interrupted: bool,
}

/// Follows the timeline until the run ends.
pub(crate) async fn show_progress(timeline: Timeline, redactor: Redactor) {
    let mut progress = Progress {
        timeline: timeline.clone(),
        redactor,
        cases: HashMap::new(),
        steps: BTreeMap::new(),
        summarizer: Summarizer::default(),
        is_interrupted: false,
    };
    let mut cursor = Mark::START;
    loop {
        for entry in tokio::time::timeout(TICK, timeline.next_entries(&mut cursor)).await.unwrap_or_default() {
            progress.summarizer.take(&timeline.history(), &entry);
            if matches!(entry.event, Event::RunEnded) {
                return progress.cases.values().for_each(ProgressBar::finish_and_clear);
            }
            progress.take(&entry);
        }
        progress.refresh();
    }
}

impl Progress {
    fn take(&mut self, entry: &Entry) {
        let is_plain = progress_bars().is_hidden();
        match &entry.event {
            Event::RunStarted(info) => {
                self.print(entry.at, &format!("bootproof {}, run {}, cluster {}", info.version, info.id, info.cluster))
            }
            Event::CaseStarted { case, .. } if is_plain => self.print(entry.at, &format!("{case}: started")),
            Event::CaseStarted { case, .. } => {
                let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold} {wide_msg}")
                    .unwrap_or_else(|_| ProgressStyle::default_spinner());
                self.cases.insert(
                    case.clone(),
                    progress_bars().add(ProgressBar::new_spinner().with_style(style).with_prefix(case.clone())),
                );
            }
            Event::StepStarted { case, name, budget_seconds, .. } => {
                let step = OpenStep {
                    case: case.clone(),
                    name: name.clone(),
                    started: entry.at,
                    budget_seconds: *budget_seconds,
                    reason: None,
                    is_reported: false,
                };
                self.steps.insert(entry.seq, step);
            }
            Event::StepWaiting { step, wanted, saw } => {
                if let Some(step) = self.steps.get_mut(step) {
                    (step.reason, step.is_reported) = (Some(format!("wanted {wanted}, saw {saw}")), false);
                }
            }
            Event::StepEnded { step, passed } => {
                if let Some(step) = self.steps.remove(step).filter(|_| *passed && is_plain) {
                    self.print(entry.at, &format!("{}: {}", step.case, step.timed(entry.at)));
                }
            }
            Event::CaseEnded { case, .. } => {
                self.cases.remove(case).inspect(|bar| bar.finish_and_clear());
                let Some(case) = self.summarizer.case(case) else { return };
                let result = if case.went_wrong() {
                    case.result().to_string().to_uppercase()
                } else {
                    case.result().to_string()
                };
                let explanation =
                    if case.failure.is_some() { format!("\n{}", case.explanation) } else { String::new() };
                let time = brief_seconds(case.seconds);
                self.print(entry.at, &format!("{}: {result} in {time}{explanation}", case.name));
            }
            // The API server gives a watch on Events no bookmarks, so a quiet one expires every few minutes.
            Event::Gap { watch, cause } if watch.kind != "Event" => {
                self.print(entry.at, &format!("the watch on {} had a gap: {cause}", watch.kind))
            }
            Event::Interrupted { signal } => {
                let advice = match std::mem::replace(&mut self.is_interrupted, true) {
                    false => ": writing the reports and cleaning up; a second signal leaves at once",
                    true => "",
                };
                self.print(entry.at, &format!("interrupted by {signal}{advice}"));
            }
            _ => {}
        }
    }

    fn refresh(&mut self) {
        let now = self.timeline.elapsed().as_secs_f64();
        for (case, bar) in &self.cases {
            let oldest = self.steps.values().find(|step| step.case == *case);
            let line =
                oldest.map(|step| format!("{}  {}", step.timed(now), step.reason.as_deref().unwrap_or_default()));
            bar.set_message(self.redactor.apply(&line.unwrap_or_default()).replace('\n', " "));
            bar.tick();
        }
        if progress_bars().is_hidden() {
            let slow = self.steps.values_mut().filter(|step| now - step.started > QUIET_FOR && !step.is_reported);
            let line = |step: &mut OpenStep| {
                step.is_reported = true;
                format!(
                    "{}: waiting: {}{}",
                    step.case,
                    step.name,
                    step.reason.as_ref().map(|reason| format!("; {reason}")).unwrap_or_default()
                )
            };
            slow.map(line).collect::<Vec<_>>().iter().for_each(|line| self.print(now, line));
        }
    }

    fn print(&self, at: f64, text: &str) {
        say_at(at, text, &self.redactor);
    }
}

impl OpenStep {
    fn timed(&self, now: f64) -> String {
        format!("{} ({} of {})", self.name, brief_seconds(now - self.started), brief_seconds(self.budget_seconds))
    }
}
