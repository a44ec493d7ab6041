//! `history.html`: one file with inline plots and no script, like `report.html`.
//!
//! Every plot gives each run one unit of width, so that the plots line up.

use std::collections::BTreeMap;
use std::io;

use serde_json::{Value, json};
use strum::VariantArray;

use super::RunHistory;
use super::text::{COLUMNS, minute};
use super::trend::{Outcome, Times, Trend, changes, seen_in};
use crate::report::html::{STYLE, engine};
use crate::util::duration::brief_seconds;

const PAGE: &str = include_str!("page.html.jinja");
/// The most changes that the tooltip of one run lists. A new release can change the digest of every image.
const CHANGES_IN_A_TOOLTIP: usize = 8;
/// The height of a plot of times, in its own units.
const HEIGHT: f64 = 100.0;

pub(super) fn render(history: &RunHistory) -> io::Result<String> {
    let labels: Vec<_> =
        history.counted.iter().map(|run| format!("{}, {}", run.file.id, minute(run.file.started))).collect();
    let page = json!({
        "style": STYLE,
        "span": history.span(),
        "rehearsal": history.rehearsal,
        "models": history.models,
        "omissions": history.omissions(),
        "width": history.runs,
        "first": labels.first(),
        "last": labels.last(),
        "columns": COLUMNS,
        "outcomes": Outcome::VARIANTS.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "version_changes": version_changes(history, &labels),
        "scenarios": history.scenarios.iter().map(|trend| scenario(trend, &labels)).collect::<Vec<_>>(),
    });
    engine().render_str(PAGE, minijinja::value::Serde(page)).map_err(io::Error::other)
}

/// A mark for each run in which a version differs from the last one that was seen.
fn version_changes(history: &RunHistory, labels: &[String]) -> Vec<Value> {
    let (mut last_seen, mut marks) = (BTreeMap::new(), Vec::new());
    for (index, run) in history.counted.iter().enumerate() {
        let seen = seen_in(&run.file);
        let changed = changes(&last_seen, &seen);
        last_seen.extend(seen);
        let shown = changed.iter().take(CHANGES_IN_A_TOOLTIP);
        let mut lines: Vec<_> = shown.map(|one| format!("{}: {} → {}", one.component, one.from, one.to)).collect();
        lines.extend((changed.len() > lines.len()).then(|| format!("and {} more", changed.len() - lines.len())));
        if !lines.is_empty() {
            marks.push(json!({"x": index, "title": format!("{}\n{}", labels[index], lines.join("\n"))}));
        }
    }
    marks
}

fn scenario(trend: &Trend, labels: &[String]) -> Value {
    // Neighbouring runs with one outcome share a mark, which keeps a page of a thousand runs small.
    let rows = trend.outcomes.chunk_by(|(one, outcome), (next, other)| one + 1 == *next && outcome == other);
    let marks = rows.map(|row| {
        let (first, outcome) = row[0];
        let title = match row.len() {
            1 => format!("{outcome}: {}", labels[first]),
            count => format!("{outcome} in {count} runs\nfrom {}\nto {}", labels[first], labels[first + count - 1]),
        };
        json!({"x": first, "width": row.len(), "outcome": outcome.to_string(), "title": title})
    });
    let steps = trend.steps.iter().map(
        |step| json!({"name": step.name, "budget": brief_seconds(step.budget_seconds), "times": plot(&step.seconds)}),
    );
    let first_bad = trend
        .first_bad
        .as_ref()
        .map(|bad| json!({"since": bad.since(), "comparison": bad.comparison(), "changed": bad.changed}));
    json!({
        "name": trend.name,
        "cells": trend.cells(),
        "marks": marks.collect::<Vec<_>>(),
        "first_bad": first_bad,
        "times": trend.seconds.as_ref().map(plot),
        "steps": steps.collect::<Vec<_>>(),
    })
}

/// The figures of a time, and an SVG path with a bar for each run. The bars stand on zero, and the longest fills the
/// height. A run with no time leaves a gap.
fn plot(times: &Times) -> Value {
    let bar = |(index, seconds): &(usize, f64)| {
        let height = (HEIGHT * seconds / times.max.max(f64::MIN_POSITIVE)).clamp(1.0, HEIGHT) as u32;
        format!("M{index} {HEIGHT}v-{height}h1v{height}z")
    };
    json!({
        "median": brief_seconds(times.median),
        "p90": brief_seconds(times.p90),
        "max": brief_seconds(times.max),
        "latest": brief_seconds(times.latest),
        "path": times.samples.iter().map(bar).collect::<String>(),
    })
}
