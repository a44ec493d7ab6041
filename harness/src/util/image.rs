//! The parts of a container image's reference.

/// A reference such as `quay.io/org/name:tag@sha256:…`, split as it is written. Nothing is validated or added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageReference<'a> {
    /// The registry and the path.
    pub repository: &'a str,
    /// The tag, without its `:`.
    pub tag: Option<&'a str>,
    /// The digest, with its algorithm.
    pub digest: Option<&'a str>,
}

impl<'a> ImageReference<'a> {
    /// Splits a reference. A registry's port is part of the repository, and is not taken for a tag.
    pub fn split(reference: &'a str) -> Self {
        let (name, digest) = reference.split_once('@').map_or((reference, None), |(name, digest)| (name, Some(digest)));
        match name.rsplit_once(':') {
            Some((repository, tag)) if !tag.contains('/') => Self { repository, tag: Some(tag), digest },
            _ => Self { repository: name, tag: None, digest },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ImageReference;

    #[test]
    fn a_port_a_tag_and_a_digest_are_told_apart() {
        for (reference, repository, tag, digest) in [
            ("name", "name", None, None),
            ("host:5000/name", "host:5000/name", None, None),
            ("host:5000/name:v1", "host:5000/name", Some("v1"), None),
            ("name@sha256:ab", "name", None, Some("sha256:ab")),
            ("name:v1@sha256:ab", "name", Some("v1"), Some("sha256:ab")),
        ] {
            assert_eq!(ImageReference::split(reference), ImageReference { repository, tag, digest });
        }
    }
}
