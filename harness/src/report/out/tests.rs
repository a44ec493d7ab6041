//! Folders with an earlier run's files, and with the user's.

use std::io::Write;

use tempfile::TempDir;

use super::*;
use crate::redact::Redactor;
use crate::timeline::{CaseKind, Event, FORMAT, RunInfo, Timeline};

const EVIDENCE: [&str; 3] =
    ["evidence/iso-boot/events.log", "evidence/iso-boot/logs/ns/pod/main.log", "evidence/cluster/etcd.log"];

fn write(out: &TempDir, name: &str, content: &str) {
    let path = out.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

fn read(out: &TempDir, name: &str) -> Option<String> {
    std::fs::read_to_string(out.path().join(name)).ok()
}

fn refusal(out: &TempDir) -> Option<String> {
    OutFolder::for_run(out.path()).err().map(|error| error.0)
}

/// The folder of a failed run. Without `has_listed` the journal lists no evidence, as after a kill or in release 0.1.
fn after_a_run(id: &str, has_listed: bool) -> (TempDir, ReportData) {
    let (out, timeline) = (TempDir::new().unwrap(), Timeline::default());
    let (_folder, mut journal) = OutFolder::for_run(out.path()).unwrap();
    timeline.record(Event::RunStarted(RunInfo { format: FORMAT, id: id.into(), ..RunInfo::default() }));
    timeline.record(Event::CaseStarted { case: "iso-boot".into(), kind: CaseKind::Scenario });
    EVIDENCE.iter().for_each(|name| write(&out, name, "ours"));
    for event in evidence::list(out.path()).into_iter().filter(|_| has_listed) {
        timeline.record(event);
    }
    for entry in timeline.history().entries() {
        writeln!(journal, "{}", serde_json::to_string(entry).unwrap()).unwrap();
    }
    let data = ReportData::read(out.path()).unwrap();
    data.write(out.path(), &Redactor::default()).unwrap();
    (out, data)
}

#[test]
fn a_run_removes_all_that_the_earlier_one_wrote_and_nothing_else() {
    for has_listed in [true, false] {
        let (out, _) = after_a_run("bp-1", has_listed);
        let mine = ["notes.txt", "evidence/shot.png", "evidence/audit/trace.log", "evidence/iso-boot/notes.txt"];
        mine.iter().for_each(|name| write(&out, name, "mine"));
        assert_eq!(refusal(&out), None);
        assert_eq!(mine.map(|name| read(&out, name).unwrap()), ["mine"; 4]);
        for name in EVIDENCE.iter().chain(&ReportData::files()).chain(&["evidence/cluster", "evidence/iso-boot/logs"]) {
            assert!(!out.path().join(name).exists(), "{name}");
        }
        assert_eq!(read(&out, JOURNAL).unwrap(), "");
    }
}

#[test]
fn a_file_of_the_users_that_a_run_could_overwrite_stops_it_before_anything_is_removed() {
    let added = ["evidence/cluster/notes.txt", "evidence/disk-boot/events.log"];
    for name in ReportData::files().into_iter().chain([JOURNAL, EVIDENCE[0]]).chain(added) {
        let (out, _) = after_a_run("bp-1", true);
        write(&out, name, "{\"mine\": true}\n");
        assert!(refusal(&out).unwrap().contains("is in the way"), "{name}");
        assert_eq!(read(&out, name).unwrap(), "{\"mine\": true}\n");
        assert!(EVIDENCE.iter().chain(&ReportData::files()).all(|name| read(&out, name).is_some()), "{name}");
    }
}

#[test]
fn evidence_behind_a_link_is_not_removed() {
    let ((out, _), elsewhere) = (after_a_run("bp-1", false), TempDir::new().unwrap());
    write(&elsewhere, "vm.log", "mine");
    std::os::unix::fs::symlink(elsewhere.path(), out.path().join("evidence/iso-boot/consoles")).unwrap();
    assert_eq!(refusal(&out), None);
    assert_eq!(read(&elsewhere, "vm.log").unwrap(), "mine");
}

#[test]
fn a_retry_moves_only_evidence_aside() {
    let (out, _) = after_a_run("bp-1", true);
    write(&out, "evidence/iso-boot/notes.txt", "mine");
    evidence::set_aside(out.path(), "iso-boot", 1);
    assert_eq!(read(&out, "evidence/iso-boot.try-1/logs/ns/pod/main.log").unwrap(), "ours");
    assert_eq!((read(&out, EVIDENCE[1]), read(&out, "evidence/iso-boot/notes.txt")), (None, Some("mine".into())));
}

#[test]
fn one_command_has_a_folder_at_a_time() {
    let (out, data) = after_a_run("bp-1", true);
    let first = OutFolder::for_reports(out.path(), &data).unwrap();
    assert!(refusal(&out).unwrap().contains("another bootproof command is writing"));
    assert!(OutFolder::for_matrix(out.path()).is_err() && read(&out, junit::FILE).is_some());
    drop(first);
    assert_eq!(refusal(&out), None);
}

#[test]
fn rebuilt_reports_replace_neither_another_runs_nor_the_users() {
    let ((own, data), (other, _)) = (after_a_run("bp-1", true), after_a_run("bp-2", true));
    let users = TempDir::new().unwrap();
    [&own, &users].iter().for_each(|out| write(out, junit::FILE, "<testsuites name=\"pytest\"/>"));
    let refusal = |out: &TempDir| OutFolder::for_reports(out.path(), &data).err().map(|error| error.0);
    assert_eq!(refusal(&own), None);
    assert!(refusal(&other).unwrap().contains("holds a run of its own"));
    assert!(refusal(&users).unwrap().contains("junit.xml is in the way"));
    assert!(OutFolder::for_matrix(users.path()).is_err());
}
