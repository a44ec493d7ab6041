//! `report.html`: one file with no script, so that it works offline and under any pipeline's content policy.

use std::io;

use serde_json::{Value, json};

use super::critical_path::CriticalPath;
use super::lanes::Track;
use super::{Case, ReportData, Verdict, change};
use crate::CaseResult;
use crate::redact::Redactor;
use crate::timeline::{CaseKind, Subject, is_named_in};
use crate::util::duration::brief_seconds;

pub(super) const FILE: &str = "report.html";
const PAGE: &str = include_str!("page.html.jinja");
const LANE: &str = include_str!("lane.html.jinja");
pub(super) const STYLE: &str = include_str!("page.css");
/// Stands for the lanes while the page is rendered. No other text can hold it, since the engine escapes `<`.
const PLACE_OF_LANES: &str = "<!-- lanes -->";
/// The most lanes that start open. With more hosts than this, only the lanes that a failure names start open.
const OPEN_LANES: usize = 3;
/// The width of a mark, in percent of a track. Closer marks are moved apart, so that each can be clicked.
const MARK_WIDTH: f64 = 0.9;
const AXIS_LABELS: u32 = 5;

/// The stretch of the run that the timeline shows, in seconds.
#[derive(Clone, Copy)]
struct Scale {
    start: f64,
    length: f64,
}

impl Scale {
    fn place(self, at: f64) -> f64 {
        percent(at - self.start, self.length)
    }
}

/// A template engine that escapes every value, and refuses a name that is not defined.
pub(super) fn engine() -> minijinja::Environment<'static> {
    let mut engine = minijinja::Environment::new();
    engine.set_auto_escape_callback(|_| minijinja::AutoEscape::Html);
    engine.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    engine
}

pub(super) fn render(data: &ReportData, redactor: &Redactor) -> io::Result<String> {
    let (summary, mut engine) = (&data.summary, engine());
    engine.add_template("lane", LANE).map_err(io::Error::other)?;
    let template = engine.get_template("lane").map_err(io::Error::other)?;

    let tries = || summary.cases.iter().flat_map(|case| case.earlier.iter().chain([case]));
    let is_blamed = |host: &Subject| {
        tries()
            .filter(|case| case.went_wrong())
            .flat_map(|case| &case.failure)
            .any(|failure| is_named_in(failure, host))
    };
    let mut hosts = data.lanes.by_host();
    hosts.sort_by_key(|(host, _)| !is_blamed(host));
    // Start the axis after the set-up, which on a real cluster takes longer than all else and involves no host.
    let marks = hosts
        .iter()
        .flat_map(|(_, tracks)| tracks)
        .flat_map(|track| track.happenings.first())
        .map(|first| first.entry.at);
    let start =
        marks.chain(summary.cases_of(CaseKind::Scenario).map(|case| case.started)).fold(summary.seconds, f64::min);
    let scale = Scale { start, length: summary.seconds - start };
    let axis: Vec<_> = (0..=AXIS_LABELS)
        .map(|part| brief_seconds(start + scale.length * f64::from(part) / f64::from(AXIS_LABELS)))
        .collect();
    let describe = |case| describe(case, data, scale);
    let mut page = json!({
        "verdict": summary.verdict(),
        "meaning": meaning(summary.verdict()),
        "tally": summary.tally(),
        "info": summary.info,
        "started": summary.info.started.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        "time": brief_seconds(summary.seconds),
        "shortfall": summary.shortfall(),
        "objections": summary.objection_lines(),
        "models": summary.models(),
        "notes": summary.notes(),
        "components": summary.components,
        "programs": summary.programs,
        "observed": summary.observed,
        "axis": axis,
        "critical_path": critical_path(&summary.critical_path),
        "failures": tries().filter(|case| case.went_wrong()).map(describe).collect::<Vec<_>>(),
        "cases": summary.cases.iter().map(describe).collect::<Vec<_>>(),
    });
    mask(&mut page, redactor);
    (page["style"], page["lanes"]) = (STYLE.into(), PLACE_OF_LANES.into());
    let page = engine.render_str(PAGE, minijinja::value::Serde(page)).map_err(io::Error::other)?;
    let (before, after) = page.split_once(PLACE_OF_LANES).unwrap_or((&page, ""));
    // The lanes are nearly all of the page. Each is rendered on its own and appended, so that none is copied again.
    let mut html = before.to_owned();
    for (index, (host, tracks)) in hosts.iter().enumerate() {
        let lane = json!({
            "index": index, "name": host.vm, "is_blamed": is_blamed(host), "axis": axis,
            "is_open": hosts.len() <= OPEN_LANES || (is_blamed(host) && index < OPEN_LANES),
            "tracks": tracks.iter().map(|one| track(one, scale, redactor)).collect::<Vec<_>>(),
        });
        html += &template.render(minijinja::value::Serde(lane)).map_err(io::Error::other)?;
    }
    Ok(html + after)
}

