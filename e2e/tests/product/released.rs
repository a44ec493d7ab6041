//! What users wrote or stored with the last release still works. `e2e/released/README.md` describes the files.

use std::path::{Path, PathBuf};
use std::process::Command;

use bootproof::harness::cluster::StateFolder;
use bootproof::harness::config::Config;
use bootproof::harness::matrix::Matrix;
use bootproof::harness::timeline::Entry;
use serde_json::{Value, json};

use crate::support::{Ended, Sandbox, files_in};

fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("released").join(name)
}

fn json_in(file: &Path) -> Value {
    serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap()
}

/// Checks that `new` has every value of `old`. It may have more fields.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, old)| assert_keeps(old, &new[name], &format!("{path}.{name}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_keeps(old, new, &format!("{path}[]")));
        }
        // Parsing a float can change its last digit.
        (Value::Number(old), Value::Number(new)) if (old.as_f64().unwrap() - new.as_f64().unwrap()).abs() < 1e-9 => {}
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn every_released_scenario_keeps_its_name_and_suite() {
    assert_eq!(bootproof_released_suites::SCENARIOS.len(), 19);
    for old in bootproof_released_suites::SCENARIOS {
        let new = bootproof_suites::SCENARIOS.iter().find(|new| new.name == old.name);
        assert_eq!(new.map(|new| new.suite), Some(old.suite), "{}", old.name);
    }
}

#[test]
fn the_released_configs_and_matrix_open() {
    let configs = files_in(&released("configs"));
    assert_eq!(configs.len(), 7);
    for file in configs {
        // Unknown keys are refused, so a file that loads has lost none.
        Config::load(&file).unwrap();
    }
    Matrix::load(&released("matrix-lab.yaml")).unwrap();
}

#[test]
fn a_released_run_folder_is_read_whole_and_gives_the_same_results() {
    let sandbox = Sandbox::new();
    let mut unpack = Command::new("tar");
    unpack.arg("-xzf").arg(released("run.tar.gz")).current_dir(sandbox.path(""));
    Ended::from(unpack.output().unwrap()).exits(0);

    for line in sandbox.read("run/events.jsonl").lines() {
        let entry: Entry = serde_json::from_str(line).unwrap();
        assert_keeps(&serde_json::from_str(line).unwrap(), &json!(entry), "event");
    }

    sandbox.run("report run --out rebuilt").exits(0);
    let mut old = json_in(&sandbox.path("run/run.json"));
    // The reports are rebuilt with today's diagnoses, whose wording may differ.
    for case in old["scenarios"].as_array_mut().unwrap().iter_mut().filter(|case| case["result"] == "failed") {
        case.as_object_mut().unwrap().remove("message");
        case["diagnosis"].as_object_mut().unwrap().retain(|name, _| name == "id" || name == "component");
    }
    let rebuilt = json_in(&sandbox.path("rebuilt/run.json"));
    assert_keeps(&old, &rebuilt, "run.json");
    assert_eq!(rebuilt["scenarios"][0]["diagnosis"]["id"], "boot-order-ignored");

    let comparison = sandbox.run("compare run rebuilt").exits(0).stdout;
    assert!(comparison.contains("still-failing"), "{comparison}");
}

#[test]
fn released_state_folders_are_read_whole_and_down_takes_one() {
    for name in ["state-lab", "state-existing"] {
        let state = StateFolder::new(&released(name)).read().unwrap().unwrap();
        assert_keeps(&json_in(&released(name).join("state.json")), &json!(state), name);
    }

    // The lab has ended, as after a reboot, and has left its data folder.
    let (sandbox, mut state) = (Sandbox::new(), json_in(&released("state-lab/state.json")));
    let data = sandbox.path("tmp").join(Path::new(state["plan"]["data"].as_str().unwrap()).file_name().unwrap());
    state["plan"]["data"] = json!(data);
    for folder in [&data, &sandbox.path("state")] {
        std::fs::create_dir(folder).unwrap();
    }
    sandbox.write("state/state.json", &state.to_string());
    sandbox.run("down --state state").exits(0);
    assert!(!data.exists() && !sandbox.path("state/state.json").exists());
}
