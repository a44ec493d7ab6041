//! Image references, and the prefixes by which credentials and mirrors select repositories.

use anyhow::{Result, anyhow};
use oci_client::Reference;

pub(super) fn parse(reference: &str) -> Result<Reference> {
    reference.parse().map_err(|cause| {
        anyhow!(
            "`{reference}` is not an image reference ({cause}): write REGISTRY/REPOSITORY:TAG or \
             REGISTRY/REPOSITORY@sha256:DIGEST, with no scheme and the repository in lower case"
        )
    })
}

/// The registry and repository of an image, such as `quay.io/kubevirt/virt-api`.
pub(super) fn repository(image: &Reference) -> String {
    format!("{}/{}", image.registry(), image.repository())
}

/// Finds the most specific of the prefixes that select an image, and returns its value and the rest of the image's
/// repository, which is empty or starts with `/`.
///
/// A prefix is a registry, with or without the start of a path, or a wildcard such as `*.example.com`. Of equal
/// prefixes the first wins.
pub(super) fn most_specific<'a, T>(
    prefixes: impl IntoIterator<Item = (&'a str, T)>,
    image: &Reference,
) -> Option<(T, String)> {
    let (registry, path) = (canonical_registry(image.registry()), format!("/{}", image.repository()));
    let matches = prefixes.into_iter().filter_map(|(prefix, value)| {
        let prefix = prefix.trim_end_matches('/');
        let (host, start) = prefix.split_at(prefix.find('/').unwrap_or(prefix.len()));
        let host = canonical_registry(host);
        let is_exact = host == registry;
        let is_covered = host.starts_with("*.") && registry.ends_with(&host[1..]);
        let rest = path.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        (is_exact || is_covered).then(|| ((start.len(), is_exact, host.len()), value, rest.to_owned()))
    });
    matches.min_by_key(|(rank, ..)| std::cmp::Reverse(*rank)).map(|(_, value, rest)| (value, rest))
}

fn canonical_registry(registry: &str) -> String {
    match registry.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".to_owned(),
        other => other.to_owned(),
    }
}
