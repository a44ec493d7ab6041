//! The time of `history` on the runs of a thousand nights.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::measure::{Baseline, Bench, median, row};

const RUNS: usize = 1000;

/// Copies the `run.json` of a core run, with a start and an id of its own for each copy.
pub fn many_runs(bench: &Bench, rounds: u32) -> Result<()> {
    bench.run("run --out out", &[])?;
    let original = std::fs::read_to_string(bench.path("out/run.json"))?;
    let run: Value = serde_json::from_str(&original)?;
    let [id, started] = ["id", "started"].map(|key| run[key].as_str().unwrap_or_default());
    let file = |index: usize| bench.path(&format!("nights/{index}/run.json"));
    for index in 0..RUNS {
        let day = format!("{}-{:02}-{:02}T02:00:00Z", 2023 + index / 336, index / 28 % 12 + 1, index % 28 + 1);
        std::fs::create_dir_all(bench.path(&format!("nights/{index}")))?;
        std::fs::write(file(index), original.replace(id, &format!("bp-{index:06x}")).replace(started, &day))?;
    }

    let (mut histories, mut parses) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let history = bench.run("history nights --json --out site", &[])?;
        ensure!(serde_json::from_str::<Value>(&history.stdout)?["runs"] == RUNS, "history did not count every run");
        histories.push(history.seconds);
        let start = Instant::now();
        for index in 0..RUNS {
            std::hint::black_box(serde_json::from_slice::<Value>(&std::fs::read(file(index))?)?);
        }
        parses.push(start.elapsed().as_secs_f64());
    }
    let (history, parse) = (median(histories), median(parses));
    row(
        "`history` on 1,000 runs, with its page",
        &format!("{history:.2} s"),
        Baseline { name: "Parsing the same files", measured: format!("{parse:.2} s"), ratio: Some(history / parse) },
        "Under 5 s",
        history < 5.0,
    );
    Ok(())
}
