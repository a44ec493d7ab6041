//! What an OpenShift cluster has before bootproof installs anything, and the settings that suit the lab.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use bootproof_harness::Budget;
use bootproof_harness::Component;
use bootproof_harness::api::builtin::{ConfigMap, Namespace, Secret, StorageClass};
use bootproof_harness::api::olm::CatalogSource;
use bootproof_harness::api::platform::ClusterOperator;
use bootproof_harness::cluster::Settings;
use bootproof_harness::config::{Bundle, InstallMethod, Size, Source, Span};
use bootproof_harness::names::{PROGRAMS_ANNOTATION, SOURCES_CONFIG_MAP};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::Fault;
use crate::infra::control_plane::Authority;
use crate::models::{bmc, edge, metal3, olm};
use crate::options::RELEASE;
use crate::options::modelled::ModelledComponents;
use crate::options::obstacle::Obstacle;
use crate::runtime::objects::{conditions, deployment, object};
use crate::runtime::storage::{DEFAULT_CLASS_ANNOTATION, DEFAULT_VIRT_CLASS_ANNOTATION, provisioner};
use crate::runtime::{Lab, NODE_NAME, Program, Task};

pub(crate) async fn install(lab: &Arc<Lab>) -> Result<Settings> {
    let (olm_namespace, metal3_namespace) = ("openshift-operator-lifecycle-manager", "openshift-machine-api");
    let modelled = lab.options.modelled;
    let namespaces = [
        SOURCES_CONFIG_MAP.0,
        "openshift-config",
        "openshift-config-managed",
        olm::GLOBAL_CATALOGS,
        olm_namespace,
        metal3_namespace,
        edge::INGRESS_NAMESPACE,
        edge::METALLB_NAMESPACE,
    ];
    apply_all(lab, namespaces.map(|name| object::<Namespace>("", name, json!({})))).await?;

    let programs = crate::real::report::describe(&Task::of_lab(lab)).await;
    let source = |name| match (programs.get(name), lab.options.attached.get(name)) {
        (Some(real), _) => format!("attached {}", real.version()),
        (None, Some(attachment)) => format!("attached {}", crate::attach::version(attachment)),
        (None, None) => "model".into(),
    };
    let sources: serde_json::Map<_, _> =
        modelled.components().map(|name| (name.to_string(), json!(source(name)))).collect();
    let annotations = json!({PROGRAMS_ANNOTATION: serde_json::to_string(&programs)?});
    let declaration = json!({"metadata": {"annotations": annotations}, "data": sources});
    let login = base64::engine::general_purpose::STANDARD.encode(format!("lab:{}", uuid::Uuid::new_v4().simple()));
    let pull_secret = json!({"auths": {"registry.bootproof.invalid": {"auth": login}}});
    let ingress = if lab.has(Fault::IsoUntrusted) { Authority::new("another")?.pem() } else { lab.authority.pem() };
    let is_default = (!lab.has(Fault::NoDefaultStorageClass)).to_string();
    let catalog = |name| {
        object::<CatalogSource>(
            olm::GLOBAL_CATALOGS,
            name,
            json!({"spec": {"sourceType": "grpc", "image": olm::catalog_image(name)}}),
        )
    };
    // An existing cluster has its own default StorageClass, so there the lab's class is only the default for VMs.
    let default = if lab.options.host.is_some() { DEFAULT_VIRT_CLASS_ANNOTATION } else { DEFAULT_CLASS_ANNOTATION };
    // As on kind and with LVMS, nothing is provisioned until a pod needs it.
    let class = json!({
        "metadata": {"annotations": {default: is_default}},
        "provisioner": provisioner(lab),
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let mut objects = vec![
        object::<ConfigMap>(SOURCES_CONFIG_MAP.0, SOURCES_CONFIG_MAP.1, declaration),
        object::<StorageClass>("", "lab", class),
        catalog("redhat-operators"),
        catalog("community-operators"),
        deployment(olm_namespace, "olm-operator", Program::Olm, RELEASE, json!({})),
    ];
    let is_openshift = !lab.has_obstacle(Obstacle::NoOpenshift);
    if modelled >= ModelledComponents::Metal3 && is_openshift {
        objects.push(deployment(
            metal3_namespace,
            "cluster-baremetal-operator",
            Program::ClusterBaremetalOperator,
            RELEASE,
            json!({}),
        ));
        cluster_operator(lab, "baremetal").await?;
    }
    if modelled == ModelledComponents::All {
        objects.extend(edge::objects());
        let secret = json!({
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": pull_secret.to_string()},
        });
        objects.push(object::<Secret>("openshift-config", "pull-secret", secret));
    }
    if modelled == ModelledComponents::All && is_openshift {
        objects.push(object::<ConfigMap>(
            "openshift-config-managed",
            "default-ingress-cert",
            json!({"data": {"ca-bundle.crt": ingress}}),
        ));
    }
    tokio::try_join!(apply_all(lab, objects), cluster_operator(lab, "operator-lifecycle-manager"))?;
    let mut settings = settings(lab);
    if modelled == ModelledComponents::All {
        tokio::spawn(edge::run(Task::of_lab(lab)));
        settings.external_hosts = Some(crate::rack::start(lab).await?);
        // Nothing is ever sent to these addresses, which are set aside for benchmarks.
        let pool =
            json!({"first": "198.18.0.10", "last": "198.18.15.250", "prefixLength": 20, "gateway": "198.18.0.1"});
        settings.network =
            serde_json::from_value(json!({"bridge": "lab", "staticPool": pool, "resolver": "198.18.0.1"}))?;
        let nodes = json!({"node-role.kubernetes.io/model": ""});
        settings.virt_health = Some(serde_json::from_value(
            json!({"infraNodes": nodes, "workloadNodes": nodes, "cdiMemory": "4Gi", "sharedVolume": "1Gi"}),
        )?);
        let csv = |version| format!("kubevirt-hyperconverged-operator.v{version}");
        settings.upgrade =
            Some(serde_json::from_value(json!({"operator": "cnv", "from": csv("4.22.0"), "to": csv("4.23.0")}))?);
        let release = "quay.io/openshift-release-dev/ocp-release:4.22.0-x86_64";
        settings.hosted_upgrade = Some(serde_json::from_value(json!({"to": release}))?);
        if lab.is_real(Component::Hypershift) || lab.options.attached.contains_key("hypershift") {
            let reason = "the control-plane operator carries an upgrade out, and beside the real HyperShift it is a \
                stand-in: the result would say nothing about it";
            let scenarios = ["control-plane-upgrade", "nodepool-upgrade"];
            settings.unserved = scenarios.map(|name| (name.to_owned(), reason.to_owned())).into();
        }
    }
    Ok(settings)
}

async fn apply_all(lab: &Lab, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    try_join_all(objects.into_iter().map(async |object| lab.kube.apply(&object).await)).await?;
    Ok(())
}

async fn cluster_operator(lab: &Lab, name: &str) -> Result<()> {
    let operator: ClusterOperator =
        crate::runtime::objects::apply(&lab.kube, object::<ClusterOperator>("", name, json!({"spec": {}}))).await?;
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

/// The install methods and the bundles with which the harness installs the models.
pub(crate) fn installs(modelled: ModelledComponents) -> Settings {
    let mut settings = Settings::default();
    let route = |reach| (modelled >= reach).then_some(InstallMethod::Openshift);
    let routes = &mut settings.routes;
    (routes.virtualization, routes.metal3) =
        (route(ModelledComponents::Virtualization), route(ModelledComponents::Metal3));
    (routes.assisted, routes.hypershift) = (route(ModelledComponents::All), route(ModelledComponents::All));
    if modelled >= ModelledComponents::Bmc {
        settings.manifests.insert(Bundle::Kubevirtbmc, vec![Source::Objects(bmc::bundle())]);
    }
    if modelled == ModelledComponents::All {
        // The lab signs its webhooks' certificates itself, so cert-manager's bundle is only a namespace.
        settings.manifests.insert(
            Bundle::CertManager,
            vec![Source::Objects(vec![object::<Namespace>("", "cert-manager", json!({}))])],
        );
    }
    settings
}

fn settings(lab: &Lab) -> Settings {
    let (mut settings, modelled) = (installs(lab.options.modelled), lab.options.modelled);
    // The probe server's pod is a model, which only a model of CDI can reach.
    (settings.probe_size, settings.probe_node) = (Some(Size::mib(2)), Some(NODE_NAME.into()));
    if modelled >= ModelledComponents::Metal3 && lab.has_obstacle(Obstacle::NoOpenshift) {
        settings.routes.metal3 = Some(InstallMethod::Manifests);
        settings.manifests.insert(Bundle::Metal3, vec![Source::Objects(metal3::standalone::bundle())]);
        settings.manifests.insert(Bundle::Multus, Vec::new());
    }
    if modelled == ModelledComponents::All {
        // Each step takes about a second on an idle machine. The rest is room for a busy machine, and for real
        // programs' timers.
        let has_real_timers =
            lab.options.host.is_some() || !lab.options.attached.is_empty() || !lab.options.real.is_empty();
        let (limit, grace) = if has_real_timers { (300, 60) } else { (60, 10) };
        // Under `local.minute`, a step also has its budget of a real cluster, at that pace.
        let paced = |budget: Budget| lab.options.minute.mul_f64(budget.default_limit().as_secs_f64() / 60.0);
        let with_limit = |(budget, _)| (budget, Span(Duration::from_secs(limit) + paced(budget)));
        settings.budgets = Budget::table().map(with_limit).collect();
        settings.budgets.insert(Budget::Grace, Span(Duration::from_secs(grace) + paced(Budget::Grace)));
        let window = Duration::from_millis(if has_real_timers { 3000 } else { 300 });
        settings.budgets.insert(Budget::NeverWindow, Span(window.max(paced(Budget::NeverWindow))));
        settings.budgets.extend(
            lab.options
                .faults
                .iter()
                .flat_map(|fault| fault.budgets())
                .map(|(budget, seconds)| (budget, Span(Duration::from_secs(seconds)))),
        );
    }
    settings
}
