//! Finding an operator's Deployment, and waiting for it.

use super::sources::record_version;
use crate::api::Kind;
use crate::api::builtin::{Deployment, Event, Pod, container_statuses, deployment_is_rolled_out};
use crate::assert::{Check, exists, not_yet, stuck};
use crate::client::{ApiError, Kube};
use crate::diagnosis::operators;
use crate::image::ImageReference;
use crate::timeline::View;
use crate::types::Cause;
use crate::{Budget, Component, Context, Outcome};

/// The namespace and name of the first of these Deployments that exists, wherever it is.
pub(super) async fn find(kube: &Kube, names: &[&str]) -> Result<Option<(String, String)>, ApiError> {
    for name in names {
        let list =
            kube.get_path(&format!("{}?fieldSelector=metadata.name%3D{name}", Deployment::RESOURCE.path(""))).await?;
        if let Some(namespace) = list["items"][0]["metadata"]["namespace"].as_str() {
            return Ok(Some((namespace.to_owned(), (*name).to_owned())));
        }
    }
    Ok(None)
}

/// The tag or digest of the first image of the Deployment that [`find`] finds.
pub(super) async fn version_of(kube: &Kube, names: &[&str]) -> Result<Option<String>, ApiError> {
    let Some((namespace, name)) = find(kube, names).await? else { return Ok(None) };
    Ok(kube.get::<Deployment>(&namespace, &name).await?.as_ref().map(image_version))
}

/// Watches the namespace of an operator, and keeps its pods' logs as evidence when any case fails.
pub(super) async fn watch_operator(cx: &Context, namespace: &str) -> Outcome {
    cx.run.operator_namespaces.lock().insert(namespace.to_owned());
    Ok(cx.watch_all(namespace, &[Deployment::RESOURCE, Pod::RESOURCE, Event::RESOURCE]).await?)
}

/// Waits until a Deployment has rolled out, and returns the tag or digest of its first image.
pub(super) async fn await_deployment(cx: &Context, namespace: &str, name: &str) -> Outcome<String> {
    watch_operator(cx, namespace).await?;
    cx.catch_up::<Deployment>(namespace).await?;
    cx.until(&format!("Deployment {namespace}/{name} runs"), Budget::OperandReady, |view| {
        rolled_out(view, namespace, name).map(image_version)
    })
    .await
}

/// Waits until a component's Deployment exists under one of `names` and has rolled out, and records its version.
pub(super) async fn await_component(cx: &Context, component: Component, names: &[&str]) -> Outcome {
    let wanted = format!("a Deployment {}", names.join(" or "));
    let found = || async {
        find(cx.kube(), names).await.map_err(|error| stuck(&wanted, error))?.ok_or_else(|| not_yet(&wanted, "none"))
    };
    let (namespace, name) = cx.poll(&format!("{component} is deployed"), Budget::OperandReady, found).await?;
    record_version(cx, component, &await_deployment(cx, &namespace, &name).await?)
}

/// The Deployment, once it has rolled out. A pod that cannot start makes the wait stuck.
fn rolled_out<'a>(view: &View<'a>, namespace: &str, name: &str) -> Check<&'a Deployment> {
    let deployment = exists(view.get::<Deployment>(namespace, name), name)?;
    if deployment_is_rolled_out(deployment) {
        return Ok(deployment);
    }
    let wanted = format!("Deployment {name} rolled out");
    let pods = view.list::<Pod>(namespace).into_iter().filter(|pod| pod.name().starts_with(&format!("{name}-")));
    if let Some((pod, (_, evidence))) = pods.clone().find_map(|pod| Some((pod, operators::crashed(pod)?))) {
        return Err(stuck(wanted, evidence).about([pod]).because(Cause::OperatorCrash));
    }
    for waiting in pods.flat_map(container_statuses).filter_map(|status| status.state.as_ref()?.waiting.as_ref()) {
        if let Some(reason @ ("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "CrashLoopBackOff")) =
            waiting.reason.as_deref()
        {
            return Err(stuck(wanted, format!("{reason}: {}", waiting.message.as_deref().unwrap_or_default())));
        }
    }
    let available = deployment.status.as_ref().and_then(|status| status.available_replicas).unwrap_or(0);
    Err(not_yet(wanted, format!("{available} available")))
}

pub(super) fn image_version(deployment: &Deployment) -> String {
    let image =
        deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()?.containers.first()?.image.as_deref());
    let image = ImageReference::split(image.unwrap_or_default());
    image.digest.or(image.tag).unwrap_or("latest").to_owned()
}
