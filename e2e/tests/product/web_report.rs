//! `report DIR`, `report.html` and the schemas, from one real failure.

use serde_json::Value;

use crate::support::{Sandbox, assert_is_current, judge_with};

const REPORTS: [&str; 3] = ["run.json", "junit.xml", "report.html"];

#[test]
fn the_schemas_are_generated() {
    for (name, schema) in bootproof::harness::report::schemas() {
        assert_is_current(&format!("{}/../reports/{name}", env!("CARGO_MANIFEST_DIR")), &format!("{schema:#}\n"));
    }
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV and Chromium: run ci/test"]
fn reports_are_rebuilt_from_the_journal_alone_and_work_in_a_browser() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "hosts: [{name: worker-0, role: a, zone: a}]");
    sandbox.run("run --config config.yaml --out out --fault stuck-on-iso --scenario disk-boot").exits(1);
    judge_with("check_schemas.py", &[sandbox.path("out")]);
    sandbox.assert_junitparser_finds("out", false);
    let journal = sandbox.read("out/events.jsonl");
    let rebuild = |journal: &str| {
        std::fs::create_dir_all(sandbox.path("copy")).unwrap();
        sandbox.write("copy/events.jsonl", journal);
        sandbox.run("report copy")
    };
    assert!(rebuild(&journal).exits(0).stdout.contains("diagnosis: boot-loop"));
    for name in REPORTS {
        assert!(sandbox.read(&format!("copy/{name}")) == sandbox.read(&format!("out/{name}")), "{name} differs");
    }

    let cut = journal.rfind(r#""type":"step-started","case":"disk-boot""#).unwrap();
    assert!(rebuild(&journal[..cut]).exits(0).stdout.contains("verdict: error"));
    let run: Value = serde_json::from_str(&sandbox.read("copy/run.json")).unwrap();
    assert_eq!((&run["scenarios"][0]["result"], &run["interrupted"]), (&"error".into(), &"a kill or a crash".into()));

    rebuild(&journal.replace(r#""type":"watching""#, r#""type":"of-a-later-release""#)).exits(0);
    rebuild(&journal.replacen(r#""format":1"#, r#""format":2"#, 1)).exits(2).says("upgrade bootproof");
    rebuild(&journal.replacen(r#"{"seq":4,"#, "", 1)).exits(2).says("events.jsonl:5: ");
    rebuild("").exits(2).says("does not begin with the start of a run");
    sandbox.run("report nowhere").exits(2).says("give the folder of a run");

    rebuild(&with_hundred_hosts(&journal)).exits(0);
    let page = sandbox.read("copy/report.html");
    assert_eq!(page.matches(r#"aria-label="Agent of worker-"#).count(), 100);
    for track in ["VM", "Console", "BareMetalHost", "Agent", "Redfish"] {
        assert!(page.contains(&format!("{track} of worker-99")), "{track}");
    }
    judge_with("check_report.py", &[sandbox.path("copy/report.html")]);
}

/// The journal with all that it says of its host repeated for 99 more.
fn with_hundred_hosts(journal: &str) -> String {
    let event = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let mac = journal.lines().find_map(|line| Some(event(line)["subject"]["mac"].as_str()?.to_owned())).unwrap();
    let agent =
        journal.lines().map(event).find(|event| event["key"]["kind"] == "Agent").unwrap()["key"]["name"].to_string();
    let is_shown = |line: &&str| {
        let kinds = ["VirtualMachine", "BareMetalHost", "Agent"].map(|kind| format!(r#""kind":"{kind}","namespace""#));
        let types = ["involves", "console", "redfish"].map(|name| format!(r#""type":"{name}""#));
        kinds.iter().chain(&types).any(|mark| line[..line.len().min(130)].contains(mark))
    };
    let copies = (1..100).flat_map(|host| {
        let (mac, agent) = (&mac, &agent);
        journal.lines().filter(is_shown).map(move |line| {
            line.replace("worker-0", &format!("worker-{host}"))
                .replace(mac, &format!("02:00:00:00:00:{host:02x}"))
                .replace(agent, &format!("\"agent-{host}\""))
        })
    });
    let (body, end) = journal.trim_end().rsplit_once('\n').unwrap();
    let lines = body.lines().map(str::to_owned).chain(copies).chain([end.to_owned()]);
    lines.enumerate().map(|(seq, line)| format!("{{\"seq\":{seq},{}\n", line.split_once(',').unwrap().1)).collect()
}
