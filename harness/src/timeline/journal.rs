//! `events.jsonl`: streams the timeline to it, and reads it back.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use super::{Entry, Event, FORMAT, History, Key, Mark, Stored, Timeline};
use crate::redact::Redactor;

pub(crate) const JOURNAL: &str = "events.jsonl";
/// The longest line of a journal. etcd stores no object of more than a few MiB.
const LINE_LIMIT: u64 = 16 << 20;
/// A reader keeps the last few blocks whole, for diagnoses. Of earlier blocks it keeps only what is still current.
const BLOCK_BYTES: usize = 16 << 20;
const WHOLE_BLOCKS: usize = 4;
/// About what an entry takes in memory beside its text.
const ENTRY_BYTES: usize = 300;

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

/// Reads a journal, and shows `follow` the history after each entry. A last line that was cut is left out.
pub(crate) fn read_journal(path: &Path, mut follow: impl FnMut(&History)) -> Result<History, String> {
    let shown = path.display();
    let unreadable = |cause| format!("cannot read {shown}: {cause}; give the folder of a run");
    let mut file = BufReader::with_capacity(1 << 20, std::fs::File::open(path).map_err(unreadable)?);
    let (mut history, mut line) = (History::default(), Vec::new());
    let (mut block_starts, mut block_bytes) = (VecDeque::from([0]), 0);
    for seq in 0.. {
        line.clear();
        if file.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line).map_err(unreadable)? as u64 == LINE_LIMIT {
            return Err(format!(
                "{shown}:{}: the line is longer than the limit of {} MiB: check that it is the right file",
                seq + 1,
                LINE_LIMIT >> 20
            ));
        }
        let damaged = |cause: &dyn std::fmt::Display| {
            format!("{shown}:{}: {cause}; restore the file, or cut it off before that line", seq + 1)
        };
        if seq == 0 {
            check_start(&line).map_err(|cause| format!("{shown} {cause}"))?;
        }
        match parse(&line) {
            Ok(entry) if entry.seq == seq => history.push(entry),
            Ok(entry) => return Err(damaged(&format!("it has event {}, so lines are missing or repeated", entry.seq))),
            Err(_) if !line.ends_with(b"\n") && seq > 0 => break,
            Err(cause) => return Err(damaged(&cause)),
        }
        follow(&history);
        block_bytes += line.len() + ENTRY_BYTES;
        if block_bytes > BLOCK_BYTES {
            block_bytes = 0;
            block_starts.push_back(seq + 1);
            if block_starts.len() > WHOLE_BLOCKS + 1
                && let Some(start) = block_starts.pop_front()
            {
                history.forget(start..block_starts[0]);
            }
        }
    }
    Ok(history)
}

/// The id of the run that wrote this journal, whatever the journal's format.
pub(crate) fn id_in_journal(path: &Path) -> Option<String> {
    let mut line = Vec::new();
    let file = path.is_file().then(|| std::fs::File::open(path).ok())??;
    BufReader::new(file).take(LINE_LIMIT).read_until(b'\n', &mut line).ok()?;
    let start: serde_json::Value = serde_json::from_slice(&line).ok()?;
    let is_start = start["type"] == "run-started" && start["seq"] == 0 && start["format"].is_u64();
    start["id"].as_str().filter(|_| is_start).map(str::to_owned)
}

fn check_start(first_line: &[u8]) -> Result<(), String> {
    let start: serde_json::Value = serde_json::from_slice(first_line).unwrap_or_default();
    match start["format"].as_u64().filter(|_| start["type"] == "run-started") {
        None => Err("does not begin with the start of a run: give the folder of one that began".into()),
        format => crate::files::check_format(format, FORMAT),
    }
}

/// Parses one line. Most lines hold an object, which is kept as text without being parsed.
fn parse(line: &[u8]) -> serde_json::Result<Entry> {
    #[derive(Deserialize)]
    struct ObjectLine<'a> {
        seq: usize,
        at: f64,
        r#type: &'a str,
        key: Key,
        deleted: bool,
        #[serde(borrow)]
        object: &'a RawValue,
    }

    match serde_json::from_slice(line) {
        Ok(ObjectLine { seq, at, r#type: "object", key, deleted, object }) => {
            Ok(Entry::new(seq, at, Event::Object { key, deleted, object: Stored::from_text(object) }))
        }
        _ => serde_json::from_slice(line),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::timeline::{RunInfo, Site};

    fn journal(objects: impl Iterator<Item = (String, bool, String)>) -> String {
        let timeline = Timeline::default();
        timeline.record(Event::RunStarted(RunInfo { format: FORMAT, ..RunInfo::default() }));
        for (name, deleted, text) in objects {
            let key = Key { site: Site::Management, kind: "Pod".into(), namespace: String::new(), name };
            timeline.record(Event::Object { key, deleted, object: json!({"text": text}).into() });
        }
        timeline.history().entries().iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect()
    }

    fn read(bytes: &[u8]) -> Result<History, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_journal(file.path(), |_| ())
    }

    fn live(history: &History) -> Vec<String> {
        history.all_live(usize::MAX).map(|entry| serde_json::to_string(entry).unwrap()).collect()
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_journal_cut_at_any_byte_gives_its_whole_lines(
            texts in proptest::collection::vec(".{0,12}", 1..6),
            cut: proptest::sample::Index,
        ) {
            let journal = journal(texts.into_iter().map(|text| ("a".into(), false, text)));
            let kept = &journal.as_bytes()[..cut.index(journal.len())];
            let whole = journal.match_indices('\n').filter(|(end, _)| *end <= kept.len()).count();
            let written = |history: History| {
                history.entries().iter().map(|entry| serde_json::to_string(entry).unwrap()).collect::<Vec<_>>()
            };
            assert_eq!(read(kept).map(written).unwrap_or_default(), journal.lines().take(whole).collect::<Vec<_>>());
        }

        #[test]
        fn forgetting_the_past_changes_nothing_that_is_still_true(
            writes in proptest::collection::vec(("[a-c]", proptest::bool::ANY), 0..20),
            block in 1..6_usize,
        ) {
            let journal = journal(writes.into_iter().map(|(name, deleted)| (name, deleted, String::new())));
            let mut history = History::default();
            for (seq, line) in journal.lines().enumerate() {
                history.push(parse(line.as_bytes()).unwrap());
                if seq > 0 && seq.is_multiple_of(block) {
                    history.forget(seq - block..seq);
                }
            }
            assert_eq!(live(&history), live(&read(journal.as_bytes()).unwrap()));
        }
    }
}
