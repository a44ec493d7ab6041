use std::collections::HashMap;
use std::path::Path;

use serde_json::json;

use super::*;

const MANUAL: &str = include_str!("../../../../docs/scenario-files.md");

fn parse(text: &str) -> Result<Vec<FileScenario>, String> {
    let mut owners = HashMap::from([("iso-boot".to_owned(), "a built-in scenario".to_owned())]);
    read::parse(text, Path::new("/checks/a.yaml"), &mut owners).map_err(|error| error.to_string())
}

/// A file whose steps begin on line 3.
fn with_steps(steps: &str) -> String {
    format!("name: a\nsteps:\n{steps}\n")
}

/// A file whose expression is on line 5.
fn with_expression(that: &str) -> String {
    with_steps(&format!("- eventually:\n    object: {{apiVersion: v1, kind: Secret, name: b}}\n    that: {that}"))
}

#[test]
fn each_scenario_in_the_manual_is_read() {
    let examples = MANUAL.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let names: Vec<_> = examples.flat_map(|text| parse(text).unwrap()).map(|one| one.name.to_string()).collect();
    assert_eq!(names, ["note-is-stored", "vm-starts", "workers-are-ready"]);
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let wait = |rest: &str| with_steps(&format!("- never:\n    that: 'false'\n    {rest}"));
    let cases = [
        (String::new(), "line 1: the file has no scenario"),
        ("# nothing\n---\n".into(), "line 1: the file has no scenario"),
        ("- name: a".into(), "line 1: `the scenario` must be a mapping"),
        ("name: a\nformat: 2\nlater: key".into(), "line 2: it has format 2, and this bootproof reads format 1"),
        ("name: a\nformat: 0".into(), "line 2: there is no such format"),
        ("name: a\nstep: []".into(), "line 2: unknown key `step`: use one of format, name, claim, needs, steps"),
        ("name: a\nname: b".into(), "line 2: `name` is given twice"),
        ("claim: a".into(), "line 1: `the scenario` has no `name`"),
        ("\nname: My Check".into(), "line 2: \"My Check\" is not a valid name"),
        ("name: iso-boot\nsteps: [{run: [a]}]".into(), "line 1: a built-in scenario is named iso-boot too"),
        (with_steps("- run: [a]\n---\nname: a\nsteps: [{run: [a]}]"), "line 5: the scenario at line 1 of /checks/a"),
        ("name: a\nneeds:\n- kubevirt\n- kubvirt".into(), "line 4: unknown need `kubvirt`: use one of kubevirt,"),
        ("name: a\nsteps: []".into(), "line 2: `steps` must be a list of at least one step"),
        (with_steps("- wait: 1"), "line 3: unknown key `wait`"),
        (with_steps("- run: [a]\n  apply: {}"), "line 3: a step has exactly one of"),
        (with_steps("- run: kubectl get nodes"), "line 3: `run` must be a list"),
        (with_steps("- run: [a]\n  budget: 5m"), "line 4: unknown budget `5m`: use one of cluster-boot,"),
        (with_steps("- run: [a, -n, {namespace}]"), "line 3: `namespace` has no value: give it one, or write the"),
        (with_steps(&"- run: [a]\n".repeat(201)), "line 203: the scenario is past the limit of 200 steps"),
        (with_steps("- apply: {kind: A, metadata: {name: b}}"), "line 3: `apply` has no `apiVersion`"),
        (with_steps("- apply: {apiVersion: v1, kind: A, metadata: {name: ../b}}"), "line 3: the `name` is not valid"),
        (with_steps("- apply: {apiVersion: v1, kind: A, metadata: {name: b, labels: c}}"), "line 3: `labels` must be"),
        (with_steps("- never:\n  that: 'false'"), "line 3: `never` is empty"),
        (wait("hopeless: 'true'"), "line 5: unknown key `hopeless`"),
        (wait("object: {apiVersion: v1, kind: pods, name: b}"), "line 5: the `kind` is not valid"),
        (wait("object: {apiVersion: v1, kind: A, name: b, namespace: '{ns}'}"), "line 5: the `namespace` is not valid"),
        (with_expression("object.a = 1"), "line 5: `that` is not valid CEL at line 1, column 10"),
        (with_expression("self.a == 1"), "line 5: `that` has the unknown variable `self`"),
        (with_expression("object != null && object.a == Ready"), "line 5: `that` has the unknown variable `Ready`"),
        (with_expression("object != null && len(object.a) > 0"), "line 5: `that` has the unknown function `len`"),
        (with_expression("object.a.exists(x)"), "line 5: `that` has the unknown function `exists`"),
        (with_expression("1 + 1"), "line 5: `that` gives a value of type int, and must give a boolean"),
        (with_expression("object.a.startsWith()"), "line 5: `that` calls `startsWith` in a form that it does not have"),
        (with_expression("object == null ? false : true"), "an expression is safe in single quotes"),
        (with_expression("!has(object.a) && true"), "line 5: YAML reads a value that begins with `!` as a tag"),
        (with_expression("has(object.data.a)"), "line 5: `that` reads a Secret's data"),
        (with_expression(&format!("{}true{}", "(".repeat(2000), ")".repeat(2000))), "line 5: `that` is past the"),
        (with_expression(&format!("object{} == 1", ".a".repeat(2000))), "past the limit of 32 levels"),
        (with_expression(&format!("1{} == 1", "+1".repeat(2000))), "past the limit of 32 levels"),
        (with_expression(&"true || ".repeat(600)), "line 5: `that` is past the limit of 4096 bytes"),
    ];
    let wrong = |(text, wanted): &(String, &str)| {
        let said = parse(text).err().unwrap_or("no mistake".into());
        (!said.contains(wanted)).then(|| format!("wanted {wanted:?}, got {said:?}"))
    };
    assert_eq!(cases.iter().filter_map(wrong).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_commands_words_stay_as_typed_and_an_objects_values_are_read_as_kubectl_reads_them() {
    let steps = "- run: [./check, 4.20, 0700, yes, true, '$HOME; *']\n\
                 - apply: {apiVersion: v1, kind: A, metadata: {name: b}, spec: [4.20, 0700, yes]}";
    for text in [with_steps(steps), with_steps(steps).replace('\n', "\r\n")] {
        let scenario = parse(&text).unwrap().remove(0);
        let command = scenario.commands().next().unwrap();
        assert_eq!(command, ["/checks/./check", "4.20", "0700", "yes", "true", "$HOME; *"]);
        assert!(
            matches!(&scenario.steps[1].action, Action::Apply(object) if object["spec"] == json!([4.2, 448, true]))
        );
    }
}

#[test]
fn only_the_two_placeholders_are_filled_in() {
    let values = Placeholders::new("bp-1", "a");
    let kept = "${run} {{namespace}} {.metadata.name} {other} $1 \"\n- b: {";
    let object = json!({"{run}": ["{namespace}/{run}", kept, 1]});
    assert_eq!(values.fill_object(&object), json!({"bp-1": ["bp-1-file-a/bp-1", kept, 1]}));
}

#[test]
fn an_absent_field_is_told_from_a_false_and_from_a_wrong_expression() {
    let object = json!({"spec": {"replicas": 2, "name": "a-b", "items": [{"n": 1.5}]}});
    let answer = |source: &str, object| Expression::compile(source).unwrap().evaluate(object);
    for source in [
        "object.spec.replicas + 1 == 3 && type(object.spec.replicas) == int",
        "object.spec.name.matches('^a') && object.spec.name.split('-').size() == 2",
        "size(object.spec.items.map(it, it.n).filter(n, n > 1)) == 1 && 'spec' in object && '%s'.format(['a']) == 'a'",
        "object.spec.items.exists(item, item.n > 1) && !has(object.status)",
        "object.?status.?phase.orValue('none') == 'none' && sets.contains([1, 2], [1])",
        &format!("{}object.spec.replicas == 2{}", "true && (".repeat(15), ")".repeat(15)),
    ] {
        assert_eq!(answer(source, Some(&object)), Answer::True, "{source}");
    }
    assert_eq!(answer("object != null && object.spec.replicas == 2", None), Answer::False);
    for source in ["object.status.phase == 'a'", "object.spec.items[1].n == 1", "object.spec.items.all(it, it.m == 1)"]
    {
        assert!(matches!(answer(source, Some(&object)), Answer::Absent(_)), "{source}");
        assert!(matches!(answer(source, None), Answer::Absent(_)), "{source}");
    }
    for source in ["object.spec.name", "object.spec.name > 1", "object.spec.name.matches('(')"] {
        assert!(matches!(answer(source, Some(&object)), Answer::Broken(_)), "{source}");
    }
}

#[test]
fn no_expression_within_the_length_limit_overflows_the_stack() {
    let nested = [("(", ")"), ("[", "]"), ("size(", ")"), ("[1].all(a,", ")"), ("true?true:", ""), ("!", "")];
    let chained = [("", "+1"), ("", ".a"), ("", "[0]"), ("", "||true"), ("", "==1"), ("", ".size()")];
    for (before, after) in nested.into_iter().chain(chained) {
        for count in [30, 4000 / (before.len() + after.len())] {
            let source = format!("{}object{}", before.repeat(count), after.repeat(count));
            match Expression::compile(&source) {
                Ok(expression) => assert_ne!(expression.evaluate(Some(&json!({}))), Answer::Absent(String::new())),
                Err(message) => assert!(message.contains(": "), "{message}"),
            }
        }
    }
}

#[test]
fn an_object_shows_the_fields_that_the_expression_reads() {
    let condition = json!({"type": "Ready", "status": "False", "reason": "NoDisk", "lastProbeTime": "now"});
    let object = json!({"data": {"a": "2", "b.c": "3"}, "status": {"conditions": [condition]}});
    let shown = |source: &str| Expression::compile(source).unwrap().show(&object);
    assert_eq!(shown("object != null && object.data.a == '1'"), r#"object.data.a is "2""#);
    assert_eq!(shown("object.data['b.c'] == '1'"), r#"object.data["b.c"] is "3""#);
    assert_eq!(shown("object.data.d == '1'"), r#"object.data has no `d`, only ["a","b.c"]"#);
    assert_eq!(
        shown("object.status.conditions.exists(it, it.status == 'True')"),
        "object.status.conditions is [Ready=False (NoDisk)]"
    );
    assert_eq!(shown("object == null"), "it exists");
}
