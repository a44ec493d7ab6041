//! Where a VM finds the probe ISO, and how large it is.

use crate::config::{Config, Size};

/// The default `probe.size`: large enough that a volume of exactly the ISO's size can hold a file system.
pub(crate) const DEFAULT_SIZE: Size = Size::mib(320);

/// The tags of the images on the server. Each image reports its own tag when it boots.
pub const TAGS: [&str; 2] = ["probe", "second"];

/// The probe ISO's URL inside the cluster. The ISO also boots as a disk image.
pub fn iso_url(config: &Config) -> String {
    url_of(config, TAGS[0])
}

/// The URL of the image with `tag`, which is one of [`TAGS`].
pub fn url_of(config: &Config, tag: &str) -> String {
    format!("http://probe.{}.svc.cluster.local/{tag}.iso", config.probe.namespace)
}

/// The size of a volume that holds the ISO, with room for filesystem overhead.
pub(crate) fn volume_size(config: &Config) -> Size {
    Size::mib((config.probe.size.unwrap_or(DEFAULT_SIZE).bytes() >> 20) * 2).max(Size::mib(1 << 10))
}
