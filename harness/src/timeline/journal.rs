//! Streams the timeline to `events.jsonl`.

use std::io;

use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use super::{Event, Mark, Timeline};
use crate::redact::Redactor;

/// Writes each entry as it comes, until the run ends.
pub(crate) async fn write_journal(timeline: Timeline, mut file: File, redactor: Redactor) -> io::Result<()> {
    let mut cursor = Mark::START;
    loop {
        let entries = timeline.next_entries(&mut cursor).await;
        let mut lines = String::new();
        for entry in &entries {
            lines += &serde_json::to_string(entry)?;
            lines.push('\n');
        }
        file.write_all(redactor.apply(&lines).as_bytes()).await?;
        file.flush().await?;
        if entries.iter().any(|entry| matches!(entry.event, Event::RunEnded)) {
            return Ok(());
        }
    }
}
