//! A faulty proxy between the runner and the API server never changes what a run says about the product.

use serde_json::Value;

use crate::proxy::{Fault, Proxy, Rule};
use crate::soak::setting;
use crate::support::{Ended, Sandbox};

const FAULTS_PER_RUN: usize = 4;
/// Words that select the requests to inject faults into, each with about how many such requests a run sends.
const TARGETS: &[(&str, usize)] = &[
    ("", 150),
    ("PATCH ", 6),
    ("PUT ", 5),
    ("DELETE ", 6),
    ("watch=true", 9),
    ("follow=true", 9),
    ("/portforward", 3),
];

struct Bench {
    proxy: Proxy,
    sandbox: Sandbox,
}

impl Bench {
    fn start(lab_options: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("go", "");
        sandbox.run(&format!("run --state state --keep --out out --scenario forwarded {lab_options}")).exits(0);
        let budgets = "{never-window: 300ms, api: 20s, grace: 20s, power: 30s, first-boot: 30s, removal: 1m}";
        sandbox.write("config.yaml", &format!("probe: {{size: 2Mi}}\nbudgets: {budgets}"));
        Self { proxy: Proxy::start(&sandbox), sandbox }
    }

    fn run(&self, scenarios: &str, rules: Vec<Rule>) -> Ended {
        self.proxy.follow(rules);
        let cluster = "--cluster existing --kubeconfig proxy.kubeconfig --state proxied";
        self.sandbox.run(&format!("run {cluster} --config config.yaml --out out {scenarios}"))
    }

    /// Checks that the last run has left nothing, or has failed its clean-up and `down` finishes it.
    fn assert_nothing_is_left(&self) {
        let run = self.sandbox.report().run;
        self.proxy.follow(Vec::new());
        if run["cleanup"].as_array().unwrap().iter().any(|case| case["result"] != "passed") {
            self.sandbox.run("down --state proxied").exits(0);
        }
        let kinds = "namespaces,vm,vmi,dv,pvc,pods,secrets,virtualmachinebmcs";
        let objects = self.sandbox.kubectl(&format!("get {kinds} --all-namespaces --output name"));
        assert!(!objects.contains(run["id"].as_str().unwrap()), "{objects}");
    }
}

fn random_rule(random: &mut fastrand::Rng) -> Rule {
    let (words, count) = TARGETS[random.usize(..TARGETS.len())];
    let fault = match random.u8(..8) {
        0 => Fault::Status(random.choice([401, 429, 500, 503, 504]).unwrap()),
        1 => Fault::Page(random.choice([200, 302, 403, 404, 408, 502, 503]).unwrap()),
        2 => Fault::Reset,
        3 => Fault::Stall,
        4 => Fault::CutAfter(0),
        5 => Fault::CutAfter(if words == "/portforward" || words.contains("=true") { random.usize(1..4) } else { 0 }),
        6 => Fault::SilentAfter(if words == "/portforward" || words.contains("=true") { random.usize(..4) } else { 0 }),
        _ => Fault::DropAll,
    };
    Rule { words, spare: random.usize(..count), times: 1, fault }
}

/// Runs two scenarios until half of `BOOTPROOF_TEST_FAULTS` seeded faults have been injected.
///
/// `defect` is the diagnosis of the one defect that the lab has in `bmc-power-cycle`, if it has one.
fn run_under_faults(bench: &Bench, defect: Option<&str>) {
    let seed = setting("BOOTPROOF_TEST_SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed * 2 + u64::from(defect.is_some()));
    let (mut faults, mut runs, mut errors) = (0, 0, 0);
    while faults * 2 < setting("BOOTPROOF_TEST_FAULTS", 6) as usize {
        let rules = (0..FAULTS_PER_RUN).map(|_| random_rule(&mut random)).collect();
        let ended = bench.run("--scenario iso-boot --scenario bmc-power-cycle", rules);
        let (hits, report) = (bench.proxy.hits(), bench.sandbox.report());
        let account = format!("seed {seed}, run {runs}: exit {} after {hits:#?}\n{}", ended.code, ended.stderr);
        let cases = ["setup", "scenarios", "cleanup"].iter().flat_map(|phase| report.run[phase].as_array().unwrap());
        let cases: Vec<&Value> = cases.collect();
        for case in &cases {
            let (result, diagnosis) = (case["result"].as_str().unwrap(), case["diagnosis"]["id"].as_str());
            let defect = defect.filter(|_| case["name"] == "bmc-power-cycle");
            let is_right = match result {
                "failed" => defect.is_some() && diagnosis == defect,
                "passed" => defect.is_none(),
                "error" => matches!(diagnosis, None | Some("lost-sight")),
                _ => result == "not-run",
            };
            assert!(is_right, "{} is {result} ({diagnosis:?}); {account}", case["name"]);
        }
        let has = |result| cases.iter().any(|case| case["result"] == result);
        assert_eq!(ended.code, if has("failed") { 1 } else { 3 * i32::from(has("error")) }, "{account}");
        bench.assert_nothing_is_left();
        for case in cases.iter().filter(|case| case["result"] == "error") {
            println!("run {runs}: {} ended as an error: {}", case["name"], case["message"]);
        }
        (faults, runs, errors) = (faults + hits.len(), runs + 1, errors + usize::from(has("error")));
    }
    println!("seed {seed}: {faults} faults in {runs} runs, of which {errors} had an error");
}

#[test]
fn seeded_faults_are_never_blamed_on_the_product() {
    run_under_faults(&Bench::start(""), None);
}

#[test]
fn seeded_faults_never_hide_a_defect() {
    // This defect shows only as a line on the console, so a run that missed the line would pass.
    run_under_faults(&Bench::start("--fault bmc-forced-is-graceful"), Some("bmc-force-off-graceful"));
}

#[test]
fn a_run_recovers_from_single_faults_and_names_those_that_last() {
    let bench = Bench::start("");
    let once = |words, fault| Rule { words, spare: 0, times: 1, fault };
    let always = |words, fault| Rule { words, spare: 0, times: usize::MAX, fault };

    let rules = vec![
        once("PATCH ", Fault::Status(500)),
        once("/start", Fault::CutAfter(0)),
        once("/start", Fault::Page(504)),
        once("follow=true", Fault::SilentAfter(0)),
        once("DELETE ", Fault::Page(404)),
    ];
    bench.run("--scenario iso-boot", rules).exits(0);
    assert_eq!(bench.proxy.hits().len(), 5);
    bench.assert_nothing_is_left();

    bench.run("--scenario iso-boot", vec![always("DELETE ", Fault::Page(404))]).exits(3).says("A gateway's page");
    bench.assert_nothing_is_left();

    let retyped = Fault::Replace(r#""ready":true"#, r#""ready":"on""#);
    let ended = bench.run("--scenario iso-boot", vec![always("/virtualmachines?", retyped)]);
    ended.exits(3).says("has a field of an unexpected type: status.ready");
    assert_eq!(bench.sandbox.report().scenario("iso-boot")["diagnosis"]["id"], "field-type-changed");
    assert!(bench.sandbox.report().results("cleanup").contains(&"remove objects: passed".into()));
    bench.assert_nothing_is_left();
}
