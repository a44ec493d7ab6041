//! Histories of made-up nights. Each `run.json` has only the fields that the first release wrote.

use serde_json::{Value, json};

use super::*;

struct Nights(tempfile::TempDir);

fn case(result: &str, seconds: f64) -> Value {
    let passed = result == "passed";
    let step = json!({"name": "it boots", "seconds": seconds, "budget": "api", "budget_seconds": 60, "passed": passed});
    json!({"name": "iso-boot", "result": result, "seconds": seconds, "steps": [step]})
}

fn retried(first: &str) -> Value {
    let mut retried = case("passed", 1.0);
    retried["earlier"] = json!([case(first, 1.0)]);
    retried
}

fn night(day: u32, kubevirt: &str, case: Value) -> Value {
    let (source, version) = kubevirt.split_once(' ').unwrap();
    json!({
        "format": 1, "verdict": "partial", "id": format!("bp-{day}"), "version": "0.1.0", "cluster": "existing",
        "started": format!("2026-01-{day:02}T00:00:00Z"), "seconds": 1, "observed": {"csvs": [], "images": {}},
        "components": [{"name": "kubevirt", "source": source, "version": version}],
        "setup": [], "scenarios": [case], "cleanup": [], "leftovers": [],
    })
}

impl Nights {
    /// Saves the runs in folders whose names sort in the opposite order.
    fn of(runs: &[Value]) -> Self {
        let nights = Self(tempfile::tempdir().unwrap());
        for (index, run) in runs.iter().enumerate() {
            nights.save(&format!("{}/run.json", 99 - index), &run.to_string());
        }
        nights
    }

    fn save(&self, name: &str, content: &str) {
        write_atomically(&self.0.path().join(name), content, Access::Everyone).unwrap();
    }

    fn history(&self, wants_rehearsals: bool) -> Result<RunHistory, ConfigError> {
        RunHistory::of(&[self.0.path().to_owned()], wants_rehearsals)
    }

    fn json(&self) -> Value {
        json!(self.history(false).unwrap())
    }
}

fn trend(cases: impl IntoIterator<Item = Value>) -> Value {
    let runs: Vec<_> = (1..).zip(cases).map(|(day, case)| night(day, &format!("real v{day}"), case)).collect();
    Nights::of(&runs).json()["scenarios"][0].take()
}

#[test]
fn an_error_or_a_skip_is_neither_a_pass_nor_a_failure_nor_a_flake() {
    let plain = ["passed", "error", "skipped", "not-run", "failed"].map(|result| case(result, 1.0));
    let found = trend(plain.into_iter().chain([retried("failed"), retried("error")]));
    let counts = ["runs", "passed", "flaked", "failed", "errors", "skipped"].map(|key| found[key].as_u64().unwrap());
    assert_eq!(counts, [4, 3, 1, 1, 1, 2]);
    assert_eq!(json!([found["pass_rate"], found["flake_rate"], found["first_bad"]]), json!([0.75, 0.25, null]));
    let unjudged = trend([case("error", 1.0)]);
    assert_eq!(json!([unjudged["runs"], unjudged["pass_rate"], unjudged["first_bad"]]), json!([0, null, null]));
}

#[test]
fn the_first_bad_run_is_the_first_failure_since_the_last_pass() {
    let first_bad = |results: &[&str]| trend(results.iter().map(|result| case(result, 1.0)))["first_bad"].take();
    let found = first_bad(&["failed", "passed", "error", "failed", "skipped", "failed", "error"]);
    assert_eq!([&found["last_good"], &found["run"]], ["bp-2", "bp-4"]);
    assert_eq!(found["changed"], json!([{"component": "kubevirt", "from": "v2", "to": "v4"}]));
    let found = first_bad(&["failed", "failed"]);
    assert_eq!(json!([found["run"], found["last_good"], found["changed"]]), json!(["bp-1", null, []]));
}

#[test]
fn a_digest_or_a_source_is_a_change_and_what_one_run_did_not_see_is_none() {
    let (mut good, mut bad) = (night(1, "real v1", case("passed", 1.0)), night(2, "attached v1", case("failed", 1.0)));
    good["observed"] = json!({"csvs": [], "images": {"r/a:1": "r/a@sha256:01"}, "hosted_release": "4.21.3"});
    bad["observed"] = json!({"csvs": [], "images": {"r/a:1": "r/a@sha256:02"}});
    for (run, version) in [(&mut good, "v7"), (&mut bad, "not used")] {
        run["components"].as_array_mut().unwrap().push(json!({"name": "cdi", "source": "real", "version": version}));
    }
    assert_eq!(
        Nights::of(&[good, bad]).json()["scenarios"][0]["first_bad"]["changed"],
        json!([
            {"component": "kubevirt", "from": "real v1", "to": "attached v1"},
            {"component": "r/a", "from": "sha256:01", "to": "sha256:02"},
        ])
    );
}

#[test]
fn times_come_from_passes_alone() {
    let passes = [10, 9, 8, 7, 6, 5, 4, 3, 1, 2].map(|seconds| case("passed", seconds.into()));
    let found = trend(passes.into_iter().chain([case("failed", 60.0)]));
    let times = json!({"median": 5.5, "p90": 9.0, "max": 10.0, "latest": 2.0});
    assert_eq!(found["seconds"], times);
    assert_eq!(found["steps"], json!([{"name": "it boots", "budget_seconds": 60.0, "seconds": times}]));
}

