use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::*;

const PLAIN: &str = "current-context: c
clusters: [{name: c, cluster: {server: 'https://api.test', certificate-authority: pki/ca.crt}}]
contexts: [{name: c, context: {cluster: c, user: c}}, {name: unfinished, context: {}}]
users:
- name: other
  user: {token: not-ours, auth-provider: {name: gcp, config: null}}
- name: c
  user:
    token: old
    token: 123e4567
    exec: {command: aws, args: [a, ''], env: null, provideClusterInfo: null}
";

fn read(bytes: &[u8]) -> Result<Login, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Origin::file(file.path()).read()
}

#[test]
fn the_spellings_that_kubectl_takes_give_the_same_login() {
    let wide = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let commented = PLAIN.replace("users:\n", &format!("users:\n{}", "# - name: gone\n".repeat(500)));
    for bytes in [PLAIN.into(), wide, commented.into_bytes(), format!("{PLAIN}---\nlater: [").into_bytes()] {
        assert_eq!(&*read(&bytes).unwrap().user.token, "123e4567");
    }
}

#[test]
fn a_copy_has_one_context_and_absolute_paths() {
    let login = read(PLAIN.as_bytes()).unwrap();
    let text = login.to_kubeconfig();
    let copy: Value = serde_json::from_str(&text).unwrap();
    let authority = absolute(&std::env::temp_dir()).join("pki/ca.crt");
    assert_eq!(
        copy["clusters"][0]["cluster"],
        json!({"server": "https://api.test", "certificate-authority": authority})
    );
    let user = json!({"token": "123e4567", "exec": {"command": "aws", "args": ["a", ""]}});
    assert_eq!(copy["users"], json!([{"name": "c", "user": user}]));
    assert!(Login::parse(&text).unwrap() == Login { origin: None, ..login });
}

#[test]
fn one_url_is_two_clusters_if_the_authorities_differ_or_else_the_proxies() {
    let server = |url: &str, proxy: &str, authorities: &[&str]| {
        let block = |der| format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(der));
        let data = STANDARD.encode(authorities.iter().map(block).collect::<String>());
        let cluster = json!({"server": url, "proxy-url": proxy, "certificate-authority-data": data});
        ApiServer::of(&serde_json::from_value(cluster).unwrap()).unwrap()
    };
    let known = server("https://api.test", "", &["one"]);
    assert!(known.is(&server("https://API.test:443/", "", &[])));
    assert!(known.is(&server("https://api.test", "socks5://jump.test", &["two", "one"])));
    assert!(!known.is(&server("https://api.test:6443", "", &["one"])));
    assert!(!known.is(&server("https://api.test/clusters/b", "", &["one"])));
    assert!(!known.is(&server("https://api.test", "", &["two"])));
    let proxied = server("https://me:walrus@api.test", "http://me:walrus@jump.test:3128", &[]);
    assert!(!known.is(&proxied));
    assert_eq!(proxied.to_string(), "https://api.test through http://jump.test:3128");
}
