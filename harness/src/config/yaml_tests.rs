//! The wanted values are what kubectl 1.32 reads. The end-to-end tests ask kubectl itself.

use serde_json::{Value, json};

use crate::config::{Bundle, Config, Source};
use crate::manifest::parse;
use crate::yaml::documents;

fn value(text: &str) -> Value {
    parse(&format!("v: {text}")).unwrap_or_else(|error| panic!("{text}: {error}"))[0]["v"].take()
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    for (text, wanted) in [
        (
            "[0400, -0644, 0o644, 089, 0x1F, 0X_1f, 0b101, 1__000, +1, 00]",
            json!([256, -420, 420, 89, 31, 31, 5, 1000, 1, 0]),
        ),
        (
            "[1e3, 2.0, 1., 4.20, .5, 08.5, 1e21, 9223372036854775807]",
            json!([1000, 2, 1, 4.2, 0.5, 8.5, 1e21, i64::MAX]),
        ),
        ("[y, N, Yes, OFF, TRUE, ~, Null]", json!([true, false, true, false, true, null, null])),
        ("['0400', \"yes\", !!str 1, !own 12, !!int '12', !!binary aGk=]", json!(["0400", "yes", "1", "12", 12, "hi"])),
        (
            "{on: a, 010: b, 1.50: c, 1e21: d, 'on': e}",
            json!({"true": "a", "8": "b", "1.5": "c", "1e+21": "d", "on": "e"}),
        ),
    ] {
        assert_eq!(value(text), wanted, "{text}");
    }
    for text in "123e4567 yEs tRUE nULL 12:30:45 2024-01-01 0x 0x+1 _1 ._5 +inf -nan 1e = <<".split(' ') {
        assert_eq!(value(text), text);
    }
}

#[test]
fn the_later_of_two_values_counts_and_the_first_of_a_merged_list() {
    assert_eq!(value("{a: 1, a: 2}"), json!({"a": 2}));
    assert_eq!(value("{a: 0, <<: {a: 1, b: 1}, b: 2}"), json!({"a": 1, "b": 2}));
    assert_eq!(value("{<<: [{a: 1}, {a: 2, b: 2}], '<<': 3}"), json!({"a": 1, "b": 2, "<<": 3}));
}

#[test]
fn streams_and_lists_give_their_objects() {
    for text in [
        "a: 1\n---#two\na: 2\n--- # none\n---\n",
        "%YAML 1.1\n---\na: 1\n...\n--- {a: 2}",
        "{\"a\":1}{\"a\":2.0}",
        "{\r\n\t\"a\"\t:\t1\r\n}\r\nnull\r\n{\r\n\t\"a\":\r\n2\r\n}\r\n",
        "{\"a\": 1} # JSON\n---\n{a: 2}",
        "kind: List\nitems: [{a: 1}, {a: 2}]\n---\nkind: List\nitems:\n",
    ] {
        assert_eq!(parse(text), Ok(vec![json!({"a": 1}), json!({"a": 2})]), "{text}");
    }
    let unprintable = json!({"a": "\u{7f}\u{85}\u{ffff}"});
    assert_eq!(parse(&unprintable.to_string()), Ok(vec![unprintable]));
    let typed = parse("{apiVersion: v1, kind: ConfigMapList, items: [{}]}");
    assert_eq!(typed, Ok(vec![json!({"apiVersion": "v1", "kind": "ConfigMap"})]));
}

