//! Several processes on one cluster: shards with `merge`, and nextest's protocol.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Ended, Report, Sandbox};

#[test]
fn shards_share_a_cluster_and_merge_into_one_run() {
    let sandbox = Sandbox::new();
    let network = "network: {bridge: br0, resolver: 192.0.2.1, \
        staticPool: {first: 192.0.2.8, last: 192.0.2.20, prefixLength: 24, gateway: 192.0.2.1}}";
    sandbox.write("config.yaml", &format!("{network}\nhosts: [{{name: only, role: a, zone: a}}]"));
    sandbox.run("up --state state --config config.yaml").exits(0);
    let shard = |index| {
        format!(
            "run --state state --config config.yaml --keep --scenario nodepool-labels \
             --scenario disk-boot --shard {index}/2 --out {index}"
        )
    };
    std::thread::scope(|threads| {
        for index in [1, 2] {
            let (sandbox, command) = (&sandbox, shard(index));
            threads.spawn(move || sandbox.run(&command).exits(0));
        }
    });
    let identities = |report: Report| {
        let interfaces = report.objects("Agent").map(|agent| &agent["status"]["inventory"]["interfaces"][0]);
        let marks = interfaces.flat_map(|interface| [&interface["macAddress"], &interface["ipV4Addresses"][0]]);
        marks.filter_map(Value::as_str).map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let [first, second] = ["1", "2"].map(|out| identities(sandbox.report_in(out)));
    assert!(first.len() == 2 && second.len() == 2 && first.is_disjoint(&second), "{first:?} {second:?}");

    assert!(sandbox.run("merge 2 1 --out merged").exits(0).stdout.contains("verdict: rehearsal (2 passed)"));
    assert!(sandbox.read("merged/junit.xml").contains("name=\"boot cluster (shard 2/2)\""));
    assert_eq!(sandbox.read("merged/report.html").matches("aria-label=\"Node of only\"").count(), 2);
    sandbox.run("merge 1 2 --out merged --require partial").exits(1).says("lower than the required");
    assert!(sandbox.read("merged/junit.xml").contains("<failure message=\"the verdict rehearsal is lower"));
    sandbox.run("merge 1 --out merged").exits(2).says("shard 2/2 is missing");
    sandbox.run("merge 1 2 1 --out merged").exits(2).says("are both shard 1/2");
    sandbox.run("merge 1 2 --out 1").exits(2).says("holds a run of its own");
    let journal = sandbox.read("2/events.jsonl");
    for (from, to, code, words) in [
        (r#""shard":"2/2""#, r#""shard":"2/3""#, 2, "shards of different runs"),
        (r#""version":"v1.9.0""#, r#""version":"v1.8.0""#, 2, "different releases of kubevirt"),
        (r#""version":"v1.9.0""#, r#""version":"not used""#, 0, ""),
        (r#""type":"run-ended""#, "", 2, "events.jsonl:"),
    ] {
        sandbox.write("2/events.jsonl", &journal.replace(from, to));
        sandbox.run("merge 1 2 --out merged").exits(code).says(words);
    }
    sandbox.write("2/events.jsonl", &journal[..journal.len() - 9]);
    sandbox.run("merge 1 2 --out merged").exits(3);
    sandbox.run("run --shard 0/2").exits(2).says("I from 1 to N");
    sandbox.run("run --shard 7/7").exits(2).says("use fewer");
}

#[test]
fn nextests_processes_share_a_lab_and_keep_their_reports_apart() {
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    let as_nextest = |arguments: &str| {
        let variables = [("NEXTEST_RUN_ID", "1"), ("BOOTPROOF_STATE", "state"), ("BOOTPROOF_OUT", "out")];
        Ended::from(sandbox.command(arguments).envs(variables).env_remove("PWD").output().unwrap()).exits(0).stdout
    };
    let listed = as_nextest("--list --format terse");
    assert!(
        listed.starts_with("iso-boot: test\nbmc-power-cycle: test\n")
            && listed.lines().all(|line| line.ends_with(": test")),
        "{listed}"
    );
    assert_eq!(as_nextest("--list --format terse --ignored"), "");
    let scenarios = ["iso-boot", "bmc-power-cycle"];
    std::thread::scope(|threads| {
        for name in scenarios {
            let as_nextest = &as_nextest;
            threads.spawn(move || as_nextest(&format!("{name} --nocapture --exact")));
        }
    });
    let mut gated = sandbox.command("reachable --exact --require partial");
    gated.envs([("NEXTEST_RUN_ID", "1"), ("BOOTPROOF_STATE", "state")]).env_remove("PWD");
    assert!(Ended::from(gated.output().unwrap()).exits(1).stdout.contains("test result: FAILED. 1 passed; 1 failed"));
    for name in scenarios {
        assert_eq!(sandbox.report_in(&format!("out/{name}")).results("scenarios"), [format!("{name}: passed")]);
    }
}
