//! Keeps credentials out of everything that a run writes.

use std::sync::{Arc, LazyLock};

use base64::Engine;
use parking_lot::RwLock;
use regex::Regex;

const MASK: &str = "REDACTED";
/// Masking anything shorter would damage ordinary text.
const SHORTEST_SECRET: usize = 8;

/// assisted-service signs its URLs with a token in the path or in the query.
static URL_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(/byapikey/|/bytoken/|\bapi_key=|\bimage_token=)[A-Za-z0-9._~%-]+").expect("the pattern is valid")
});

/// The secrets of a run. Clones share them.
#[derive(Clone, Default)]
pub struct Redactor(Arc<RwLock<Vec<String>>>);

impl Redactor {
    /// Hides `secret` from now on, plain and in base64.
    pub fn hide(&self, secret: &str) {
        if secret.len() >= SHORTEST_SECRET {
            let encoded = base64::engine::general_purpose::STANDARD_NO_PAD.encode(secret);
            let mut secrets = self.0.write();
            secrets.extend([encoded, secret.to_owned()]);
            // The longest first, or masking a part would leave the rest of the whole.
            secrets.sort_by(|left, right| right.len().cmp(&left.len()).then(left.cmp(right)));
            secrets.dedup();
        }
    }

    /// `text` without the secrets.
    pub fn apply(&self, text: &str) -> String {
        let mut text = URL_TOKEN.replace_all(text, format!("${{1}}{MASK}")).into_owned();
        for secret in self.0.read().iter() {
            if text.contains(secret) {
                text = text.replace(secret, MASK);
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_plain_and_encoded() {
        let redactor = Redactor::default();
        redactor.hide("hunter2hunter2");
        assert_eq!(redactor.apply("a hunter2hunter2 b aHVudGVyMmh1bnRlcjI= c"), "a REDACTED b REDACTED= c");
    }

    #[test]
    fn url_tokens_are_hidden_in_the_path_and_the_query() {
        let text = r#""https://h/byapikey/ey.J-x_/4.21/x86_64/minimal.iso" "https://h/e?api_key=ey.J&x=1""#;
        let hidden = r#""https://h/byapikey/REDACTED/4.21/x86_64/minimal.iso" "https://h/e?api_key=REDACTED&x=1""#;
        assert_eq!(Redactor::default().apply(text), hidden);
    }
}
