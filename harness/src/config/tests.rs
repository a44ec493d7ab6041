use std::time::Duration;

use super::*;

fn refusal(text: &str) -> String {
    Config::parse(text).unwrap_err().to_string()
}

#[test]
fn an_empty_file_gives_the_walkthroughs_three_hosts() {
    for text in ["", "# nothing yet\n", "---\n", "{}"] {
        let hosts = Config::parse(text).unwrap().hosts.0;
        let hosts: Vec<_> = hosts.iter().map(|host| format!("{} {}", host.role, host.zone)).collect();
        assert_eq!(hosts, ["database zone-a", "compute zone-b", "compute zone-c"], "{text:?}");
    }
}

#[test]
fn an_unknown_key_gets_its_line_and_the_known_keys() {
    let message = refusal("format: 1\nprobe:\n  imag: x\n");
    assert!(
        message.contains("line 3") && message.contains("imag") && message.contains("`namespace`, `image`, `size`"),
        "{message}"
    );
}

#[test]
fn an_unknown_budget_is_refused() {
    assert!(refusal("budgets: {frist-boot: 5m}").contains("first-boot"));
}

#[test]
fn a_duplicate_mac_is_found_in_any_spelling() {
    let hosts = "hosts:\n- {name: a, role: r, zone: z, mac: 52:54:00:AA:BB:01}\n- {name: b, role: r, zone: z, mac: 52-54-00-aa-bb-01}";
    assert!(refusal(hosts).starts_with("hosts a and b have the same MAC 52:54:00:aa:bb:01"));
}

#[test]
fn bad_values_get_a_remedy() {
    for (text, remedy) in [
        ("budgets: {power: 90}", "90s, 15m or 1h30m"),
        ("budgets: {power: 5M}", "90s, 15m or 1h30m"),
        ("budgets: {power: 0s}", "above zero"),
        ("budgetScale: -1", "give a factor"),
        ("hostSize: {memory: 16GB}", "16Gi"),
        ("hostSize: {memory: 8192}", "16Gi"),
        ("hosts: []", "at least one host"),
        ("hosts: [{name: Worker_0, role: r, zone: z}]", "lower-case"),
        ("hosts: [{name: a, role: r, zone: z, mac: '52:54:00'}]", "six pairs"),
        ("hosts: [{name: a, role: r, zone: z, mac: '01:00:5e:00:00:01'}]", "multicast"),
        ("hosts: [{name: a, role: r, zone: z}, {name: a, role: r, zone: z}]", "its own name"),
        ("format: 2\nnewKey: 1", "upgrade bootproof"),
    ] {
        let message = refusal(text);
        assert!(message.contains(remedy), "{text}: {message}");
    }
}

#[test]
fn an_unquoted_version_keeps_its_zero() {
    assert_eq!(Config::parse("install: {cnv: {channel: 4.20}}").unwrap().install.cnv.channel.unwrap(), "4.20");
}

#[test]
fn a_windows_file_with_anchors_loads_and_its_paths_start_from_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.yaml");
    std::fs::write(&path, "\u{feff}out: runs # here\r\nbudgets:\r\n  power: &long 1h30m\r\n  install: *long\r\n")
        .unwrap();
    let config = Config::load(&path).unwrap();
    assert_eq!(config.out.unwrap(), folder.path().join("runs"));
    assert_eq!(config.budgets[&Budget::Install].0, Duration::from_mins(90));
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_mac_is_the_same_in_any_spelling(mut octets: [u8; 6], is_upper: bool, has_dashes: bool) {
        octets[0] &= 0xfe;
        let text = Mac(octets).to_string().replace(':', if has_dashes { "-" } else { ":" });
        assert_eq!(Mac::try_from(if is_upper { text.to_uppercase() } else { text }), Ok(Mac(octets)));
    }

    #[test]
    fn sizes_durations_and_shards_keep_their_values(count in 1..5000_u64, hours in 0..100_u64, minutes in 1..600_u64, index in 0..9_usize) {
        for (unit, factor) in [("Mi", 1 << 20), ("Gi", 1 << 30), ("G", 1_000_000_000)] {
            let size = Size::try_from(format!("{count}{unit}")).unwrap();
            assert_eq!((size.bytes(), Size::try_from(String::from(size))), (count * factor, Ok(size)));
        }
        assert_eq!(Span::try_from(format!("{hours}h{minutes}m")).unwrap().0.as_secs(), hours * 3600 + minutes * 60);
        assert_eq!(format!("{index}/5").parse::<Shard>().ok().map(|shard| shard.index), (1..=5).contains(&index).then_some(index));
    }

    #[test]
    fn a_value_that_is_accepted_survives_being_written(text in "[0-9a-fA-F:./+eGMihms -]{0,20}") {
        if let Ok(size) = Size::try_from(text.clone()) {
            assert_eq!(Size::try_from(String::from(size)), Ok(size));
        }
        if let Ok(span) = Span::try_from(text.clone()) {
            assert_eq!(Span::try_from(String::from(span)), Ok(span));
        }
        if let Ok(shard) = text.parse::<Shard>() {
            assert_eq!(shard.to_string().parse(), Ok(shard));
        }
    }
}

#[test]
fn deep_nesting_and_an_alias_bomb_are_refused() {
    let deep = format!("openshift: {{parameters: {{a: {}{}}}}}", "[".repeat(5000), "]".repeat(5000));
    let levels = (1..12).map(|level| format!("    l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9)));
    let bomb = format!("openshift:\n  parameters:\n    l0: &l0 [a]\n{}", levels.collect::<String>());
    for text in [deep, bomb] {
        let error = Config::parse(&text).unwrap_err().0;
        assert!(error.contains("line "), "{error}");
    }
}
