//! Installs what the selected scenarios need. Every installer can be run again on its own result.

mod bundle;
mod cnv;
mod mce;
mod metal3;
mod olm;
pub mod probe;
mod sources;

use std::collections::BTreeSet;

pub(crate) use self::sources::{declare_sources, record_version};
use crate::api::Kind;
use crate::api::builtin::{Deployment, Event, Pod, container_statuses, deployment_is_rolled_out};
use crate::assert::{Check, exists, not_yet, stuck};
use crate::config::Bundle;
use crate::timeline::View;
use crate::{Context, Need, Outcome};

/// One timed case of the set-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Install {
    Cnv,
    Probe,
    CertManager,
    Kubevirtbmc,
    Metal3,
    Mce,
    Assisted,
    Hypershift,
}

impl Install {
    /// What must be ready first. Each comes earlier in the enum.
    pub(crate) fn after(self) -> &'static [Self] {
        match self {
            Self::Cnv | Self::Probe | Self::CertManager | Self::Metal3 | Self::Mce => &[],
            Self::Kubevirtbmc => &[Self::Cnv, Self::CertManager],
            // assisted-service chooses its flow once, from the Metal3 that it finds when it starts.
            Self::Assisted => &[Self::Mce, Self::Metal3],
            Self::Hypershift => &[Self::Mce],
        }
    }

    /// The installs that meet `needs`, with all that they rest on.
    pub(crate) fn plan<'a>(needs: impl IntoIterator<Item = &'a Need>) -> BTreeSet<Self> {
        let direct = |need: &Need| match need {
            Need::Virtualization => &[Self::Cnv][..],
            Need::Probe => &[Self::Cnv, Self::Probe],
            Need::Bmc => &[Self::Kubevirtbmc],
            Need::Hosts => &[Self::Kubevirtbmc, Self::Assisted, Self::Hypershift],
        };
        let (mut planned, mut open) =
            (BTreeSet::new(), needs.into_iter().flat_map(direct).copied().collect::<Vec<_>>());
        while let Some(install) = open.pop() {
            if planned.insert(install) {
                open.extend(install.after());
            }
        }
        planned
    }

    pub(crate) async fn run(self, cx: &Context) -> Outcome {
        match self {
            Self::Cnv => cnv::install(cx).await,
            Self::Probe => probe::install(cx).await,
            Self::CertManager => bundle::install(cx, Bundle::CertManager).await.map(drop),
            Self::Kubevirtbmc => bundle::install(cx, Bundle::Kubevirtbmc)
                .await
                .map(|version| record_version(cx, "kubevirtbmc", &version)),
            Self::Metal3 => metal3::install(cx).await,
            Self::Mce => mce::install(cx).await,
            Self::Assisted => mce::install_assisted(cx).await,
            Self::Hypershift => mce::await_hypershift(cx).await,
        }
    }
}

/// Watches the namespace of an operator, and keeps its pods' logs as evidence when any case fails.
async fn watch_operator(cx: &Context, namespace: &str) -> Outcome {
    cx.run.operator_namespaces.lock().insert(namespace.to_owned());
    Ok(cx.watch_all(namespace, &[Deployment::RESOURCE, Pod::RESOURCE, Event::RESOURCE]).await?)
}

/// The Deployment, once it has rolled out. A pod that cannot start is trouble.
fn rolled_out<'a>(view: &View<'a>, namespace: &str, name: &str) -> Check<&'a Deployment> {
    let deployment = exists(view.get::<Deployment>(namespace, name), name)?;
    if deployment_is_rolled_out(deployment) {
        return Ok(deployment);
    }
    let wanted = format!("Deployment {name} rolled out");
    let pods = view.list::<Pod>(namespace).into_iter().filter(|pod| pod.name().starts_with(&format!("{name}-")));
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

/// The tag or digest of a Deployment's first image.
fn image_version(deployment: &Deployment) -> String {
    let image =
        deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()?.containers.first()?.image.as_deref());
    let last = image.unwrap_or_default().rsplit('/').next().unwrap_or_default();
    last.split_once('@').or(last.split_once(':')).map_or("latest", |(_, version)| version).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_needed_is_planned_and_dependencies_come_first() {
        assert_eq!(Vec::from_iter(Install::plan(&[Need::Probe])), [Install::Cnv, Install::Probe]);
        let everything = Install::plan(<Need as strum::VariantArray>::VARIANTS);
        assert_eq!(everything.len(), 8);
        assert!(everything.iter().all(|install| install.after().iter().all(|earlier| earlier < install)));
    }
}
