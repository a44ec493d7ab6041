//! The site's proxy, and what must be reached without it.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Subnets};
use serde::Deserialize;

use crate::api::platform::ipv4_range;
use crate::config::Config;

/// The site's proxy.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Proxy {
    /// The proxy for `http://` URLs.
    #[serde(alias = "httpProxy")]
    pub http: Option<ProxyUrl>,
    /// The proxy for `https://` URLs.
    #[serde(alias = "httpsProxy")]
    pub https: Option<ProxyUrl>,
    /// Names, `.domains`, addresses and CIDRs to reach directly, beside those that a run adds.
    #[serde(deserialize_with = "crate::config::values::one_or_many")]
    #[schemars(with = "crate::config::values::OneOrMany<NoProxy>")]
    pub no_proxy: Vec<NoProxy>,
}

/// The URL of a proxy, which may have a login.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct ProxyUrl(String);

impl TryFrom<String> for ProxyUrl {
    type Error = &'static str;

    // No error quotes the text, since it may hold a password.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let Some(rest) = text.strip_prefix("http://").or(text.strip_prefix("https://")) else {
            return Err("a proxy's URL begins with http:// or https://: write it as in http://proxy.example.test:3128");
        };
        // These are the characters that Go, and so each operator, accepts in a login.
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:%@".contains(letter);
        let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let login = rest.rsplit_once('@').map_or("", |(login, _)| login);
        if !login.chars().all(is_plain) || !login.split('%').skip(1).all(is_escape) {
            return Err("a proxy's login has a character that a URL cannot hold: percent-encode it, as %23 for #");
        }
        match url::Url::parse(text) {
            Ok(_) if !text.contains(char::is_whitespace) => Ok(Self(text.to_owned())),
            _ => Err("a proxy's URL has no valid host and port: write it as in http://proxy.example.test:3128"),
        }
    }
}

/// A name, a `.domain`, an address or a CIDR, or several with commas between them. `*` stands for everything.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct NoProxy(Vec<String>);

impl TryFrom<String> for NoProxy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = |entry: &str| {
            // `*.example.test` means `.example.test`, and only the second is known to every program.
            let entry = entry.strip_prefix('*').filter(|domain| domain.starts_with('.')).unwrap_or(entry);
            let is_address = entry.parse::<IpAddr>().is_ok() || entry.parse::<IpNet>().is_ok();
            if entry == "*" || is_address || is_host_name(entry.strip_prefix('.').unwrap_or(entry)) {
                return Ok(entry.to_ascii_lowercase());
            }
            Err(format!("{entry:?} cannot be in `noProxy`: give a name, a .domain, an address or a CIDR, with no port"))
        };
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(read).collect::<Result<_, _>>().map(Self)
    }
}

pub(super) fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..64).contains(&label.len())
            && !label.starts_with('-')
            && label.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    };
    text.split('.').all(is_label)
}

impl Proxy {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match (&self.http, &self.https) {
            (None, None) => Err("`site.proxy` names no proxy: give `http`, `https` or both"),
            (Some(http), _) if !http.0.starts_with("http://") => {
                Err("`site.proxy.http` begins with https://, which assisted-service refuses: give an http:// URL")
            }
            _ => Ok(()),
        }
    }

    /// Adds an entry to `noProxy`, unless it is not valid there.
    pub(crate) fn bypass(&mut self, entry: impl fmt::Display) {
        self.no_proxy.extend(NoProxy::try_from(entry.to_string()));
    }

    /// `httpProxy`, `httpsProxy` and `noProxy`, as an InfraEnv and a HostedCluster have them.
    pub(super) fn fields(&self, config: &Config) -> BTreeMap<&'static str, String> {
        self.named(["httpProxy", "httpsProxy", "noProxy"], self.bypassed(config, None))
    }

    /// The fields of CDI's `importProxy`.
    pub(crate) fn for_cdi(&self, config: &Config) -> BTreeMap<&'static str, String> {
        self.named(["HTTPProxy", "HTTPSProxy", "noProxy"], self.bypassed(config, None))
    }

    /// The environment of an operator's container.
    pub(crate) fn variables(&self, config: &Config) -> BTreeMap<&'static str, String> {
        // An operator calls its API server by address. The kubelet fills this in when it starts the container.
        let api_server = Some("$(KUBERNETES_SERVICE_HOST)");
        self.named(["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"], self.bypassed(config, api_server))
    }

    fn named(&self, names: [&'static str; 3], bypassed: String) -> BTreeMap<&'static str, String> {
        let [http, https] = [&self.http, &self.https].map(|url| url.as_ref().map(|url| url.0.clone()));
        names.into_iter().zip([http, https, Some(bypassed)]).filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// The user's `noProxy`, then all that lies inside the run, and then `more`.
    fn bypassed(&self, config: &Config, more: Option<&str>) -> String {
        let own = self.no_proxy.iter().flat_map(|entries| entries.0.iter().cloned());
        let mut entries = Vec::<String>::new();
        for entry in own.chain(inside_the_run(config)).chain(more.map(str::to_owned)) {
            if entry == "*" {
                return entry;
            }
            // assisted-service refuses an entry that is repeated.
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        entries.join(",")
    }
}

/// The names and addresses of the run's own servers and hosts, as far as config tells them.
fn inside_the_run(config: &Config) -> Vec<String> {
    let mut entries = Vec::from(["localhost", "127.0.0.1", ".svc", ".cluster.local"].map(str::to_owned));
    entries.extend(config.install.assisted.ingress_hosts().into_iter().map(str::to_owned));
    let external = config.external_hosts.iter().map(|external| &external.hosted_cluster);
    for hosted in [&config.hosted_cluster].into_iter().chain(external) {
        entries.extend(is_host_name(&hosted.base_domain).then(|| format!(".{}", hosted.base_domain)));
        entries.extend([hosted.api_ip(), hosted.ingress_ip()].iter().flatten().map(IpAddr::to_string));
    }
    let networks = config.site.networks.completed();
    let networks = [networks.cluster, networks.service, networks.machine].concat().into_iter().map(|cidr| cidr.0);
    let pools = config.network.pools().into_iter().filter_map(|pool| pool.subnet());
    let balanced = config.install.load_balancer_addresses.iter().flat_map(|text| match ipv4_range(text) {
        Some(range) => Ipv4Subnets::new(*range.start(), *range.end(), 0).map(IpNet::V4).collect(),
        None => Vec::from_iter(text.trim().parse::<IpNet>()),
    });
    entries.extend(networks.chain(pools).chain(balanced).map(|network| network.to_string()));
    entries
}
