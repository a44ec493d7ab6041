//! A hosted control plane: a second real kube-apiserver, with its nodes and workloads.

use std::sync::Arc;

use anyhow::{Context, Result};
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{ConfigMap, Namespace, Secret};
use bootproof_harness::api::hypershift::HostedControlPlane;
use serde_json::json;

use crate::infra::control_plane::{ApiServer, Authority};
use crate::infra::guest_network::Guest;
use crate::models::capi::KUBECONFIG_SECRET;
use crate::options::pace::Phase;
use crate::runtime::Task;
use crate::runtime::objects::{object, owned_by};

pub(crate) async fn run(task: Task) -> Result<()> {
    let control_plane = task
        .kube
        .get::<HostedControlPlane>(task.namespace(), task.env("CONTROL_PLANE"))
        .await?
        .context("the HostedControlPlane is gone")?;
    let (name, authority) = (format!("hosted-{}", &control_plane.uid()[..8]), Authority::new(control_plane.name())?);
    task.options.wait_out(Phase::ControlPlane).await;
    let service = format!("kube-apiserver.{}.svc", task.namespace());
    let mut server = ApiServer::start(&task.options, &name, &[&service], &authority, &task.backend_authority).await?;
    task.network.register_host(&service, 6443, server.address);
    task.network.publish(&task.pod, 6443, server.address);
    // The excluded check begins with a pause of one second, and no pod of a lab asks for a priority class.
    server.until_ready(&["poststarthook/scheduling/bootstrap-system-priority-classes"]).await?;
    // assisted-service builds this CA into the ignition of a host that has a BareMetalHost.
    server.kube.create(&object::<Namespace>("", "openshift-config", json!({}))).await?;
    let roots = json!({"data": {"ca.crt": authority.pem()}});
    server.kube.create(&object::<ConfigMap>("openshift-config", "kube-root-ca.crt", roots)).await?;
    task.log(format_args!("the API server is the real one, and logs to {}", server.process.log.display()));
    let secret =
        object::<Secret>(task.namespace(), KUBECONFIG_SECRET, json!({"stringData": {"kubeconfig": server.kubeconfig}}));
    task.kube.apply(&owned_by(&control_plane, secret)).await?;
    task.set_ready();
    let _forget = Forget(task.clone(), server.kubeconfig.clone());

    let installed = super::release_version(super::control_plane::release_image(&control_plane));
    let run_kubelet = |guest: Arc<Guest>| {
        let (task, hosted, installed) = (task.clone(), server.kube.clone(), installed.to_owned());
        async move {
            super::kubelet::run(&task, &hosted, &guest, &installed)
                .await
                .unwrap_or_else(|error| task.log(format_args!("the kubelet of {}: {error:#}", guest.mac)))
        }
    };
    tokio::select! {
            ended = task.guest_network.each_boot(run_kubelet) => ended,
    ended = super::workloads::run(&task, &control_plane, server.kube.clone(), &server.folder) => ended,
            error = server.process.wait_for_end() => Err(error),
        }
}

struct Forget(Task, String);

impl Drop for Forget {
    fn drop(&mut self) {
        self.0.forget_hosted(&self.1);
    }
}
