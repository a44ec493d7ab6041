//! Statements of made-up folders.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::*;
use crate::files::{Access, write_atomically};

/// The SHA-256 of `abc`, from FIPS 180.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// A run's folder `run`, in a folder that also takes its statement.
struct Release(tempfile::TempDir);

impl Release {
    fn new(verdict: &str, source: &str, exit_code: Option<u8>) -> Self {
        let case = |name, result, earlier: Value| {
            let steps = [""; 0];
            json!({"name": name, "result": result, "seconds": 1, "steps": steps, "earlier": earlier})
        };
        let scenarios = [
            case("clean", "passed", json!([])),
            case("flaky", "passed", json!([case("flaky", "failed", json!([]))])),
            case("excused", "failed", json!([])),
            case("unsupported", "skipped", json!([])),
        ];
        let run = json!({
            "format": 1, "verdict": verdict, "exit_code": exit_code, "id": "bp-1", "version": "0.1.0",
            "cluster": "kind", "started": "2026-01-01T00:00:00Z", "seconds": 1,
            "setup": [], "scenarios": scenarios, "cleanup": [],
            "components": [{"name": "kubevirt", "source": source, "version": "v1"}], "leftovers": [],
            "observed": {"csvs": [], "images": {"r/a:1": "r/a@sha256:01", "r/b:1": "sha256:02"}},
        });
        let release = Self(tempfile::tempdir().unwrap());
        release.save("run/run.json", &run.to_string());
        release.save("run/evidence/a.log", "abc");
        release
    }

    fn conformant() -> Self {
        Self::new("conformant", "real", Some(0))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, content: &str) {
        write_atomically(&self.path(name), content, Access::Everyone).unwrap();
    }

    fn statement(&self) -> Value {
        statement(&self.path("run"), None).unwrap()
    }

    fn differences(&self, statement: &Value) -> Result<Vec<String>, String> {
        self.save("statement", &statement.to_string());
        verify(&self.path("run"), &self.path("statement")).map(|found| found.differences).map_err(|error| error.0)
    }
}

#[test]
fn only_a_conformant_run_has_passed() {
    for (verdict, source, exit_code, result) in [
        ("conformant", "real", Some(0), "PASSED"),
        ("conformant", "real", None, "PASSED"),
        ("conformant", "model", Some(0), "WARNED"),
        ("partial", "real", Some(0), "WARNED"),
        ("partial", "real", Some(1), "FAILED"),
        ("rehearsal", "model", Some(0), "WARNED"),
        ("failed", "real", None, "FAILED"),
        ("error", "real", None, "FAILED"),
    ] {
        let statement = Release::new(verdict, source, exit_code).statement();
        assert_eq!(statement["predicate"]["result"], result, "{verdict} {source} {exit_code:?}");
    }
}

/// A statement of format 1 verifies only while this holds.
#[test]
fn the_predicate_of_format_1_does_not_change() {
    let statement = Release::new("rehearsal", "model", Some(0)).statement();
    assert_eq!(statement["subject"][0], json!({"name": "evidence/a.log", "digest": {"sha256": ABC}}));
    let annotations = json!({
        "format": 1, "run": "bp-1", "bootproof": "0.1.0", "started": "2026-01-01T00:00:00Z", "cluster": "kind",
        "verdict": "rehearsal", "models": ["kubevirt"], "standIns": [], "csvs": [], "hostedRelease": null,
        "components": [{"name": "kubevirt", "source": "model", "version": "v1"}], "nodeOS": null, "knownGaps": [],
        "skippedTests": ["unsupported"],
    });
    let expected = json!({
        "result": "WARNED", "passedTests": ["clean"], "warnedTests": ["flaky"], "failedTests": ["excused"],
        "configuration": [
            {"name": "run.json", "digest": statement["subject"][1]["digest"], "annotations": annotations},
            {"name": "r/a:1", "digest": {"sha256": "01"}},
            {"name": "r/b:1", "digest": {"sha256": "02"}},
        ],
    });
    assert_eq!(statement["predicate"], expected);
}

