//! What an OpenShift cluster has before bootproof installs anything, and the settings that suit the lab.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootproof_harness::Budget;
use bootproof_harness::api::builtin::{ConfigMap, Namespace, Secret, StorageClass};
use bootproof_harness::api::olm::CatalogSource;
use bootproof_harness::api::platform::ClusterOperator;
use bootproof_harness::cluster::Settings;
use bootproof_harness::config::{Bundle, Location, Size, Span};
use bootproof_harness::names::SOURCES_CONFIG_MAP;
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::Fault;
use crate::control_plane::Authority;
use crate::lab::Lab;
use crate::models::{COMPONENTS, Program, bmc, olm};
use crate::node::storage::{DEFAULT_CLASS_ANNOTATION, PROVISIONER};
use crate::objects::{conditions, deployment, object};

/// The OpenShift release that the models follow.
pub(crate) const RELEASE: &str = "4.21.0";

pub(crate) async fn install(lab: &Arc<Lab>) -> Result<Settings> {
    let (olm_namespace, metal3_namespace) = ("openshift-operator-lifecycle-manager", "openshift-machine-api");
    let namespaces = [
        SOURCES_CONFIG_MAP.0,
        "openshift-config",
        "openshift-config-managed",
        olm::GLOBAL_CATALOGS,
        olm_namespace,
        metal3_namespace,
    ];
    apply_all(lab, namespaces.map(|name| object::<Namespace>("", name, json!({})))).await?;

    let sources: serde_json::Map<_, _> = COMPONENTS.iter().map(|name| (name.to_string(), json!("model"))).collect();
    let pull_secret =
        json!({"auths": {"registry.bootproof.invalid": {"auth": uuid::Uuid::new_v4().simple().to_string()}}});
    let ingress = if lab.has(Fault::IsoUntrusted) { Authority::new("another")?.pem() } else { lab.authority.pem() };
    let is_default = (!lab.has(Fault::NoDefaultStorageClass)).to_string();
    let catalog = |name| {
        object::<CatalogSource>(
            olm::GLOBAL_CATALOGS,
            name,
            json!({"spec": {"sourceType": "grpc", "image": olm::catalog_image(name)}}),
        )
    };
    let objects = [
        object::<ConfigMap>(SOURCES_CONFIG_MAP.0, SOURCES_CONFIG_MAP.1, json!({"data": sources})),
        object::<Secret>(
            "openshift-config",
            "pull-secret",
            json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": pull_secret.to_string()}}),
        ),
        object::<ConfigMap>(
            "openshift-config-managed",
            "default-ingress-cert",
            json!({"data": {"ca-bundle.crt": ingress}}),
        ),
        // As on kind and with LVMS, nothing is provisioned until a pod needs it.
        object::<StorageClass>(
            "",
            "lab",
            json!({"metadata": {"annotations": {DEFAULT_CLASS_ANNOTATION: is_default}}, "provisioner": PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer"}),
        ),
        catalog("redhat-operators"),
        catalog("community-operators"),
        deployment(olm_namespace, "olm-operator", Program::Olm, RELEASE, json!({})),
        deployment(
            metal3_namespace,
            "cluster-baremetal-operator",
            Program::ClusterBaremetalOperator,
            RELEASE,
            json!({}),
        ),
    ];
    tokio::try_join!(
        apply_all(lab, objects),
        cluster_operator(lab, "baremetal"),
        cluster_operator(lab, "operator-lifecycle-manager")
    )?;
    settings(lab)
}

async fn apply_all(lab: &Lab, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    try_join_all(objects.into_iter().map(async |object| lab.kube.apply(&object).await)).await?;
    Ok(())
}

async fn cluster_operator(lab: &Lab, name: &str) -> Result<()> {
    let operator: ClusterOperator =
        crate::objects::apply(&lab.kube, object::<ClusterOperator>("", name, json!({"spec": {}}))).await?;
    let health = conditions(
        &operator.status.conditions,
        [
            ("Available", true, "AsExpected", ""),
            ("Progressing", false, "AsExpected", ""),
            ("Degraded", false, "AsExpected", ""),
        ],
    );
    lab.kube
        .patch_status(&operator, json!({"conditions": health, "versions": [{"name": "operator", "version": RELEASE}]}))
        .await?;
    Ok(())
}

fn settings(lab: &Lab) -> Result<Settings> {
    let mut settings = Settings::default();
    // Each takes under a second on an idle machine. The rest is room for a busy one.
    settings.budgets = Budget::table().map(|(budget, _)| (budget, Span(Duration::from_secs(60)))).collect();
    settings.budgets.insert(Budget::Grace, Span(Duration::from_secs(10)));
    settings.budgets.insert(Budget::NeverWindow, Span(Duration::from_millis(300)));
    settings.probe_size = Some(Size::mib(2));

    // The lab signs its webhooks itself, so all that stands for cert-manager is its namespace.
    let cert_manager = vec![object::<Namespace>("", "cert-manager", json!({}))];
    for (bundle, objects) in [(Bundle::CertManager, cert_manager), (Bundle::Kubevirtbmc, bmc::bundle())] {
        let path = lab.options.data.join(format!("{bundle}.yaml"));
        std::fs::write(&path, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
        settings.manifests.insert(bundle, Location::Path(path));
    }
    Ok(settings)
}
