//! Registry logins, from the pull secret or from the files that podman and docker write.
//!
//! No type here implements `Debug`, and no error quotes a value from a file, so a login cannot reach a log.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bootproof_harness::files::read_text;
use oci_client::Reference;
use oci_client::secrets::RegistryAuth;
use serde_json::{Map, Value};

use super::names;

/// Files of logins, each with the entries under its `auths`. The first file that has a login for an image is used.
#[derive(Default)]
pub(super) struct Credentials(Vec<(PathBuf, Map<String, Value>)>);

/// The login for one repository.
pub(super) struct Login {
    pub(super) auth: RegistryAuth,
    /// The key and the file that the login came from, for messages.
    pub(super) origin: String,
}

impl Credentials {
    pub(super) fn load(pull_secret: Option<&Path>) -> Result<Self> {
        match pull_secret {
            Some(path) => Self::read([path.to_owned()]),
            None => Self::read(default_files(|name| std::env::var_os(name)).into_iter().filter(|path| path.is_file())),
        }
    }

    fn read(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let read_one = |path: PathBuf| {
            let text = read_text(&path, 1 << 20).map_err(|message| anyhow!(message))?;
            // A syntax error of serde_json gives a position, and none of the text.
            let json: Value =
                serde_json::from_str(if text.trim().is_empty() { "{}" } else { &text }).map_err(|cause| {
                    anyhow!("{} is not JSON ({cause}): repair it, or set `pullSecret` to another file", path.display())
                })?;
            Ok((path, json["auths"].as_object().cloned().unwrap_or_default()))
        };
        paths.into_iter().map(read_one).collect::<Result<_>>().map(Self)
    }

    pub(super) fn login_for(&self, image: &Reference) -> Result<Option<Login>> {
        for (path, entries) in &self.0 {
            // Docker leaves an empty entry for a login that a credential helper keeps.
            let filled = entries.iter().filter(|(_, entry)| text(entry, "auth").or(text(entry, "username")).is_some());
            let prefixes: Vec<_> = filled.map(|(key, entry)| (prefix(key), entry)).collect();
            let by_prefix = prefixes.iter().map(|(prefix, entry)| (prefix.as_str(), (prefix, entry)));
            if let Some(((prefix, entry), _)) = names::most_specific(by_prefix, image) {
                let origin = format!("the login for {prefix} in {}", path.display());
                let auth = decode(entry).with_context(|| {
                    format!(
                        "{origin} is malformed: give USER:PASSWORD in base64 as `auth`, or `username` and `password`"
                    )
                })?;
                return Ok(Some(Login { auth, origin }));
            }
        }
        Ok(None)
    }
}

/// The files that podman reads, in its order. The last one is docker's.
fn default_files(variable: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let path = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(file) = path("REGISTRY_AUTH_FILE") {
        return vec![file];
    }
    let in_home = |folder| Some(path("HOME")?.join(folder));
    let podman = [path("XDG_RUNTIME_DIR"), path("XDG_CONFIG_HOME").or(in_home(".config"))];
    let docker = path("DOCKER_CONFIG").or(in_home(".docker")).map(|folder| folder.join("config.json"));
    podman.into_iter().flatten().map(|folder| folder.join("containers/auth.json")).chain(docker).collect()
}

/// The prefix that a key stands for. A key that is a URL loses its scheme and the API's version, as in the kubelet.
fn prefix(key: &str) -> String {
    let (is_url, key) = key.split_once("://").map_or((false, key), |(_, rest)| (true, rest));
    let mut parts: Vec<_> = key.split('/').filter(|part| !part.is_empty()).collect();
    if matches!(parts.get(1), Some(&"v1" | &"v2")) && (is_url || parts.len() == 2) {
        parts.remove(1);
    }
    parts.join("/")
}

fn text<'a>(entry: &'a Value, field: &str) -> Option<&'a str> {
    entry[field].as_str().filter(|text| !text.is_empty())
}