#[test]
fn a_goal_with_the_runs_id_is_one_step_and_a_repeated_goal_is_two() {
    let found = trend([1, 2].map(|day| {
        let mut case = case("passed", 1.0);
        case["steps"][0]["name"] = format!("bp-{day}-vm boots").into();
        case["steps"] = json!([case["steps"][0], case["steps"][0]]);
        case
    }));
    let names: Vec<_> = found["steps"].as_array().unwrap().iter().map(|step| &step["name"]).collect();
    assert_eq!(names, ["RUN-vm boots", "RUN-vm boots (2)"]);
}

#[test]
fn copies_and_the_shards_of_a_merged_run_count_once_and_a_reused_id_counts_twice() {
    let mut runs = [1, 1, 2, 3, 4, 3, 5].map(|day| night(day, "real v1", case("passed", 1.0)));
    runs[2]["id"] = "bp-1".into();
    (runs[3]["shard"], runs[4]["shard"], runs[6]["shard"]) = ("1/2".into(), "2/2".into(), "1/2".into());
    runs[5]["id"] = "bp-3+bp-4".into();
    let history = Nights::of(&runs).history(false).unwrap();
    let ids: Vec<_> = history.counted.iter().map(|run| &run.file.id).collect();
    assert_eq!(ids, ["bp-1", "bp-1", "bp-3+bp-4", "bp-5"]);
}

#[test]
fn rehearsals_are_never_counted_with_real_runs() {
    let mut unbooted_lab = night(3, "real v1", case("not-run", 0.0));
    (unbooted_lab["cluster"], unbooted_lab["components"]) = ("local".into(), json!([]));
    let real = night(1, "real v1", case("passed", 1.0));
    let nights = Nights::of(&[real.clone(), night(2, "model v1", case("failed", 1.0)), unbooted_lab]);
    let counts =
        |history: &RunHistory| (history.runs, history.rehearsal, history.other_runs, history.scenarios[0].passed);
    let (real_runs, rehearsals) = (nights.history(false).unwrap(), nights.history(true).unwrap());
    assert_eq!([counts(&real_runs), counts(&rehearsals)], [(1, false, 2, 1), (2, true, 1, 0)]);
    assert!(real_runs.omissions()[0].starts_with("rehearsals left out: 2"));
    assert!(rehearsals.plain().ends_with("models, not the real operators: kubevirt"));
    assert!(Nights::of(&[real]).history(true).err().unwrap().0.contains("drop `--rehearsals`"));
}

#[test]
fn runs_are_found_at_any_depth_and_damaged_folders_are_named() {
    let nights = Nights::of(&[]);
    let run = night(1, "real v1", case("passed", 1.0)).to_string();
    nights.save("cut/run.json", &run[..100]);
    let refusal = nights.history(false).err().unwrap().0;
    assert!(refusal.starts_with("no run could be read") && refusal.contains("cut/run.json is not"), "{refusal}");

    nights.save("nested/artifacts/results/run.json", &format!("\u{feff}{run}\r\n"));
    nights.save("later/run.json", r#"{"format": 2}"#);
    nights.save("lost/junit.xml", "");
    for harmless in [".git/config", "README", "site/history.json", "nested/logs/build.log"] {
        nights.save(harmless, "");
    }
    std::os::unix::fs::symlink(".", nights.0.path().join("circle")).unwrap();
    let history = nights.history(false).unwrap();
    let damaged: Vec<_> = history.damaged.iter().map(|folder| folder.rsplit('/').next().unwrap()).collect();
    assert_eq!((history.runs, damaged), (1, vec!["cut", "later", "lost"]));
    assert!(history.omissions()[1].contains("upgrade bootproof"));
}

#[test]
fn a_runs_text_stays_text_in_the_page_and_the_table() {
    let markup = "\"><script>\u{1b}[2J";
    let mut runs =
        [night(1, "model v1", case("passed", 1.0)), night(2, &format!("model {markup}"), case("failed", 1.0))];
    for run in &mut runs {
        for field in ["/id", "/scenarios/0/name", "/scenarios/0/steps/0/name", "/components/0/name"] {
            *run.pointer_mut(field).unwrap() = format!("{field}{markup}").into();
        }
    }
    let nights = Nights::of(&runs);
    nights.save(&format!("{markup}/run.json"), "");
    let history = nights.history(false).unwrap();
    let page = page::render(&history).unwrap();
    assert!(!page.contains("<script") && page.contains("&lt;script&gt;"));
    assert!(!history.plain().contains('\u{1b}') && !history.omissions().concat().contains('\u{1b}'));
}

#[test]
fn a_rare_failure_is_not_rounded_away() {
    let shares = [(0, 5), (1, 9999), (9998, 9999), (5, 5)].map(|(part, whole)| text::share(part, whole));
    assert_eq!(shares, ["0", "1 (0.1%)", "9998 (99.9%)", "5 (100%)"]);
}
