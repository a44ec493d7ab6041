use serde_json::json;

use super::*;

#[test]
fn a_secret_is_hidden_plain_and_encoded() {
    let redactor = Redactor::default();
    redactor.hide("hunter2hunter2");
    assert_eq!(redactor.apply("a hunter2hunter2 b aHVudGVyMmh1bnRlcjI= c"), "a REDACTED b REDACTED= c");
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_spelling_of_a_secret_survives_whatever_surrounds_it(
        secrets in proptest::collection::vec("[a-z\"\\\\é<]{8,30}", 1..4),
        before in "[A-Z ]{0,9}",
        after in "[A-Z ]{0,9}",
    ) {
        let redactor = Redactor::default();
        secrets.iter().for_each(|secret| redactor.hide(secret));
        let text = format!("{before}{}{after}", secrets[0]);
        assert_eq!(redactor.apply(&text), format!("{before}{MASK}{after}"));
        let json = redactor.apply(&serde_json::to_string(&text).unwrap());
        assert!(!serde_json::from_str::<String>(&json).unwrap_or_default().contains(&secrets[0]));
        let encoded = redactor.apply(&STANDARD.encode(&text));
        assert!(encoded.len() <= (before.len() + after.len()) * 4 / 3 + MASK.len() + 6, "{encoded}");
    }
}

#[test]
fn url_tokens_are_hidden_in_the_path_and_the_query() {
    let text = r#""https://h/byapikey/ey.J-x_/4.21/x86_64/minimal.iso" "https://h/e?api_key=ey.J&x=1""#;
    let hidden = r#""https://h/byapikey/REDACTED/4.21/x86_64/minimal.iso" "https://h/e?api_key=REDACTED&x=1""#;
    assert_eq!(Redactor::default().apply(text), hidden);
}

#[test]
fn a_login_is_hidden_in_any_url_and_json_stays_json() {
    for (before, login, after) in [
        ("cannot use socks5://", "ci:pw", "@proxy:1080/"),
        ("https://", "me@corp.test:p@ss", "@[fd00::1]/a@b"),
        ("'http://", "ci:a/b#c?d", "@proxy'"),
        ("http://", "CORP\\ci:é%40&", "@proxy"),
        ("https://", "ghp_token", "@git.test/repository"),
        ("HTTPS_PROXY=", "ci:pw", "@proxy:3128"),
        ("http://a:1,http://", "ci:pw", "@b"),
    ] {
        let (text, wanted) = (format!("{before}{login}{after}"), format!("{before}{MASK}{after}"));
        assert_eq!(Redactor::default().apply(&text), wanted);
        assert_eq!(Redactor::default().apply(&json!([text]).to_string()), json!([wanted]).to_string());
    }
    let signed = "https://h/a?v=1&X-Amz-Signature=ab12&private_token=cd Authorization: Bearer e+f/g=";
    let wanted = "https://h/a?v=1&X-Amz-Signature=REDACTED&private_token=REDACTED Authorization: Bearer REDACTED";
    assert_eq!(Redactor::default().apply(signed), wanted);
}

#[test]
fn an_at_sign_that_follows_no_login_is_left() {
    for text in [
        "oci://registry.test:5000/chart@v1",
        "docker://busybox:1.36@sha256:00",
        "https://[fd00::1]/a?mail=me@corp.test",
        "qemu+ssh://root@host/system",
        "postgres://$(USER):$(PASSWORD)@db",
        r#"{"url":"http://host:80","mail":"me@corp.test"}"#,
        r#""{\"url\":\"http://host:80\",\"mail\":\"me@corp.test\"}""#,
        r#""http://host:80\nme@corp.test""#,
    ] {
        assert_eq!(Redactor::default().apply(text), text);
    }
}

#[test]
fn the_secrets_in_settings_are_learned_and_ordinary_values_are_not() {
    let redactor = Redactor::default();
    redactor.hide_in(&json!({
        "manifest": "https://ci:planted%2Fone@files.test/a.yaml",
        "env": {"https_proxy": "ci:planted \"two\"@proxy", "API_TOKEN": "planted-three", "SECRET_NAME": "plain-name"},
        "command": ["tool", "--password", "planted-four", "--api-key=planted-five", "plain-argument"],
        "container": [{"name": "DB_PASSWORD", "value": "planted-six"}],
        "object": {"kind": "Secret", "data": {"password": STANDARD.encode("planted-seven")}},
        "pullSecret": "plain-file.json",
        "mirror": "http://user:password@mirror.test",
    }));
    for secret in [
        "planted/one",
        "planted \"two\"",
        "planted-three",
        "planted-four",
        "planted-five",
        "planted-six",
        "planted-seven",
    ] {
        assert_eq!(redactor.apply(secret), MASK);
    }
    assert_eq!(redactor.apply(&STANDARD.encode("user:password")), "REDACTED==");
    let ordinary = "plain-name plain-argument plain-file.json password";
    assert_eq!(redactor.apply(ordinary), ordinary);
}

#[test]
fn a_stream_is_masked_wherever_its_blocks_end() {
    let redactor = Redactor::default();
    redactor.hide("planted-secret");
    let secrets = "planted-secret http://ci:pw@h /byapikey/token/";
    for end_of_block in [BLOCK, BLOCK + OVERLAP] {
        for before in (end_of_block - secrets.len()..=end_of_block).step_by(4) {
            let with = |text: &str| [&vec![0xff; before][..], text.as_bytes(), &[0; 2 * OVERLAP]].concat();
            let mut masked = Vec::new();
            redactor.copy(&with(secrets)[..], &mut masked).unwrap();
            assert!(masked == with("REDACTED http://REDACTED@h /byapikey/REDACTED/"), "after {before} bytes");
        }
    }
}
