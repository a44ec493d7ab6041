//! Every row of `bootproof faults`: the scenario goes red, with that diagnosis.

use bootproof::harness::diagnosis::{Blame, Cause};
use bootproof_lab::Fault;
use serde_json::Value;

use crate::support::Sandbox;

/// One host is enough, since a fault affects every host in the same way.
const ONE_HOST: &str = "hosts: [{name: worker-0, role: database, zone: a}]";
/// For a fault that shows only beside a second Node, or a spare.
const TWO_HOSTS: &str = "hosts: [{name: worker-0, role: database, zone: a}, {name: worker-1, role: compute, zone: b}]";

fn rows(sandbox: &Sandbox, command: &str) -> Vec<Value> {
    serde_json::from_str(&sandbox.run(command).exits(0).stdout).unwrap()
}

/// Runs the scenario that must catch `fault`. The output must have `words`, or else some remedy.
fn assert_is_caught(fault: Fault, words: Option<&str>) {
    let sandbox = Sandbox::new();
    let row = rows(&sandbox, "faults --json").into_iter().find(|row| row["name"] == fault.to_string()).unwrap();
    let (scenario, cause) = (row["scenario"].as_str().unwrap(), row["diagnosis"].as_str().unwrap());
    let needs_two = scenario == "host-replacement" || fault == Fault::NodesUpgradedAtOnce;
    sandbox.write("config.yaml", if needs_two { TWO_HOSTS } else { ONE_HOST });
    let ended = sandbox.run(&format!("run --config config.yaml --out out --fault {fault} --scenario {scenario}"));
    let report = sandbox.report();
    let case = report.scenario(scenario);
    assert_eq!(case["diagnosis"]["id"], cause, "{}", ended.stderr);

    let (code, results) = match cause.parse::<Cause>().unwrap().blame() {
        Blame::Product => (1, &["failed"][..]),
        Blame::Environment => (3, &["error", "not-run"][..]),
    };
    assert!(results.contains(&case["result"].as_str().unwrap()), "{case}");
    assert!(sandbox.read("out/junit.xml").contains(&format!("type=\"{cause}\"")));
    ended.exits(code).says(words.unwrap_or("  try: "));
    sandbox.assert_nothing_survives();
}

/// Makes a test from each row of the lab's table, with the name of its variant of [`Fault`].
macro_rules! faults {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident $scenario:literal $cause:ident $($budget:ident = $seconds:literal),* $(=> $words:literal)?;
    )*) => {
        const TESTED: &[Fault] = &[$(Fault::$name),*];
        $(
            #[test]
            #[allow(non_snake_case)]
            fn $name() {
                assert_is_caught(Fault::$name, [$($words)?].first().copied());
            }
        )*
    };
}

include!("../../../lab/src/options/fault_table.rs");

#[test]
fn every_row_is_tested_and_every_scenario_has_two() {
    let sandbox = Sandbox::new();
    let faults = rows(&sandbox, "faults --json");
    let listed: Vec<Fault> = faults.iter().map(|row| row["name"].as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(listed, TESTED);
    for scenario in bootproof_suites::SCENARIOS {
        assert!(faults.iter().filter(|row| row["scenario"] == scenario.name).count() >= 2, "{}", scenario.name);
    }
}
