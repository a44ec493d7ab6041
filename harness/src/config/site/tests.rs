use serde_json::{Value, json};

use crate::config::Config;

fn values(config: &str) -> Value {
    Config::parse(config).unwrap().site_values().unwrap()
}

#[test]
fn what_an_operator_would_refuse_is_refused_with_a_remedy() {
    for (site, words) in [
        ("networks: {cluster: [10.0.0.0/14, 'fd01::/48', 10.8.0.0/14]}", "has 3 entries"),
        (
            "networks: {cluster: [10.0.0.0/8], machine: [10.1.0.0/24]}",
            "10.1.0.0/24 in `site.networks.machine` overlaps",
        ),
        ("networks: {machine: [172.31.4.0/24]}", "overlaps 172.31.0.0/16 in the default of `site.networks.service`"),
        (
            "networks: {cluster: [10.0.0.0/14, 'fd01::/48'], service: ['fd02::/112', 10.8.0.0/16]}",
            "different IP families",
        ),
        ("networks: {cluster: [10.0.0.0/14], machine: ['fd03::/64']}", "different IP families"),
        ("networks: {service: [10.0.0.0/16, 10.1.0.0/16]}", "two entries of one IP family"),
        ("networks: {cluster: [10.0.0.0/14, 'fd01::/48'], service: [10.8.0.0/16]}", "is dual stack"),
        ("networks: {machine: [172.20.0.0/24]}", "holds 172.20.0.1"),
        ("networks: {cluster: [10.0.0.1/14]}", "write 10.0.0.0/14"),
        ("networks: {cluster: [10.0.0.0]}", "is not a CIDR"),
        ("proxy: {noProxy: [a.test]}", "names no proxy"),
        ("proxy: {http: 'https://p.test'}", "give an http:// URL"),
        ("proxy: {http: 'u:hunter@p.test:3128'}", "begins with http://"),
        ("proxy: {https: 'http://u:hunter#2@p.test'}", "percent-encode it"),
        ("proxy: {https: 'http://u:hunter@p.test:port'}", "no valid host and port"),
        ("proxy: {http: 'http://p.test', noProxy: ['a.test:80']}", "with no port"),
        ("ntp: ['ntp://a.test']", "is not a time server"),
        ("nodeSelector: {'a b': c}", "is not a label"),
        ("tolerations: [{value: a}]", "`site.tolerations[0]` has no `key`"),
        ("tolerations: [{key: a, operator: Exists, value: b}]", "keep one"),
        ("tolerations: [{key: a, tolerationSeconds: 5}]", "needs `effect: NoExecute`"),
        ("tolerations: [{key: a, effect: Never}]", "NoSchedule"),
    ] {
        let error = Config::parse(&format!("site: {{{site}}}")).unwrap_err().0;
        assert!(error.contains(words) && !error.contains("hunter"), "{site}: {error}");
    }
    let on_node_port =
        "{site: {networks: {service: [192.0.2.0/24]}}, hostedCluster: {publishing: node-port, apiAddress: 192.0.2.5}}";
    assert!(Config::parse(on_node_port).unwrap_err().0.contains("lies in `site.networks.service`"));
}

#[test]
fn a_network_that_is_left_out_follows_the_families_of_the_others() {
    let site = values("site: {networks: {machine: ['FD03:0::/64', 192.0.2.0/24]}}");
    assert_eq!(site["cluster_network"], json!([{"cidr": "fd01::/48"}, {"cidr": "10.132.0.0/14"}]));
    assert_eq!(site["service_network"], json!([{"cidr": "fd02::/112"}, {"cidr": "172.31.0.0/16"}]));
    assert_eq!(site["machine_network"][0]["cidr"], "fd03::/64");
    assert_eq!(values("")["cluster_network"], json!([]));
}

