//! Waits for a change that the BMC accepts first and makes later.

use std::time::Duration;

use super::answer::Answer;
use super::pauses::Pauses;
use super::resources::{link, text};
use super::wire::Request;
use super::{Client, Error, messages};
use crate::util::duration::brief;

/// How far a change has come.
pub(super) enum Progress {
    /// The change has ended. This is its final answer, whatever the status.
    Ended(Answer),
    /// The change was still under way when the wait ended.
    Unfinished(Error),
}

impl Progress {
    pub(super) fn finished(self) -> Result<Answer, Error> {
        match self {
            Self::Ended(answer) => Ok(answer),
            Self::Unfinished(error) => Err(error),
        }
    }
}

/// The state of the task in an answer. Dell's BMCs report a job in place of a task.
fn state(answer: &Answer) -> Option<&str> {
    answer.json["TaskState"].as_str().or(answer.json["JobState"].as_str())
}

impl Client {
    /// Follows the task that `answer` announces, if it does, for `limit` at most.
    pub(super) async fn follow_task(&self, mut answer: Answer, limit: Duration) -> Result<Progress, Error> {
        let (call, task) = (answer.call.clone(), state(&answer).and_then(|_| link(&answer.json)));
        let monitor = answer.header("location").map(str::to_owned).or_else(|| text(&answer.json["TaskMonitor"]));
        // A monitor may be gone as soon as its task has ended. The task itself stays for longer.
        let mut places = monitor.into_iter().chain(task).peekable();
        let mut pauses = Pauses::within(limit);
        while answer.refusal.is_none() {
            let state = state(&answer);
            match state {
                Some("Completed") if answer.json["TaskStatus"] != "Critical" => break,
                Some(
                    state @ ("Completed" | "Exception" | "Killed" | "Cancelled" | "Failed" | "CompletedWithErrors"),
                ) => {
                    let saw = format!("its task ended as {state}{}", self.words_of_task(&answer));
                    return Err(Error::NotDone { call, saw });
                }
                None if answer.status != 202 => break,
                _ => {}
            }
            let Some(place) = places.peek() else { break };
            if !pauses.wait(answer.retry_after()).await {
                let (state, words) = (state.unwrap_or("running"), self.words_of_task(&answer));
                let saw = format!("its task is still {state} after {}{words}", brief(limit));
                return Ok(Progress::Unfinished(Error::NotDone { call, saw }));
            }
            // A monitor's server error is the result of the change, and will not clear.
            match self.send(&Request { is_optional: true, ..Request::get(place) }).await? {
                gone if matches!(gone.status, 404 | 410) => drop(places.next()),
                next => answer = next,
            }
        }
        Ok(Progress::Ended(Answer { call, ..answer }))
    }

    fn words_of_task(&self, task: &Answer) -> String {
        if task.json["Messages"][0].is_object() || task.json["Message"].is_string() {
            format!(": {}", messages::quote(&task.json, &self.wire.redactor))
        } else {
            String::new()
        }
    }
}
