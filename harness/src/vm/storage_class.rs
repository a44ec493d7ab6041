//! Which StorageClass a VM's volumes get.

use crate::api::Kind;
use crate::api::builtin::StorageClass;
use crate::config::Config;

/// The annotations that make a class the default. The first outranks the second.
const DEFAULT_MARKS: [&str; 2] =
    ["storageclass.kubevirt.io/is-default-virt-class", "storageclass.kubernetes.io/is-default-class"];

/// The StorageClass of a DataVolume that names no class.
pub(crate) fn default_class(classes: &[StorageClass]) -> Option<&StorageClass> {
    DEFAULT_MARKS.iter().find_map(|mark| classes.iter().find(|class| class.annotation(mark) == Some("true")))
}

/// The classes that inserted media may get: the configured one, and the default where KubeVirtBMC takes no class.
pub(crate) fn media_classes<'a>(config: &Config, classes: &'a [StorageClass]) -> Vec<&'a StorageClass> {
    let default = default_class(classes).map(Kind::name);
    classes.iter().filter(|class| [default, config.storage_class.as_deref()].contains(&Some(class.name()))).collect()
}