fn decode(entry: &Value) -> Option<RegistryAuth> {
    let Some(auth) = text(entry, "auth") else {
        return Some(RegistryAuth::Basic(text(entry, "username")?.into(), text(entry, "password")?.into()));
    };
    // `echo USER:PASSWORD | base64` wraps its lines, and encodes a newline after the password.
    let auth: String = auth.split_whitespace().collect();
    let pair = String::from_utf8(STANDARD_NO_PAD.decode(auth.trim_end_matches('=')).ok()?).ok()?;
    let (user, password) = pair.trim_end_matches(['\r', '\n']).split_once(':')?;
    Some(RegistryAuth::Basic(user.into(), password.into()))
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use serde_json::json;

    use super::*;

    /// The `USER:PASSWORD` that files with these contents give for an image.
    fn login(files: &[&str], image: &str) -> Result<Option<String>> {
        let folder = tempfile::tempdir()?;
        let paths = files.iter().enumerate().map(|(index, content)| {
            let path = folder.path().join(index.to_string());
            std::fs::write(&path, content).unwrap();
            path
        });
        Ok(Credentials::read(paths)?.login_for(&names::parse(image)?)?.map(|login| match login.auth {
            RegistryAuth::Basic(user, password) => format!("{user}:{password}"),
            _ => unreachable!(),
        }))
    }

    #[test]
    fn the_most_specific_key_wins_however_it_is_written() {
        let auth = |pair: &str| json!({"auth": STANDARD.encode(pair)});
        let auths = json!({
            "a.test": auth("host:pass:word"),
            "a.test/team/": {"auth": "", "username": "team", "password": "p"},
            "https://a.test/team/app": auth("app:p\n"),
            "a.test/helped": {},
            "http://A.test:5000/v2/": {"auth": "cG9y\ndDpwcA"},
            "https://index.docker.io/v1/": auth("hub:p"),
            "*.b.test": auth("wild:p"),
            "unused.test": {"auth": "!"},
        });
        let file = format!("\u{feff}{}", json!({"auths": auths, "credsStore": "desktop"}));
        for (image, expected) in [
            ("a.test/other", Some("host:pass:word")),
            ("a.test/teams/app", Some("host:pass:word")),
            ("a.test/helped/app", Some("host:pass:word")),
            ("a.test/team/other", Some("team:p")),
            ("a.test/team/app:1", Some("app:p")),
            ("a.test:5000/team/app", Some("port:pp")),
            ("postgres", Some("hub:p")),
            ("docker.io/team/app", Some("hub:p")),
            ("x.b.test/app", Some("wild:p")),
            ("a.test.example/app", None),
            ("x.a.test/app", None),
            ("a.test:5001/app", None),
        ] {
            assert_eq!(login(&[&file], image).unwrap().as_deref(), expected, "{image}");
        }
    }

    #[test]
    fn the_first_file_with_a_login_for_the_image_is_used() {
        let file = |key: &str, user: &str| json!({"auths": {key: {"username": user, "password": "p"}}}).to_string();
        let files = ["", "{}", &file("b.test", "other"), &file("a.test", "first"), &file("a.test/app", "second")];
        assert_eq!(login(&files, "a.test/app").unwrap().unwrap(), "first:p");
    }

    #[test]
    fn an_error_does_not_quote_the_file() {
        for (file, cause) in [
            (r#"{"auths": {"a.test": {"auth": "hunter2"#, "is not JSON"),
            (r#"{"auths": {"a.test": {"auth": "me:hunter2"}}}"#, "is malformed"),
            (r#"{"auths": {"a.test": {"auth": "aHVudGVyMg=="}}}"#, "is malformed"),
            (r#"{"auths": {"a.test": {"username": "hunter2"}}}"#, "is malformed"),
        ] {
            let error = format!("{:#}", login(&[file], "a.test/app").unwrap_err());
            assert!(error.contains(cause) && !error.contains("hunter2") && !error.contains("aHVud"), "{error}");
        }
    }

    #[test]
    fn the_default_files_are_those_of_podman_and_docker() {
        let files = |variables: Value| default_files(|name| variables[name].as_str().map(Into::into));
        assert_eq!(
            files(json!({"HOME": "/h", "XDG_RUNTIME_DIR": "/r", "DOCKER_CONFIG": ""})),
            ["/r/containers/auth.json", "/h/.config/containers/auth.json", "/h/.docker/config.json"].map(Path::new)
        );
        assert_eq!(
            files(json!({"HOME": "/h", "XDG_CONFIG_HOME": "/c", "DOCKER_CONFIG": "/d"})),
            ["/c/containers/auth.json", "/d/config.json"].map(Path::new)
        );
        assert_eq!(files(json!({"HOME": "/h", "REGISTRY_AUTH_FILE": "/f"})), [Path::new("/f")]);
    }
}