fn meaning(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Conformant => "Every core scenario passed, and nothing was a model.",
        Verdict::Partial => "Nothing new failed and nothing was a model, but this is not the whole proof.",
        Verdict::Rehearsal => "Nothing new failed, but some components were models or ran in the lab.",
        Verdict::Failed => "A scenario or the clean-up failed.",
        Verdict::Error => "The environment broke or the run was cut short, so the product was not judged.",
    }
}

fn critical_path(path: &CriticalPath) -> Value {
    let share = |seconds| percent(seconds, path.seconds());
    let components = path
        .main_components()
        .map(|time| json!({"name": time.component, "time": brief_seconds(time.seconds), "share": share(time.seconds)}));
    let steps = path.steps.iter().map(|wait| {
        json!({
            "name": format!("{}: {}", wait.case, wait.step),
            "component": wait.component,
            "time": brief_seconds(wait.seconds),
            "left": share(wait.started),
            "share": share(wait.seconds),
        })
    });
    json!({"components": components.collect::<Vec<_>>(), "steps": steps.collect::<Vec<_>>()})
}

fn describe(case: &Case, data: &ReportData, scale: Scale) -> Value {
    let steps = case.steps.iter().map(|step| {
        let share = percent(step.seconds, step.budget_seconds);
        let is_tight = step.is_near_budget();
        json!({
            "name": step.name,
            "used": brief_seconds(step.seconds),
            "limit": brief_seconds(step.budget_seconds),
            "budget": step.budget,
            "passed": step.passed,
            "share": share,
            "is_tight": is_tight,
        })
    });
    let planned = data.summary.info.scenarios.iter().find(|planned| planned.name == case.name);
    json!({
        "name": case.name,
        "result": case.result(),
        "remark": case.remark(),
        "time": brief_seconds(case.seconds),
        "claim": planned.map(|planned| &planned.claim),
        "failure": case.failure,
        "diagnosis": case.diagnosis,
        "explanation": case.explanation,
        "went_wrong": case.went_wrong(),
        "is_scenario": case.kind == CaseKind::Scenario,
        "has_run": case.result() != CaseResult::NotRun,
        "left": scale.place(case.started),
        "width": percent(case.seconds, scale.length),
        "steps": steps.collect::<Vec<_>>(),
    })
}

fn track(track: &Track, scale: Scale, redactor: &Redactor) -> Value {
    let changes: Vec<_> = track
        .happenings
        .iter()
        .filter_map(|happening| Some((happening.entry.at, change::describe(happening, redactor)?)))
        .collect();
    let width = MARK_WIDTH.min(100.0 / changes.len() as f64);
    let places = spread(changes.iter().map(|(at, _)| scale.place(*at)).collect(), width);
    let marks = changes.iter().zip(places).map(|((at, change), left)| {
        json!({
            "at": format!("+{at:.2}s"),
            "exact": scale.place(*at),
            "left": format!("{left:.2}"),
            "headline": change.headline,
            "lines": change.lines.join("\n"),
            "is_trouble": change.is_trouble,
        })
    });
    json!({
        "title": track.title,
        "omitted": track.omitted,
        "width": format!("{width:.2}"),
        "marks": marks.collect::<Vec<_>>(),
    })
}

/// Moves sorted positions between 0 and 100 until they are at least `width` apart.
fn spread(mut places: Vec<f64>, width: f64) -> Vec<f64> {
    let (mut least, mut most) = (0.0_f64, 100.0_f64);
    places.iter_mut().for_each(|place| (*place, least) = (place.max(least), place.max(least) + width));
    for place in places.iter_mut().rev() {
        *place = place.min(most - width);
        most = *place;
    }
    places
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { ((part / whole).clamp(0.0, 1.0) * 10_000.0).round() / 100.0 } else { 0.0 }
}

/// Masks the secrets in every string. Call this before HTML escaping, which would hide a secret from the redactor.
fn mask(json: &mut Value, redactor: &Redactor) {
    match json {
        Value::String(text) => *text = redactor.apply(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask(field, redactor)),
        _ => {}
    }
}
