//! Runs the binary in a folder of its own, and checks that nothing of a run outlives it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use bootproof::harness::Suite;
use serde_json::Value;

pub struct Sandbox(tempfile::TempDir);

/// A command that has ended.
pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in:\n{}", self.stderr);
        self
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Puts a shell script on the binary's `PATH`. It appends its name and arguments to the file `calls`.
    pub fn stand_in(&self, name: &str, script: &str) {
        use std::os::unix::fs::PermissionsExt;

        let path = self.path("bin").join(name);
        std::fs::create_dir_all(self.path("bin")).unwrap();
        std::fs::write(
            &path,
            format!("#!/bin/sh\ncd '{}'\necho {name} \"$@\" >>calls\n{script}\n", self.0.path().display()),
        )
        .unwrap();
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The binary, with `arguments` split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        // A copy of the binary lets a long run of the tests go on beside a build.
        let program =
            std::env::var_os("BOOTPROOF_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_bootproof-under-test").into());
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("TMPDIR", self.path("tmp")).env("XDG_DATA_HOME", self.path("data"));
        for variable in ["ARTIFACT_DIR", "SHARED_DIR", "GITHUB_STEP_SUMMARY", "NEXTEST_RUN_ID"] {
            command.env_remove(variable);
        }
        // Stand-ins for other programs come first.
        let path = std::env::var_os("PATH").unwrap_or_default();
        command.env(
            "PATH",
            std::env::join_paths([self.path("bin")].into_iter().chain(std::env::split_paths(&path))).unwrap(),
        );
        command
    }

    pub fn run(&self, arguments: &str) -> Ended {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs a staged scenario, and calls `meanwhile` while that waits for the file `go`.
    pub fn run_staged(&self, arguments: &str, meanwhile: impl FnOnce()) -> Ended {
        let _ = std::fs::remove_file(self.path("go"));
        let log = std::fs::File::create(self.path("stderr")).unwrap();
        let mut run = Background::start(self.command(arguments).stderr(log));
        wait_until("it is staged", || {
            let log = self.read("stderr");
            assert!(!log.contains("verdict:"), "{log}");
            log.contains("it is staged")
        });
        meanwhile();
        std::fs::File::options().create(true).append(true).open(self.path("go")).unwrap();
        Ended { code: run.0.wait().unwrap().code().unwrap(), stdout: String::new(), stderr: self.read("stderr") }
    }

    /// Starts the binary, and returns once it has printed `words`.
    pub fn start_until(&self, arguments: &str, words: &str) -> Child {
        let mut child = self.command(arguments).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.contains(words)), "it ended without saying {words:?}");
        std::thread::spawn(|| lines.count());
        child
    }

    pub fn kubectl_command(&self, arguments: &str) -> Command {
        let program = block_on(bootproof_lab::assets::KUBERNETES_CLIENT.obtain("kubectl")).unwrap();
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .env("KUBECONFIG", self.path("state/kubeconfig"))
            .env("KUBECACHEDIR", self.path("kube-cache"));
        command
    }

    /// What kubectl prints, against the lab in the folder `state`.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        Ended::from(self.kubectl_command(arguments).output().unwrap()).exits(0).stdout
    }

    /// Runs `kubectl port-forward` to a free loopback port, and returns that port.
    pub fn port_forward(&self, arguments: &str) -> (Background, u16) {
        let mut command = self.kubectl_command(&format!("port-forward --address 127.0.0.1 {arguments}"));
        let mut forward = Background::start(command.stdout(Stdio::piped()));
        let mut lines = BufReader::new(forward.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.next().unwrap().split([' ', ':']).nth(3).unwrap().parse().unwrap();
        std::thread::spawn(|| lines.count());
        (forward, port)
    }

    /// `run.json` from the folder `out`, after checking that the other reports agree with it.
    pub fn report(&self) -> Report {
        self.report_in("out")
    }

    pub fn report_in(&self, out: &str) -> Report {
        let run: Value = serde_json::from_str(&self.read(&format!("{out}/run.json"))).unwrap();
        let xml = self.read(&format!("{out}/junit.xml"));
        let junit = roxmltree::Document::parse(&xml).unwrap();
        for case in ["setup", "scenarios", "cleanup"].iter().flat_map(|phase| run[phase].as_array().unwrap()) {
            let element = junit
                .descendants()
                .rfind(|node| node.has_tag_name("testcase") && node.attribute("name") == case["name"].as_str())
                .unwrap();
            let outcome = element
                .children()
                .map(|child| child.tag_name().name())
                .find(|tag| ["failure", "error", "skipped"].contains(tag));
            let expected = match case["result"].as_str().unwrap() {
                "passed" => None,
                "failed" if case["known_failure"].is_null() => Some("failure"),
                "error" => Some("error"),
                _ => Some("skipped"),
            };
            assert_eq!(outcome, expected, "{}", case["name"]);
        }
        assert!(run["exit_code"] == 0 || xml.contains("<failure") || xml.contains("<error"), "{xml}");
        let events: Vec<Value> =
            self.read(&format!("{out}/events.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!((&events[0]["format"], &run["format"]), (&1.into(), &1.into()));
        assert_eq!(events.last().unwrap()["type"], "run-ended");
        Report { run, events }
    }

    /// Has junitparser, a reader that we did not write, say whether the run in the folder `out` is green.
    #[track_caller]
    pub fn assert_junitparser_finds(&self, out: &str, is_green: bool) {
        let mut command = Command::new(python_tool("junitparser"));
        let verified = Ended::from(command.arg("verify").arg(self.path(out).join("junit.xml")).output().unwrap());
        // A crash also exits 1, and prints a traceback.
        assert_eq!(verified.exits(i32::from(!is_green)).stderr, "");
    }

    /// The processes that work in this sandbox, and the temporary files in it.
    pub fn survivors(&self) -> Vec<String> {
        let works_here = |process: &Path| {
            std::fs::read_link(process.join("cwd")).is_ok_and(|folder| folder.starts_with(self.0.path()))
        };
        let entries =
            |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let processes = entries(Path::new("/proc")).filter(|process| works_here(process));
        processes.chain(entries(&self.path("tmp"))).map(|path| path.display().to_string()).collect()
    }

    #[track_caller]
    pub fn assert_nothing_survives(&self) {
        assert_eq!(self.survivors(), [""; 0]);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.path("state/state.json").exists() {
            let _ = self.command("down --state state").output();
        }
    }
}

pub struct Report {
    pub run: Value,
    pub events: Vec<Value>,
}

impl Report {
    pub fn scenario(&self, name: &str) -> &Value {
        self.run["scenarios"].as_array().unwrap().iter().find(|scenario| scenario["name"] == name).unwrap()
    }

    /// Each case of a phase as `name: result`.
    pub fn results(&self, phase: &str) -> Vec<String> {
        let describe =
            |case: &Value| format!("{}: {}", case["name"].as_str().unwrap(), case["result"].as_str().unwrap());
        self.run[phase].as_array().unwrap().iter().map(describe).collect()
    }

    /// The place on the timeline of a case's first event of a type, such as `case-started`.
    pub fn place_of(&self, event_type: &str, case: &str) -> usize {
        self.events.iter().position(|event| event["type"] == event_type && event["case"] == case).unwrap()
    }

    /// Every version of every object of a kind.
    pub fn objects<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.events.iter().filter(move |event| event["key"]["kind"] == kind).map(|event| &event["object"])
    }
}

/// A process that is ended when this is dropped.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The folder that a variable names. A test that calls this must be `#[ignore = "needs ..."]`.
#[track_caller]
pub fn folder_from(variable: &str) -> PathBuf {
    let folder = PathBuf::from(std::env::var_os(variable).unwrap_or_default());
    assert!(folder.is_dir(), "this test needs a folder in {variable}: see Variables in docs/contributing.md");
    folder
}

/// A program of the Python environment that `ci/test` makes from `e2e/requirements.txt`.
#[track_caller]
pub fn python_tool(name: &str) -> PathBuf {
    folder_from("BOOTPROOF_TEST_VENV").join("bin").join(name)
}

/// Runs one of the scripts in `e2e/` in that Python environment. The script must succeed.
#[track_caller]
pub fn judge_with(script: &str, paths: &[PathBuf]) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(script);
    Ended::from(Command::new(python_tool("python")).arg(script).args(paths).output().unwrap()).exits(0);
}

/// The tally of a run in which the whole core suite passed, such as `(6 passed)`.
pub fn core_suite_passed() -> String {
    let core = bootproof_suites::SCENARIOS.iter().filter(|scenario| scenario.suite == Suite::Core);
    format!("({} passed)", core.count())
}

/// The files in a folder and in all its subfolders.
#[track_caller]
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

#[track_caller]
pub fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(120), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Checks that a generated file has that content, or writes it if `BOOTPROOF_TEST_UPDATE` is set.
#[track_caller]
pub fn assert_is_current(path: &str, content: &str) {
    if std::env::var_os("BOOTPROOF_TEST_UPDATE").is_some() {
        std::fs::write(path, content).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == content,
        "{path} is outdated: run this test with BOOTPROOF_TEST_UPDATE=1"
    );
}
