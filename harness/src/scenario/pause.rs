//! `--pause-before` and `--pause-on-failure`: holds the whole run until the user presses Enter.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Run;
use super::access::Access;
use crate::assert::Gate;
use crate::client::Kube;
use crate::config::Config;
use crate::report::say;
use crate::timeline::{Event, Mark, Timeline};

/// What a run keeps for its pauses.
#[derive(Default)]
pub(crate) struct Pauses {
    /// Each value of `--pause-before`, with each case that it has paused.
    matched: Mutex<BTreeSet<(String, String)>>,
    /// The connection to each hosted cluster that has become available, by its name.
    hosted: Mutex<BTreeMap<String, Kube>>,
}

impl Pauses {
    /// Whether a value of `--pause-before` matches this step, and has matched no earlier step of its case.
    fn is_first_match(&self, config: &Config, case: &str, goal: &str) -> bool {
        let step = format!("{case}: {goal}").to_lowercase();
        let mut matched = self.matched.lock();
        let earlier = matched.len();
        let matching = config.pause_before.iter().filter(|wanted| step.contains(&wanted.to_lowercase()));
        matched.extend(matching.map(|wanted| (wanted.clone(), case.to_owned())));
        matched.len() > earlier
    }

    /// Warns of each value of `--pause-before` that has paused nothing, with the step whose name is nearest to it.
    pub(crate) fn warn_of_unmatched(&self, config: &Config, timeline: &Timeline) {
        let matched = self.matched.lock();
        for wanted in config.pause_before.iter().filter(|wanted| matched.iter().all(|(other, _)| other != *wanted)) {
            let history = timeline.history();
            let goals = history.entries().iter().filter_map(|entry| match &entry.event {
                Event::StepStarted { name, .. } => Some((strsim::sorensen_dice(wanted, name), name)),
                _ => None,
            });
            let nearest = goals.filter(|(score, _)| *score > 0.4).max_by(|left, right| left.0.total_cmp(&right.0));
            let hint = nearest.map(|(_, goal)| format!("the nearest is {goal:?}, and ")).unwrap_or_default();
            say(&format!(
                "warning: `--pause-before {wanted:?}` matched no step after the cluster's boot: {hint}run.json lists them"
            ));
        }
    }
}

impl Gate for Run {
    fn wait_for_turn<'a>(&'a self, case: &'a str, goal: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            self.timeline.wait_while_paused().await;
            if self.shared::<Pauses>().is_first_match(&self.config, case, goal) {
                self.pause(case, &format!("before \"{goal}\"")).await;
            }
        })
    }
}

impl Run {
    /// Keeps the connection to a hosted cluster, whose kubeconfig a pause then offers.
    pub(crate) fn offer_hosted(&self, name: &str, kube: &Kube) {
        if self.config.pause_on_failure || !self.config.pause_before.is_empty() {
            self.shared::<Pauses>().hosted.lock().insert(name.to_owned(), kube.clone());
        }
    }

    /// Stops the clock, says how to reach the clusters and the BMCs, and waits for the user. A signal ends the pause.
    pub(crate) async fn pause(&self, case: &str, when: &str) {
        /// The line that is being read from standard input. Its lock also makes pauses take turns.
        static LINE: tokio::sync::Mutex<Option<oneshot::Receiver<bool>>> = tokio::sync::Mutex::const_new(None);
        let pause = async {
            let mut line = LINE.lock().await;
            let (_stopped, began) = (self.timeline.stop_clock(), std::time::Instant::now());
            let hosted = self.shared::<Pauses>().hosted.lock().clone();
            let access = Access::open(self, hosted).await;
            say(&format!("{case}: paused {when}\n{access}Press Enter to go on, or Ctrl-C to stop and clean up."));
            let is_answered = line.get_or_insert_with(read_line).await.unwrap_or(false);
            *line = None;
            let why = if is_answered { "" } else { ", since standard input has ended and nobody can answer" };
            say(&format!("{case}: going on{why}"));
            self.timeline.record(Event::Paused { case: case.to_owned(), seconds: began.elapsed().as_secs_f64() });
        };
        tokio::select! {
            biased;
            () = wait_for_interruption(&self.timeline) => {}
            () = pause => {}
        }
    }
}

/// Reads a line of standard input, and tells whether there was one. Tokio's own reader would keep the process from
/// exiting while it waits, so this has a thread of its own.
fn read_line() -> oneshot::Receiver<bool> {
    let (answer, line) = oneshot::channel();
    std::thread::spawn(move || answer.send(std::io::stdin().lock().skip_until(b'\n').is_ok_and(|length| length > 0)));
    line
}

/// Waits until a signal or the deadline has ended the run, which may be so already.
async fn wait_for_interruption(timeline: &Timeline) {
    let mut cursor = Mark::START;
    while !timeline.next_entries(&mut cursor).await.iter().any(|it| matches!(it.event, Event::Interrupted { .. })) {}
}
