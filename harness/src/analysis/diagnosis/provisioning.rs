//! The hand-offs between Metal3 and assisted-service, which take turns to act on a BareMetalHost.

use super::inquiry::CaseHost;
use super::{Cause, Diagnosis};
use crate::api::Kind;
use crate::api::assisted::INFRA_ENV_LABEL;
use crate::api::metal3::{BareMetalHost, DETACHED_ANNOTATION, PreprovisioningImage};
use crate::{Budget, Component};

/// Finds whether Metal3 or assisted-service is holding up a host whose provisioning has not begun.
///
/// The host's VM may be running anyway: Metal3 powers on an available host even with nothing to boot.
pub(super) fn not_begun(host: &CaseHost) -> Option<Diagnosis> {
    let bare_metal = host.own::<BareMetalHost>().filter(|_| host.inquiry.waited_for(&[Budget::Discovery]))?;
    let (spec, state) = (&bare_metal.spec, bare_metal.status.provisioning.state.as_str());
    let has_infra_env = bare_metal.label(INFRA_ENV_LABEL).is_some();
    let image = host.own::<PreprovisioningImage>().filter(|image| !image.status.conditions.is_true("Ready"));
    let (component, evidence) = match (state, image) {
        ("preparing", Some(image)) if has_infra_env => {
            let said = image.status.conditions.get("Ready").map_or("no status".into(), ToString::to_string);
            (Component::Assisted, format!("its PreprovisioningImage has {said}"))
        }
        ("available", _) if spec.custom_deploy.is_some() || spec.image.is_some() => {
            (Component::Metal3, "its spec has something to deploy".into())
        }
        ("available", _) if has_infra_env => {
            (Component::Assisted, "its spec has neither an image nor a deploy step".into())
        }
        _ => return None,
    };
    let evidence = format!("BareMetalHost {} stays {state}, and {evidence}", host.name);
    Some(Diagnosis::of(Cause::HostNotProvisioned, evidence).blaming(component))
}

/// Finds whether Metal3 or assisted-service is at fault when an installed host is not detached.
pub(super) fn not_detached(host: &CaseHost) -> Option<Diagnosis> {
    host.inquiry.failure.cause().filter(|cause| *cause == Cause::HostNotDetached).filter(|_| host.is_named)?;
    let bare_metal = host.own::<BareMetalHost>()?;
    let (state, is_asked) =
        (&bare_metal.status.provisioning.state, bare_metal.annotation(DETACHED_ANNOTATION).is_some());
    let evidence = format!(
        "BareMetalHost {} is {state} and {}, {} the detached annotation",
        host.name,
        bare_metal.status.operational_status,
        if is_asked { "with" } else { "without" }
    );
    let component = if state == "provisioned" && !is_asked { Component::Assisted } else { Component::Metal3 };
    Some(Diagnosis::of(Cause::HostNotDetached, evidence).blaming(component))
}
