//! Learns the secrets among what the user gives: the environment, config and manifests.

use std::path::Path;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use super::{Redactor, places};

/// Matches the name of a variable, key or flag whose value is a secret. A key such as `pullSecret` only names a file.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let endings =
        "(?i:password|passwd|passphrase|token|client[_-]?secret|(api|access|secret|private)[_-]?key)|SECRET|_PASS";
    Regex::new(&format!("(?-u)(?:{endings})$")).expect("the pattern is valid")
});

impl Redactor {
    /// Hides the secrets in settings or in an object: the passwords of URLs, and the values with a secret's name.
    pub(crate) fn hide_in(&self, json: &Value) {
        self.hide_under("", json);
    }

    fn hide_under(&self, name: &str, json: &Value) {
        match json {
            Value::String(value) => self.hide_setting(name, value),
            Value::Array(items) => {
                // In a command, a value follows its flag.
                let before = std::iter::once("").chain(items.iter().map(|item| item.as_str().unwrap_or_default()));
                let flags = before.map(|word| if word.starts_with("--") { word } else { "" });
                flags.zip(items).for_each(|(flag, item)| self.hide_under(flag, item));
            }
            // A schema's descriptions have examples, and no secrets.
            Value::Object(_) if json["kind"] == "CustomResourceDefinition" => {}
            Value::Object(fields) => {
                for (key, value) in fields {
                    // A container's variable is a `name` and a `value`.
                    self.hide_under(json["name"].as_str().filter(|_| key == "value").unwrap_or(key), value);
                }
                let data = json["data"].as_object().filter(|_| json["kind"] == "Secret").into_iter().flatten();
                for (key, encoded) in data {
                    self.hide_setting(key, &super::decoded(encoded.as_str().unwrap_or_default()));
                }
            }
            _ => {}
        }
    }

    /// Hides what is secret in one variable, key or argument.
    pub(super) fn hide_setting(&self, name: &str, value: &str) {
        let (name, whole_value) = match value.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => (flag, value),
            _ => (name, value),
        };
        let is_file = || whole_value.starts_with('/') && Path::new(whole_value).exists();
        if SECRET_NAME.is_match(name) && !is_file() {
            self.hide_unless_word(whole_value.trim_end());
        }
        // A proxy setting is one URL, so its login may have any character, and its scheme may be left out.
        let without_scheme = whole_value.split_once("://").map_or(whole_value, |(_, rest)| rest);
        if let Some((login, _)) = without_scheme.rsplit_once('@').filter(|_| name.to_lowercase().ends_with("proxy")) {
            self.hide_login(login);
        }
        places::logins(value.as_bytes()).for_each(|login| self.hide_login(&value[login]));
        // A conda channel has its token in the path.
        if let Some((_, path)) = value.split_once("/t/").filter(|_| name.ends_with("CONDA_CHANNEL")) {
            self.hide_unless_word(path.split('/').next().unwrap_or(path));
        }
    }

    /// Hides `user:password` and the password alone, as a URL spells them and as they are sent.
    fn hide_login(&self, login: &str) {
        for login in [login, &percent_decode_str(login).decode_utf8_lossy()] {
            self.hide_unless_word(login);
            self.hide_unless_word(login.split_once(':').map_or("", |(_, password)| password));
        }
    }

    /// Hides `secret` unless it looks like an ordinary word. Masking a word such as `password` everywhere would damage
    /// the reports, and give the secret away.
    fn hide_unless_word(&self, secret: &str) {
        if secret.len() > 12 || !secret.bytes().all(|letter| letter.is_ascii_lowercase()) {
            self.hide(secret);
        }
    }
}