#[test]
fn an_error_has_its_line_and_quotes_no_value() {
    for (text, line) in [
        ("a: 1\n---\nb: hunter2\n  c: 1", 4),
        ("{\"a\": 1}\n{\"a\": 1}\n{\"b\": \"hunter2\"]", 3),
        ("a: 1\nb: !!int hunter2", 2),
        ("kind: A\nb: hunter2\nkind: B", 3),
        ("a: &a [hunter2, *a]", 1),
        ("a: hunter2\nb: .inf", 2),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(&format!("line {line}: ")) && !error.contains("hunter2"), "{text}: {error}");
    }
    for bmc in [
        "{password: hunter2, adress: a}",
        "{password:hunter2}",
        "{password hunter2}",
        "{insecure: hunter2}",
        "{password: 'hunter2}",
        "admin:hunter2",
    ] {
        let error = Config::parse(&format!("externalHosts: {{hosts: [{{bmc: {bmc}}}]}}")).unwrap_err().0;
        assert!(error.contains("line 1") && !error.contains("hunter2"), "{bmc}: {error}");
    }
}

#[test]
fn large_ordinary_files_are_read_whole() {
    assert_eq!(parse(&"a: 1\n---\n".repeat(3000)).unwrap().len(), 3000);
    assert_eq!(value(&format!("\n{}  a: 1", "  # comment\n".repeat(3000))), json!({"a": 1}));
    let aliases = value(&format!("[&a [{}], {}]", "1,".repeat(100), "*a,".repeat(3000)));
    assert_eq!(aliases[3000], Value::from(vec![1; 100]));
    assert_eq!(value(&nested(99)).to_string(), nested(99));
}

#[test]
fn input_past_a_limit_is_refused_as_such_and_ends_the_reading() {
    let tenfold = |first: &str| {
        let levels = (1..12).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(10)));
        format!("l0: &l0 {first}\n{}", levels.collect::<String>())
    };
    for (text, limit) in [
        (nested(101), "100 levels"),
        (nested(100_000), "100 levels"),
        ("{\"a\":".repeat(200) + "1" + &"}".repeat(200), "100 levels"),
        (format!("a: &a {}\nb: [*a]", nested(99)), "100 levels"),
        (tenfold("a"), "5 million keys and values"),
        (tenfold(&"a".repeat(1000)), "128 MiB of text"),
    ] {
        let [Err(error)] = &documents(&format!("{text}\n---\na: 1"))[..] else { panic!("{limit} was not refused") };
        assert!(error.is_limit && error.reason.contains(&format!("the limit of {limit}")), "{error}");
    }
}

#[test]
fn objects_in_config_mean_what_they_mean_in_a_manifest() {
    let object = format!("{{mode: 0440, commit: 123e4567, count: 2.0, deep: {}}}", nested(93));
    let text = format!(
        "openshift: {{parameters: {{tag: 5.0, commit: 123e4567}}}}\ninstall:\n  cnv: {{channel: 010}}\n  \
         assisted: {{spec: {{mode: 0440}}}}\n  manifests: {{extra: [{{manifest: a}}, {{objects: [{object}]}}]}}"
    );
    let config = Config::parse(&text).unwrap();
    assert_eq!(config.install.manifests[&Bundle::Extra][1], Source::Objects(vec![value(&object)]));
    assert_eq!(config.install.assisted.spec["mode"], 0o440);
    assert_eq!(json!(config.openshift.parameters), json!({"tag": 5.0, "commit": "123e4567"}));
    assert_eq!(config.install.cnv.channel.as_deref(), Some("010"));
}

#[test]
fn a_setting_that_is_no_plain_whole_number_is_refused_with_its_range() {
    // YAML 1.1 reads 010 as 8, and YAML 1.2 as 10.
    for number in ["010", "-1", "256", "1.5", "two"] {
        let error = Config::parse(&format!("retries: {number}")).unwrap_err().0;
        assert!(
            error.ends_with("line 1, column 10: write a whole number from 0 to 255, with no leading zero"),
            "{error}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn text_survives_being_rendered_and_read(text in "[-+0-9._:exobyn<#\"\t\n é😀]{0,8}") {
        let object = json!({"v": text, text.clone(): 1});
        for written in [serde_saphyr::to_string(&object).unwrap(), format!("{object:#}")] {
            assert_eq!(parse(&written), Ok(vec![object.clone()]), "{written}");
        }
    }
}
