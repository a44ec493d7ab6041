//! The `{placeholders}` in an attachment's commands, environment and files.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use crate::infra::control_plane::free_port;
use crate::runtime::Task;

const NAMES: [&str; 7] = ["kubeconfig", "dir", "address", "ca", "public_url", "namespace", "agent_namespace"];
const PORT_PREFIX: &str = "port:";

/// Matches a placeholder. The first group captures a leading `$`, so that a shell's `${name}` can be left alone.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$?)\{([a-z_]+|port:[a-z0-9-]+)\}").expect("the pattern is valid"));

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter(|found| found[1].is_empty()).filter_map(|found| Some(found.get(2)?.as_str()))
}

pub(super) fn check(text: &str) -> Result<()> {
    match names_in(text).find(|name| !NAMES.contains(name) && !name.starts_with(PORT_PREFIX)) {
        Some(name) => bail!("there is no placeholder {{{name}}}: use {{port:NAME}} or one of {}", NAMES.join(", ")),
        None => Ok(()),
    }
}

pub(super) struct Placeholders(HashMap<String, String>);

impl Placeholders {
    /// Collects the values, and writes the files that `{kubeconfig}` and `{ca}` name.
    pub(super) fn new(task: &Task, folder: &Path, public_url: &str) -> Result<Self> {
        let save = |name, content: &str| {
            std::fs::write(folder.join(name), content).map(|()| folder.join(name).display().to_string())
        };
        let values = [
            save("kubeconfig", &task.kubeconfig)?,
            folder.display().to_string(),
            task.address.to_string(),
            save("ca.pem", &task.authority.pem())?,
            public_url.to_owned(),
            task.namespace().to_owned(),
            crate::models::capi::agent_namespace(task).to_owned(),
        ];
        Ok(Self(NAMES.map(String::from).into_iter().zip(values).collect()))
    }

    /// Fills in the placeholders of a text. A port is chosen when its name is first used.
    pub(super) fn fill(&mut self, text: &str) -> Result<String> {
        for name in names_in(text).filter(|name| name.starts_with(PORT_PREFIX)) {
            if !self.0.contains_key(name) {
                self.0.insert(name.to_owned(), free_port()?.to_string());
            }
        }
        let value = |found: &regex::Captures| match self.0.get(&found[2]) {
            Some(value) if found[1].is_empty() => value.clone(),
            _ => found[0].to_owned(),
        };
        Ok(PLACEHOLDER.replace_all(text, value).into_owned())
    }

    pub(super) fn port_if_used(&self, name: &str) -> Option<&String> {
        self.0.get(&format!("{PORT_PREFIX}{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_keeps_its_number_and_other_braces_stay() {
        let mut values = Placeholders([("dir".to_owned(), "/d".to_owned())].into());
        let filled = values.fill(r#"{dir} ${dir} {"a": 1} {port:api} {port:api}"#).unwrap();
        let port = values.port_if_used("api").unwrap();
        assert_eq!(filled, format!(r#"/d ${{dir}} {{"a": 1}} {port} {port}"#));
        assert!(check("{kubconfig}").unwrap_err().to_string().contains("no placeholder {kubconfig}"));
        check("${home} {port:api} {dir}").unwrap();
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_placeholders_change_and_a_value_is_not_read_again(
            before in r"[A-Z {}:]{0,9}",
            after in r"[A-Z {}:$]{0,9}",
        ) {
            let mut values = Placeholders([("dir".into(), "{ca}$1".into()), ("ca".into(), "x".into())].into());
            let filled = values.fill(&format!("{before}{{dir}}{after}${{dir}}")).unwrap();
            assert_eq!(filled, format!("{before}{{ca}}$1{after}${{dir}}"));
        }
    }
}
