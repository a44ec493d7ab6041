//! A model of the multicluster engine and its HyperShift add-on.
//!
//! Follows stolostron/backplane-operator `707234a6` and stolostron/hypershift-addon-operator `caeb4e29`,
//! `pkg/agent/auto_import_controller.go`. An available hosted cluster is imported once, as a ManagedCluster with
//! namespaces of its own.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Deployment, Namespace, deployment_is_rolled_out};
use bootproof_harness::api::hypershift::HostedCluster;
use bootproof_harness::api::platform::{ManagedCluster, MultiClusterEngine};
use parking_lot::Mutex;
use serde_json::json;

use crate::runtime::controller::{Action, Model, done, owns};
use crate::runtime::objects::{
    add_finalizer, apply, deployment, ensure, object, owned_by, remove_finalizer, set_status,
};
use crate::runtime::{Program, Task};

const FINALIZER: &str = "managedcluster-import-controller.open-cluster-management.io/cleanup";
const CREATED_VIA: &str = "open-cluster-management/created-via";

pub(crate) async fn run(task: Task) -> Result<()> {
    let engines = Model::new(&task).watches::<Deployment>(owns).run(task.clone(), deploy);
    task.set_ready();
    engines.await
}

async fn deploy(task: Task, engine: MultiClusterEngine) -> Result<Action> {
    let namespace =
        Some(engine.spec.target_namespace.as_str()).filter(|name| !name.is_empty()).unwrap_or("multicluster-engine");
    let mut components = Vec::new();
    for (name, program) in [
        ("infrastructure-operator", Program::InfrastructureOperator),
        ("hypershift-addon-manager", Program::HypershiftAddon),
    ] {
        let deployed =
            apply(&task.kube, owned_by(&engine, deployment(namespace, name, program, task.version(), json!({}))))
                .await?;
        let status = if deployment_is_rolled_out(&deployed) { "True" } else { "False" };
        components.push(json!({"name": name, "kind": "Deployment", "type": "Available", "status": status}));
    }
    let is_ready = components.iter().all(|component| component["status"] == "True");
    let phase = if is_ready { "Available" } else { "Progressing" };
    let mut status = json!({"phase": phase, "desiredVersion": task.version(), "components": components});
    if is_ready {
        status["currentVersion"] = task.version().into();
    }
    set_status(&task.kube, &engine, status).await?;
    done()
}

#[derive(Clone)]
struct Importer {
    task: Task,
    /// The UIDs of the hosted clusters that were imported, so that a deleted ManagedCluster is not created again.
    imported: Arc<Mutex<HashSet<String>>>,
}

pub(crate) async fn run_hypershift_addon(task: Task) -> Result<()> {
    task.kube.apply(&object::<Namespace>("", "hypershift", json!({}))).await?;
    task.kube
        .apply(&deployment("hypershift", "operator", Program::HypershiftOperator, task.version(), json!({})))
        .await?;
    let imports = Model::new(&task).run(Importer { task: task.clone(), imported: Arc::default() }, import);
    let managed = Model::new(&task)
        .watches::<HostedCluster>(|managed, hosted| managed.metadata.name == hosted.metadata.name)
        .run(task.clone(), manage);
    task.set_ready();
    tokio::try_join!(imports, managed).map(drop)
}

async fn import(Importer { task, imported }: Importer, cluster: HostedCluster) -> Result<Action> {
    if cluster.status.conditions.is_true("Available")
        && !cluster.is_deleting()
        && !imported.lock().contains(cluster.uid())
    {
        let annotations =
            json!({CREATED_VIA: "hypershift", "import.open-cluster-management.io/klusterlet-deploy-mode": "Hosted"});
        let metadata = json!({"labels": cluster.labels(), "annotations": annotations});
        let body = json!({"metadata": metadata, "spec": {"hubAcceptsClient": true}});
        ensure::<ManagedCluster>(&task.kube, object::<ManagedCluster>("", cluster.name(), body)).await?;
        imported.lock().insert(cluster.uid().to_owned());
    }
    done()
}

async fn manage(task: Task, managed: ManagedCluster) -> Result<Action> {
    let (kube, namespaces) = (&task.kube, [managed.name().to_owned(), format!("klusterlet-{}", managed.name())]);
    if add_finalizer(kube, &managed, FINALIZER).await? {
        return done();
    }
    if managed.is_deleting() {
        for namespace in &namespaces {
            kube.delete::<Namespace>("", namespace).await?;
        }
        remove_finalizer(kube, &managed, FINALIZER).await?;
    } else if managed.annotation(CREATED_VIA) == Some("hypershift")
        && !kube.list::<HostedCluster>("", "").await?.iter().any(|hosted| hosted.name() == managed.name())
    {
        kube.delete::<ManagedCluster>("", managed.name()).await?;
    } else {
        for namespace in &namespaces {
            ensure::<Namespace>(kube, object::<Namespace>("", namespace, json!({}))).await?;
        }
    }
    done()
}
