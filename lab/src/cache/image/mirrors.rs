//! The places to pull an image from, according to `install.mirrors`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use oci_client::Reference;

use super::names;

/// The image at each mirror of the most specific source that covers it, and then the image itself.
pub(super) fn sources(mirrors: &BTreeMap<String, Vec<String>>, image: &Reference) -> Result<Vec<Reference>> {
    let by_source = mirrors.iter().map(|(source, mirrors)| (source.as_str(), mirrors.as_slice()));
    let (mirrors, rest) = names::most_specific(by_source, image).unwrap_or_default();
    let mirrored = mirrors.iter().map(|mirror| {
        moved(image, &format!("{}{rest}", mirror.trim_end_matches('/'))).with_context(|| {
            format!(
                "`{mirror}` in `install.mirrors` cannot be a mirror of {}: write REGISTRY/PATH, with no scheme or tag",
                names::repository(image)
            )
        })
    });
    mirrored.chain([Ok(image.clone())]).collect()
}

/// The image's tag or digest in `repository`, whose first part is always the registry, even if it has no dot.
fn moved(image: &Reference, repository: &str) -> Option<Reference> {
    names::parse(&format!("{repository}:tag")).ok()?;
    let (registry, path) = repository.split_once('/')?;
    Some(match image.digest() {
        Some(digest) => Reference::with_digest(registry.into(), path.into(), digest.into()),
        None => Reference::with_tag(registry.into(), path.into(), image.tag()?.into()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sources_of(mirrors: &serde_json::Value, image: &str) -> Result<Vec<String>> {
        let sources = sources(&serde_json::from_value(mirrors.clone())?, &names::parse(image)?)?;
        Ok(sources.iter().map(Reference::whole).collect())
    }

    #[test]
    fn the_mirrors_of_the_most_specific_source_come_before_the_image() {
        let mirrors = json!({
            "a.test": ["m.test/all"],
            "a.test/team": ["first.test:5000/t/", "second/t"],
            "a.test/team/one": ["m.test/only"],
            "*.b.test": ["m.test/wild"],
            "x.b.test": ["m.test"],
            "docker.io/library": ["m.test/hub"],
        });
        for (image, expected) in [
            ("a.test/team/app:1", &["first.test:5000/t/app:1", "second/t/app:1"][..]),
            ("a.test/team/one:1", &["m.test/only:1"]),
            ("a.test/teams/app:1", &["m.test/all/teams/app:1"]),
            ("y.b.test/app:1", &["m.test/wild/app:1"]),
            ("x.b.test/app:1", &["m.test/app:1"]),
            ("docker.io/library/postgres:15", &["m.test/hub/postgres:15"]),
            ("a.test:5000/team/app:1", &[]),
            ("a.testing/team/app:1", &[]),
            ("notb.test/app:1", &[]),
        ] {
            assert_eq!(sources_of(&mirrors, image).unwrap(), [expected, &[image]].concat());
        }
        let digest = format!("sha256:{}", "a".repeat(64));
        let sources = sources_of(&mirrors, &format!("a.test/app:1@{digest}")).unwrap();
        assert_eq!(sources[0], format!("m.test/all/app@{digest}"));
    }

    #[test]
    fn a_mirror_that_is_no_repository_is_named() {
        for mirror in ["https://m.test/app", "m.test/app:1", "m.test", ""] {
            let error = sources_of(&json!({"a.test/app": [mirror]}), "a.test/app:1").unwrap_err().to_string();
            assert!(error.starts_with(&format!("`{mirror}` in `install.mirrors`")), "{error}");
        }
    }
}