#[test]
fn no_proxy_is_read_as_people_write_it_and_covers_the_run() {
    let no_proxy = |written: &str| {
        let rest = "install: {loadBalancerAddresses: [192.0.2.16-192.0.2.20]}";
        let site = format!("site: {{proxy: {{http: 'http://p.test', noProxy: {written}}}}}");
        values(&format!("{site}\n{rest}"))["proxy"]["noProxy"].clone()
    };
    let wanted = ".a.test,.svc,localhost,127.0.0.1,.cluster.local,.bootproof.test,192.0.2.16/30,192.0.2.20/32";
    for written in ["[.a.test, .svc]", "'*.A.test, .svc,'", "['.a.test,.svc', .a.test]"] {
        assert_eq!(no_proxy(written), wanted, "{written}");
    }
    assert_eq!(no_proxy("[a.test, '*']"), "*");
}

#[test]
fn a_trust_bundle_is_read_as_people_save_it_and_holds_only_certificates() {
    let (folder, mut config) = (tempfile::tempdir().unwrap(), Config::default());
    let path = config.site.trust_bundle.insert(folder.path().join("ca.pem")).clone();
    let read = |content: &[u8]| {
        std::fs::write(&path, content).unwrap();
        config.site.trusted_pem()
    };
    let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
    let pem = made.cert.pem();
    let utf16: Vec<_> = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&utf16).unwrap().unwrap(), pem);
    for saved in [
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        format!("# The site's root\n{pem}\nend\n"),
        pem.replace('\n', "\n    "),
        pem.trim_end().to_owned(),
    ] {
        assert_eq!(read(saved.as_bytes()).unwrap().unwrap(), pem, "{saved}");
    }
    assert_eq!(read(pem.repeat(2).as_bytes()).unwrap().unwrap(), pem.repeat(2));
    for (content, words) in [
        ((pem.clone() + &made.signing_key.serialize_pem()).into_bytes(), "holds a private key"),
        (made.cert.der().to_vec(), "is not PEM"),
        (Vec::new(), "is not PEM"),
        (pem.as_bytes()[..pem.len() / 2].to_vec(), "at line 1 that is not a whole certificate"),
        (b"\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n".to_vec(), "at line 2"),
        (vec![b' '; (1 << 20) + 1], "larger than the limit"),
    ] {
        let error = read(&content).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn the_hosts_addresses_may_be_of_either_family_or_of_both() {
    let ipv4 = "{first: 192.0.2.10, last: 192.0.2.20, prefixLength: 24, gateway: 192.0.2.1}";
    let ipv6 = "{first: 'fd03::10', last: 'fd03::ffff:ffff:ffff:ffff', prefixLength: 64, gateway: 'fd03::1'}";
    let parse =
        |pools: &str, resolver| Config::parse(&format!("network: {{staticPool: {pools}, resolver: '{resolver}'}}"));
    for (pools, resolver, count) in
        [(ipv4, "192.0.2.1", 1), (ipv6, "fd03::1", 1), (&format!("[{ipv6}, {ipv4}]"), "fd03::1", 2)]
    {
        let network = parse(pools, resolver).unwrap().network;
        let stored = json!(network);
        assert_eq!((network.pools().len(), stored["staticPool"].is_array()), (count, count == 2));
        assert_eq!(json!(serde_json::from_value::<crate::config::Network>(stored.clone()).unwrap()), stored);
    }
    for (pools, words) in [
        (ipv6, "no address of the IP family"),
        (&format!("[{ipv4}, {ipv4}]"), "two pools of one IP family"),
        (&ipv6.replace("'fd03::1'", "192.0.2.1"), "mixes IPv4 and IPv6"),
        (&ipv6.replace("ffff:ffff:ffff:ffff", "11"), "needs 3 addresses"),
    ] {
        let error = parse(pools, "192.0.2.1").unwrap_err().0;
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_tainted_node_counts_only_with_its_toleration() {
    let node = json!({"spec": {"taints": [{"key": "team", "value": "qe", "effect": "NoSchedule"}]}});
    let node = serde_json::from_value(node).unwrap();
    let tolerations = [
        "",
        "{key: team}",
        "{key: team, value: qe, effect: NoExecute}",
        "{key: team, value: qe}",
        "{operator: Exists}",
    ];
    let counts =
        tolerations.map(|one| Config::parse(&format!("site: {{tolerations: [{one}]}}")).unwrap().site.tolerates(&node));
    assert_eq!(counts, [false, false, false, true, true]);
}
