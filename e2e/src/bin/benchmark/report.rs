//! The time of `report` on a very long journal.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::measure::{Baseline, Bench, median, row};

const EVENTS: usize = 1_000_000;

/// Repeats the objects, console lines and calls of a core run's journal until it has a million events.
pub fn long_journal(bench: &Bench, rounds: u32) -> Result<()> {
    bench.run("run --out out", &[])?;
    let path = bench.path("out/events.jsonl");
    let journal = std::fs::read_to_string(&path)?;
    let (body, end) = journal.trim_end().rsplit_once('\n').context("the journal is empty")?;
    let is_bulk = |line: &&str| {
        ["object", "console", "redfish"]
            .iter()
            .any(|kind| line.split(',').nth(2) == Some(&format!(r#""type":"{kind}""#)))
    };
    let bulk: Vec<_> = body.lines().filter(is_bulk).collect();
    let mut file = BufWriter::new(File::create(&path)?);
    for (seq, line) in body.lines().chain(bulk.iter().copied().cycle()).take(EVENTS - 1).chain([end]).enumerate() {
        writeln!(file, "{{\"seq\":{seq},{}", line.split_once(',').context("a line has no seq")?.1)?;
    }
    file.into_inner()?.sync_all()?;

    let (mut reports, mut parses, mut memory) = (Vec::new(), Vec::new(), 0);
    for _ in 0..rounds {
        let report = bench.run("report out", &[])?;
        reports.push(report.seconds);
        memory = memory.max(report.runner);
        let start = Instant::now();
        for line in BufReader::with_capacity(1 << 20, File::open(&path)?).lines() {
            std::hint::black_box(serde_json::from_str::<Value>(&line?)?);
        }
        parses.push(start.elapsed().as_secs_f64());
    }
    let (report, parse) = (median(reports), median(parses));
    row(
        "`report` on 1,000,000 events",
        &format!("{report:.1} s, {memory} MB"),
        Baseline {
            name: "Parsing those lines with serde_json",
            measured: format!("{parse:.1} s"),
            ratio: Some(report / parse),
        },
        "A ratio of 2, under 300 MB",
        report <= 2.0 * parse && memory < 300,
    );
    Ok(())
}
