//! bootproof as `--no-default-features` builds it. `.ci/run` runs this test with that flag.
#![cfg(not(feature = "lab"))]

use std::process::Command;

#[test]
fn what_needs_the_lab_is_refused_and_the_rest_works() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bootproof-under-test"));
        command.args(arguments.split(' ')).current_dir(&folder).env_clear().env("HOME", folder.path());
        let output = command.output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    for (arguments, code, words) in [
        ("run", 2, "`--cluster local`, which is the default, needs the lab"),
        ("up --cluster local --state state", 2, "give `--cluster existing`"),
        ("run --cluster kind --model all", 2, "`--model` needs the lab"),
        ("doctor --cluster existing --fault webhook-down", 2, "`--fault` needs the lab"),
        ("faults", 2, "`faults` needs the lab"),
        ("list", 0, "iso-boot"),
        ("render --cluster existing", 0, "kind: HostedCluster"),
    ] {
        let (exit, output) = run(arguments);
        assert!(exit == Some(code) && output.contains(words), "{arguments} exited {exit:?}:\n{output}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "a refusal writes nothing");
}
