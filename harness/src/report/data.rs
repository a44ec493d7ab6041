//! Collects the data of every report from a timeline, in memory or on disk.

use std::path::Path;

use super::Summary;
use super::lanes::Lanes;
use super::summarizer::Summarizer;
use crate::config::ConfigError;
use crate::timeline::{History, JOURNAL, read_journal};

/// A run's summary, and what happened to each of its hosts.
pub struct ReportData {
    /// The run's results.
    pub summary: Summary,
    pub(super) lanes: Lanes,
}

impl ReportData {
    pub(crate) fn of(history: &History) -> Self {
        let (mut summarizer, mut lanes) = (Summarizer::default(), Lanes::default());
        for entry in history.entries() {
            summarizer.take(history, entry);
            lanes.take(entry);
        }
        Self { summary: summarizer.finish_for_report(), lanes }
    }

    /// Reads the `events.jsonl` in a run's folder. A run that did not get to its end counts as interrupted.
    pub fn read(folder: &Path) -> Result<Self, ConfigError> {
        let (mut summarizer, mut lanes) = (Summarizer::default(), Lanes::default());
        let follow = |history: &History| {
            let Some(entry) = history.entries().last() else { return };
            summarizer.take(history, entry);
            lanes.take(entry);
        };
        read_journal(&folder.join(JOURNAL), follow).map_err(ConfigError)?;
        let mut summary = summarizer.finish_for_report();
        if summary.is_unfinished {
            summary.interrupted.get_or_insert_with(|| "a kill or a crash".into());
        }
        Ok(Self { summary, lanes })
    }

    /// The summary in Markdown, for a pipeline's page.
    pub fn markdown(&self) -> String {
        super::markdown(&self.summary)
    }
}
