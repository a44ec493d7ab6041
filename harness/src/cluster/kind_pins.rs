//! The pinned node image, and the releases of kind that can boot it.

use serde::Deserialize;
use tokio::process::Command;

use crate::config::{Config, pinned};
use crate::files::read_text;
use crate::manifest;
use crate::program::output;
use crate::types::Finding;

/// The entry `kind` of `kind/versions.yaml`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pins {
    image: String,
    oldest: String,
    newest: String,
}

fn pins() -> Pins {
    pinned("kind").expect("kind/versions.yaml is tested")
}

/// What to give kind as `--image`. That flag would beat an image in `kind.config`, so such a config gets no default.
pub(super) fn node_image(config: &Config) -> Option<String> {
    let text = config.kind.config.as_ref().and_then(|path| read_text(path, crate::config::FILE_LIMIT).ok());
    let clusters = text.and_then(|text| manifest::parse(&text).ok()).unwrap_or_default();
    let mut nodes = clusters.iter().filter_map(|cluster| cluster["nodes"].as_array()).flatten();
    let has_own = nodes.any(|node| node["image"].is_string());
    config.kind.image.clone().or_else(|| (!has_own).then(|| pins().image))
}

/// Whether the kind on the `PATH` is one of the supported releases.
pub(super) async fn examine_version() -> Finding {
    judge(&output(Command::new("kind").arg("version")).await.unwrap_or_default())
}

/// Checks kind's version. `said` is the output of `kind version`, such as `kind v0.31.0 go1.25.5 linux/amd64`.
fn judge(said: &str) -> Finding {
    const SUBJECT: &str = "kind's version";
    let (Pins { oldest, newest, .. }, version) = (pins(), said.split_whitespace().nth(1).unwrap_or("unknown"));
    match (release(&oldest)..=release(&newest)).contains(&release(version)) {
        true => Finding::ok(SUBJECT, version),
        false => Finding::warning(
            SUBJECT,
            format!("it is {version}, and bootproof supports {oldest} to {newest}"),
            "install one of those, or set `kind.image` to a node image from the notes of your release",
        ),
    }
}

/// The major and minor numbers of a version.
fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.strip_prefix('v')?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_outside_the_supported_range_gets_a_warning() {
        let versions = ["v0.31.0", "v0.32.9-alpha", "v0.30.0", "v0.33.0", "v0.4.0", "v1.31.0", ""];
        let is_ok = versions.map(|version| judge(&format!("kind {version}")).remedy.is_none());
        assert_eq!(is_ok, [true, true, false, false, false, false, false]);
    }

    #[test]
    fn the_pinned_image_yields_to_one_that_the_user_names() {
        let (folder, mut config) = (tempfile::tempdir().unwrap(), Config::default());
        let path = config.kind.config.insert(folder.path().join("cluster.yaml")).clone();
        std::fs::write(&path, "{kind: Cluster, nodes: [{role: control-plane}]}").unwrap();
        assert!(node_image(&config).unwrap().starts_with("kindest/node:v"));
        std::fs::write(&path, "{kind: Cluster, nodes: [{role: control-plane, image: 'theirs:1'}]}").unwrap();
        assert_eq!(node_image(&config), None);
        config.kind.image = Some("mine:2".into());
        assert_eq!(node_image(&config).as_deref(), Some("mine:2"));
    }
}
