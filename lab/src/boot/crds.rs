//! Chooses the management cluster's CRDs.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::Kind;
use bootproof_harness::api::capi::KUBEVIRT_CLUSTER;
use bootproof_harness::api::metal3::Ironic;
use bootproof_harness::install::TAG_MIRROR_SET;
use bootproof_harness::install::upgrade::PACKAGE_MANIFEST;

use crate::models::edge::METALLB_KINDS;
use crate::options::obstacle::Obstacle;
use crate::runtime::crds::{create, own, supplied, without_schema};
use crate::runtime::{Lab, Task};

/// Gives the management cluster its CRDs.
pub(crate) async fn install(lab: &Arc<Lab>) -> Result<()> {
    let real = crate::real::crds::gather(&Task::of_lab(lab)).await?;
    let supplied = supplied::all(lab.options.crds.as_deref(), &lab.options.attached)?;
    let (mut crds, mut names) = (Vec::new(), HashSet::new());
    // The real HyperShift operator is set up for the Agent platform only.
    let kubevirt_platform = (!lab.is_real(Component::Hypershift)).then(|| without_schema(KUBEVIRT_CLUSTER));
    let ironic = lab.has_obstacle(Obstacle::NoOpenshift).then(|| without_schema(Ironic::RESOURCE));
    let always = METALLB_KINDS.into_iter().chain([PACKAGE_MANIFEST, TAG_MIRROR_SET]).map(without_schema);
    let without_types = kubevirt_platform.into_iter().chain(ironic).chain(always);
    // If several CRDs have the same name, the first wins.
    for crd in real.into_iter().chain(supplied).chain(own()).chain(without_types).chain(crate::real::crds::watched(lab))
    {
        let is_served = lab.options.modelled.serves(crd["spec"]["group"].as_str().unwrap_or_default());
        if is_served && names.insert(crd["metadata"]["name"].to_string()) {
            crds.push(crd);
        }
    }
    create(&lab.kube, &crds).await
}
