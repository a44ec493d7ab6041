//! The RHCOS images for assisted-service.
//!
//! By default the service downloads up to 47 images before it is ready, and boots the hosts from the newest.

use crate::config::{Architecture, Config, HostedCluster, OsImage};
use crate::image::ImageReference;

/// For each OpenShift minor: the release under which the mirror has its image, and that image's version. They are the
/// ones that assisted-service `063b2579` lists.
const KNOWN: [(&str, &str, &str); 5] = [
    ("4.18", "4.18.30", "418.94.202511191518-0"),
    ("4.19", "4.19.23", "9.6.20260112-0"),
    ("4.20", "4.20.13", "9.6.20260112-0"),
    ("4.21", "4.21.0", "9.6.20251212-1"),
    ("4.22", "4.22.8", "9.8.20260715-1"),
];

/// The major and minor version in the tag of a cluster's release image, such as `4.21`.
pub(crate) fn minor_of(cluster: &HostedCluster) -> Option<String> {
    let tag = ImageReference::split(&cluster.release_image).tag?;
    let mut numbers = tag.split(['.', '-']).map(str::parse::<u32>);
    Some(format!("{}.{}", numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// The configured images, or else an image for each cluster that hosts join. With none, the operator uses its own list.
pub(super) fn wanted(config: &Config) -> Vec<OsImage> {
    let assisted = &config.install.assisted;
    if !assisted.os_images.is_empty() || assisted.spec.contains_key("osImages") {
        return assisted.os_images.clone();
    }
    let external = config.external_hosts.iter().map(|external| known(&external.hosted_cluster, external.architecture));
    let images: Option<Vec<_>> =
        [known(&config.hosted_cluster, Architecture::X86_64)].into_iter().chain(external).collect();
    let mut images = images.unwrap_or_default();
    images.dedup_by(|one, other| one.url == other.url);
    images
}

fn known(cluster: &HostedCluster, architecture: Architecture) -> Option<OsImage> {
    let minor = minor_of(cluster)?;
    let (_, release, version) = KNOWN.iter().find(|(known, ..)| *known == minor)?;
    let kind = if minor == "4.18" { "live" } else { "live-iso" };
    let folder = format!("https://mirror.openshift.com/pub/openshift-v4/{architecture}/dependencies/rhcos/{minor}");
    Some(OsImage {
        url: format!("{folder}/{release}/rhcos-{release}-{architecture}-{kind}.{architecture}.iso"),
        openshift_version: minor,
        version: (*version).into(),
        cpu_architecture: if architecture == Architecture::Aarch64 { "arm64".into() } else { architecture.to_string() },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(config: &str) -> Vec<String> {
        let images = wanted(&Config::parse(config).unwrap());
        let describe = |image: &OsImage| {
            let file = image.url.split("/rhcos/").last().unwrap();
            format!("{} {} {file}", image.openshift_version, image.cpu_architecture)
        };
        images.iter().map(describe).collect()
    }

    #[test]
    fn the_one_image_follows_the_tag_of_the_release() {
        assert_eq!(files(""), ["4.21 x86_64 4.21/4.21.0/rhcos-4.21.0-x86_64-live-iso.x86_64.iso"]);
        assert_eq!(
            files("hostedCluster: {releaseImage: 'r.test:5000/release:4.18.3-multi@sha256:00'}"),
            ["4.18 x86_64 4.18/4.18.30/rhcos-4.18.30-x86_64-live.x86_64.iso"]
        );
    }

    #[test]
    fn the_operators_list_stays_for_a_release_that_is_not_known() {
        for image in ["r.test/release@sha256:4.21", "r.test:5000/release", "r.test/release:9.9.0", "release:latest"] {
            assert_eq!(files(&format!("hostedCluster: {{releaseImage: '{image}'}}")), [""; 0], "{image}");
        }
        assert_eq!(files("install: {assisted: {spec: {osImages: []}}}"), [""; 0]);
    }

    #[test]
    fn external_hosts_add_the_image_of_their_architecture() {
        let config = |architecture| {
            let hosts = "[{name: a, mac: '02:00:00:00:00:01', installDisk: /dev/sda, command: [x]}]";
            format!("externalHosts: {{architecture: {architecture}, hostedCluster: {{}}, hosts: {hosts}}}")
        };
        assert_eq!(files(&config("arm64"))[1], "4.21 arm64 4.21/4.21.0/rhcos-4.21.0-aarch64-live-iso.aarch64.iso");
        assert_eq!(files(&config("x86_64")).len(), 1);
    }
}