#[test]
fn a_changed_a_missing_and_an_added_file_differ() {
    let release = Release::conformant();
    let statement = release.statement();
    assert_eq!(release.differences(&statement).unwrap(), [""; 0]);
    release.save("run/evidence/a.log", "abd");
    release.save("run/.hidden", "");
    std::fs::remove_file(release.path("run/run.json")).unwrap();
    assert_eq!(
        release.differences(&statement).unwrap(),
        ["added: .hidden", "changed: evidence/a.log", "missing: run.json"]
    );
}

#[test]
fn a_claim_that_is_not_the_folders_differs() {
    let release = Release::new("partial", "real", Some(0));
    for (pointer, claim, name) in [
        ("/result", json!("PASSED"), "result"),
        ("/configuration/0/annotations/verdict", json!("conformant"), "verdict"),
        ("/configuration/0/annotations/components/0/version", json!("v2"), "components/0/version"),
        ("/configuration/1/digest/sha256", json!("ff"), "configuration/1/digest/sha256"),
        ("/failedTests", json!([]), "failedTests/0"),
    ] {
        let mut statement = release.statement();
        *statement["predicate"].pointer_mut(pointer).unwrap() = claim;
        let differences = release.differences(&statement).unwrap();
        assert!(matches!(&differences[..], [one] if one.starts_with(&format!("claim {name}: "))), "{differences:?}");
    }
    let mut with_url = release.statement();
    with_url["predicate"]["url"] = "https://ci.example.test/1".into();
    assert_eq!(release.differences(&with_url).unwrap(), [""; 0]);
}

#[test]
fn the_statement_may_be_in_the_folder_but_cannot_stand_in_for_a_file() {
    let release = Release::conformant();
    release.save("run/from-tee", "");
    let statement = release.statement();
    for name in ["run/copy", "run/from-tee", "run/evidence/a.log"] {
        release.save(name, &statement.to_string());
    }
    assert_eq!(release.differences(&statement).unwrap(), ["changed: evidence/a.log"]);
}

#[test]
fn nothing_leads_outside_the_folder() {
    let release = Release::conformant();
    release.save("outside/a.log", "abc");
    let statement = release.statement();
    for name in [PathBuf::from("../outside/a.log"), release.path("outside/a.log")] {
        let mut escaping = statement.clone();
        escaping["subject"][0]["name"] = json!(name);
        assert!(release.differences(&escaping).unwrap_err().contains("not a path inside the folder"));
    }
    std::fs::remove_dir_all(release.path("run/evidence")).unwrap();
    symlink("../outside", release.path("run/evidence")).unwrap();
    assert_eq!(release.differences(&statement).unwrap(), ["added: evidence", "missing: evidence/a.log"]);

    let with_link = release.statement();
    assert_eq!(release.differences(&with_link).unwrap(), [""; 0]);
    release.save("run/evidence", "../outside");
    assert_eq!(release.differences(&with_link).unwrap(), ["changed: evidence"]);
}

#[test]
fn a_statement_is_read_as_windows_saves_it_and_another_file_is_refused() {
    let release = Release::conformant();
    let statement = release.statement();
    let text = format!("\u{feff}{statement:#}\n").replace('\n', "\r\n").replace(ABC, &ABC.to_uppercase());
    std::fs::write(release.path("utf16"), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(verify(&release.path("run"), &release.path("utf16")).unwrap().differences, [""; 0]);

    for (pointer, value, complaint) in [
        ("", json!({"dsseEnvelope": {}}), "not cosign's bundle"),
        ("/predicateType", json!("https://slsa.dev/provenance/v1"), "it has the type"),
        ("/predicate/configuration/0/annotations/format", json!(2), "upgrade bootproof"),
        ("/subject/0/digest", json!({"md5": "0"}), "missing field `sha256`"),
        ("/subject/0/name", json!("run.json"), "twice"),
    ] {
        let mut other = statement.clone();
        *other.pointer_mut(pointer).unwrap() = value;
        assert!(release.differences(&other).unwrap_err().contains(complaint), "{complaint}");
    }
}
