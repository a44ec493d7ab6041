//! `bootproof render`: the objects that a run would apply, with no cluster.

use bootproof_fixtures::manifests;
use bootproof_fixtures::probe::Source;
use serde_json::{Value, json};

use crate::config::Config;
use crate::fleet::{EXAMPLE, PLACEHOLDER, example_clusters, example_objects};
use crate::install::Install;
use crate::manifest::render;
use crate::names::{EXAMPLE_ID, Names};
use crate::redact::{MASK, mask};
use crate::vm::{Disk, Shape, Vm};
use crate::{Failure, Need, Outcome};

/// YAML documents: the installs, and then one of each kind of thing that scenarios with these needs create.
///
/// `config` must have its cluster's settings. Bundles are left out unless `with_bundles`, since that downloads them.
pub async fn objects(config: &Config, needs: &[Need], with_bundles: bool) -> Outcome<String> {
    let mut objects = generated(config, needs, with_bundles).await?;
    config.customize(&mut objects, EXAMPLE_ID).map_err(Failure::error)?;
    documents(&objects)
}

pub(super) fn documents(objects: &[Value]) -> Outcome<String> {
    let documents: Result<Vec<_>, _> = objects.iter().map(serde_saphyr::to_string).collect();
    Ok(documents.map_err(Failure::error)?.join("---\n"))
}

/// The same objects before `install.images` and `patches` have changed them.
pub(super) async fn generated(config: &Config, needs: &[Need], with_bundles: bool) -> Outcome<Vec<Value>> {
    let names = Names::new(EXAMPLE_ID, config.hosted_cluster.name.as_deref());
    let mut objects = Vec::<Value>::new();
    for install in Install::plan(needs, config) {
        objects.extend(install.objects(config, with_bundles).await?);
    }
    if needs.contains(&Need::Probe) {
        let vm =
            Vm { namespace: config.probe.namespace.to_string(), name: format!("{}-{EXAMPLE}", names.id), mac: None };
        objects.extend(render(
            manifests::VIRTUAL_MACHINE,
            &vm.values(config, &names, &Shape::probe(config, Disk::Blank, Source::Disk)),
        )?);
        if needs.contains(&Need::Bmc) {
            objects.extend(render(
                manifests::BMC,
                &json!({"namespace": vm.namespace, "name": vm.name, "username": "admin", "password": PLACEHOLDER}),
            )?);
        }
    }
    if needs.contains(&Need::Hosts) {
        objects.extend(example_objects(config, &names)?);
    }
    objects.extend(example_clusters(config, &names, needs)?);
    Ok(objects)
}

/// Masks rendered objects for printing. A comment says so if that changed them, since they would then not work.
pub fn masked(objects: &str) -> String {
    match mask(objects) {
        masked if masked == objects => masked,
        masked => format!("# {MASK} stands for a secret. Put it back before you apply these objects.\n{masked}"),
    }
}
