//! The clusters and users of a kubeconfig. As in kubectl, an empty or null field is the same as an absent one.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use url::Url;

/// A string that is empty where the kubeconfig has none.
#[derive(Clone, Default, PartialEq, Serialize)]
pub(crate) struct Text(pub(crate) String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Text {
    /// The string, unless it is empty.
    pub(crate) fn given(&self) -> Option<&str> {
        Some(&*self.0).filter(|text| !text.is_empty())
    }

    fn start_from(&mut self, folder: &Path) {
        if let Some(path) = self.given() {
            self.0 = folder.join(path).to_string_lossy().into_owned();
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Cluster {
    pub(crate) server: Text,
    pub(crate) tls_server_name: Text,
    pub(crate) insecure_skip_tls_verify: Option<bool>,
    certificate_authority: Text,
    certificate_authority_data: Text,
    pub(crate) proxy_url: Text,
    pub(crate) extensions: Option<Vec<Value>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct User {
    client_certificate: Text,
    client_certificate_data: Text,
    client_key: Text,
    client_key_data: Text,
    pub(crate) token: Text,
    #[serde(rename = "tokenFile")]
    pub(crate) token_file: Text,
    pub(crate) username: Text,
    pub(crate) password: Text,
    #[serde(rename = "as")]
    pub(crate) as_user: Text,
    pub(crate) as_uid: Text,
    pub(crate) as_groups: Option<Vec<String>>,
    pub(crate) as_user_extra: Option<BTreeMap<String, Vec<String>>>,
    pub(crate) auth_provider: Option<AuthProvider>,
    pub(crate) exec: Option<Exec>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AuthProvider {
    pub(crate) name: Text,
    pub(crate) config: Option<BTreeMap<String, Text>>,
}

/// A credential plugin.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Exec {
    pub(crate) api_version: Text,
    pub(crate) command: Text,
    pub(crate) args: Option<Vec<Text>>,
    pub(crate) env: Option<Vec<Variable>>,
    pub(crate) install_hint: Text,
    pub(crate) provide_cluster_info: Option<bool>,
    pub(crate) interactive_mode: Text,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Variable {
    pub(crate) name: Text,
    pub(crate) value: Text,
}

impl Cluster {
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        self.certificate_authority.start_from(folder);
    }

    /// The server's URL. A URL with no scheme is plain HTTP.
    pub(crate) fn url(&self) -> Result<Url, String> {
        let server = self.server.given().ok_or("its cluster has no `server`: add one")?;
        let url = parse_url(server).filter(|url| ["http", "https"].contains(&url.scheme()));
        url.ok_or_else(|| "its `server` is not a URL: write it as https://HOST:PORT".into())
    }

    /// The PEM of the cluster's certificate authorities, if the kubeconfig names any.
    pub(crate) fn authorities(&self) -> Result<Option<Vec<u8>>, String> {
        load("certificate-authority", &self.certificate_authority_data, &self.certificate_authority)
    }

    /// The cluster's `proxy-url`, or else the proxy in `variable`, which is an environment variable's name and value.
    pub(crate) fn proxy(&self, variable: Option<(&str, &str)>) -> Result<Option<Url>, String> {
        let Some((source, text)) = self.proxy_url.given().map(|text| ("proxy-url", text)).or(variable) else {
            return Ok(None);
        };
        let url = parse_url(text).filter(|url| ["http", "https", "socks5", "socks5h"].contains(&url.scheme()));
        let complaint = "is not the URL of an http, https or socks5 proxy: correct it, and percent-encode its password";
        url.map(Some).ok_or_else(|| format!("`{source}` {complaint}"))
    }
}

impl User {
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        // A plugin's bare name is looked up on the PATH.
        let plugin = self.exec.as_mut().map(|exec| &mut exec.command).filter(|command| command.contains('/'));
        let files = [&mut self.client_certificate, &mut self.client_key, &mut self.token_file];
        files.into_iter().chain(plugin).for_each(|path| path.start_from(folder));
    }

    /// The PEM of the user's client certificate and of its key.
    pub(crate) fn certificate(&self) -> Result<Option<[Vec<u8>; 2]>, String> {
        let Some(chain) = load("client-certificate", &self.client_certificate_data, &self.client_certificate)? else {
            return Ok(None);
        };
        let key = load("client-key", &self.client_key_data, &self.client_key)?;
        Ok(Some([chain, key.ok_or("its user has a client certificate and no key: add `client-key`")?]))
    }
}

fn parse_url(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    // Refuse an `@` after the host. It means that a password was parsed as a port or a path, and would be shown.
    let is_sound = |url: &Url| url.has_host() && !url[url::Position::BeforePath..].contains('@');
    Url::parse(&format!("{scheme}{text}")).ok().filter(is_sound)
}

/// The bytes of `FIELD-data`, or else of the file that `FIELD` names.
fn load(field: &str, data: &Text, path: &Text) -> Result<Option<Vec<u8>>, String> {
    if let Some(data) = data.given() {
        let bytes = STANDARD.decode(data.replace(['\r', '\n'], ""));
        return bytes.map(Some).map_err(|_| format!("its `{field}-data` is not base64: copy it again"));
    }
    // A key that was pasted in place of its path must not be shown.
    let shown = if path.contains('\n') || path.len() > 255 { "" } else { path };
    let read = path.given().map(std::fs::read).transpose();
    read.map_err(|cause| format!("cannot read its `{field}` {shown}: {cause}; correct the path"))
}
