//! Chooses the proxy to an API server by kubectl's rules.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

use crate::kubeconfig::Cluster;

/// Chooses the proxy. A kubeconfig's `proxy-url` always applies; a proxy variable skips loopback and `NO_PROXY`.
pub(super) fn choose(cluster: &Cluster, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Url>, String> {
    let set = |name: &str| variable(name).filter(|value| !value.is_empty());
    let in_either_case = |name: &str| set(name).or_else(|| set(&name.to_lowercase()));
    let server = cluster.url()?;
    let name = if server.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let exceptions = in_either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let value = in_either_case(name).filter(|_| !is_direct(&server, &exceptions));
    cluster.proxy(value.as_deref().map(|value| (name, value)))
}

fn is_direct(server: &Url, exceptions: &str) -> bool {
    let host = server.host_str().unwrap_or_default();
    let address = address_in(host);
    let own_port = format!(":{}", server.port_or_known_default().unwrap_or_default());
    let covers = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let name = if address_in(entry).is_some() { entry } else { entry.strip_suffix(&own_port).unwrap_or(entry) };
        match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            _ if entry == "*" => true,
            _ if address.is_some() => address_in(name) == address,
            Some(domain) => host.ends_with(&format!(".{domain}")),
            None => host == name || host.ends_with(&format!(".{name}")),
        }
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || exceptions.split(',').map(str::trim).filter(|entry| !entry.is_empty()).any(covers)
}

fn address_in(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn chosen(cluster: serde_json::Value, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let proxy = choose(&serde_json::from_value(cluster).unwrap(), variable)?;
        Ok(proxy.map(|url| url.host_str().unwrap().to_owned()))
    }

    #[test]
    fn the_environments_proxy_is_left_out_for_loopback_and_for_no_proxy() {
        for (server, exceptions, is_direct) in [
            ("api.example.test:6443", "", false),
            ("api.example.test:6443", " other.test,, Example.test", true),
            ("api.example.test:6443", "ample.test", false),
            ("api.example.test:6443", "*.example.test", true),
            ("example.test", ".example.test", false),
            ("api.example.test:6443", "example.test:6443", true),
            ("api.example.test:6443", "example.test:443", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7", "192.0.2.7:443", true),
            ("192.0.2.7", "2.7", false),
            ("192.0.2.7", "*", true),
            ("[2001:db8::1]:6443", "2001:db8::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("127.0.0.2", "", true),
            ("localhost", "", true),
        ] {
            let variables = [("HTTPS_PROXY", ""), ("https_proxy", "proxy.test:3128"), ("no_proxy", exceptions)];
            let proxy = chosen(json!({"server": format!("https://{server}")}), &variables).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exceptions}");
        }
    }

    #[test]
    fn a_proxy_url_beats_the_environment_and_a_bad_one_is_not_quoted() {
        let cluster = json!({"server": "https://127.0.0.1", "proxy-url": "socks5://own.test"});
        assert_eq!(chosen(cluster, &[("HTTPS_PROXY", "other.test"), ("NO_PROXY", "*")]), Ok(Some("own.test".into())));
        for bad in ["ftp://me:walrus@proxy.test", "http://me:walrus/2@proxy.test", "http://me:1/walrus@proxy.test"] {
            let error = chosen(json!({"server": "https://api.test"}), &[("HTTPS_PROXY", bad)]).unwrap_err();
            assert!(error.starts_with("`HTTPS_PROXY` is not") && !error.contains("walrus"), "{error}");
        }
    }
}
