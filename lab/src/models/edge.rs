//! Models of MetalLB and of OpenShift's router. They hand out addresses and admit Routes, and carry no traffic.
//!
//! The allocation follows metallb/metallb `7938d3f89b`, `internal/allocator/allocator.go`. Only the pools in MetalLB's
//! own namespace count, a pool with `serviceAllocation` serves only its namespaces and serves them first, and a pool
//! can run out.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use bootproof_harness::api::builtin::{Namespace, Service, load_balancer_address};
use bootproof_harness::api::platform::{AddressPool, IngressController, Route, ipv4_range};
use bootproof_harness::api::{Kind, LabelSelector, Resource};
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::Fault;
use crate::runtime::Task;
use crate::runtime::controller::{Action, Model, always, done};
use crate::runtime::objects::{conditions, emit, object, set_status};

pub(crate) const INGRESS_NAMESPACE: &str = "openshift-ingress-operator";
pub(crate) const METALLB_NAMESPACE: &str = "metallb-system";
/// The management cluster's domain for applications.
pub(super) const APPS_DOMAIN: &str = "apps.lab.bootproof.test";

/// The kinds of MetalLB that the model accepts and does not read.
pub(crate) const METALLB_KINDS: [&Resource; 2] = [
    &Resource { kind: "MetalLB", plural: "metallbs", ..*AddressPool::RESOURCE },
    &Resource { kind: "L2Advertisement", plural: "l2advertisements", ..*AddressPool::RESOURCE },
];

pub(crate) fn objects() -> [Value; 2] {
    [
        object::<IngressController>(INGRESS_NAMESPACE, "default", json!({"spec": {}})),
        object::<AddressPool>(METALLB_NAMESPACE, "lab", json!({"spec": {"addresses": ["198.19.0.0/16"]}})),
    ]
}

pub(crate) async fn run(task: Task) -> Result<()> {
    let routes = Model::new(&task).watches::<IngressController>(always);
    let services = Model::new(&task).watches::<AddressPool>(waits_for_address).watches::<Service>(waits_for_address);
    tokio::try_join!(services.run((task.clone(), Arc::default()), allocate), routes.run(task.clone(), admit)).map(drop)
}

/// Runs the MetalLB operator's pod, which does nothing: the lab hands out addresses whether or not it is installed.
pub(crate) async fn run_operator(task: Task) -> Result<()> {
    task.set_ready();
    std::future::pending().await
}

fn waits_for_address(service: &DynamicObject, _: &DynamicObject) -> bool {
    service.data["spec"]["type"] == "LoadBalancer" && service.data["status"]["loadBalancer"]["ingress"].is_null()
}

async fn allocate((task, turn): (Task, Arc<Mutex<()>>), service: Service) -> Result<Action> {
    let is_load_balancer = service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"));
    if !is_load_balancer || load_balancer_address(&service).is_some() || task.has(Fault::LoadBalancerPending) {
        return done();
    }
    let _turn = turn.lock().await;
    match free_address(&task, &service).await?.filter(|_| !task.has(Fault::LoadBalancerExhausted)) {
        Some(address) => {
            task.kube.patch_status(&service, json!({"loadBalancer": {"ingress": [{"ip": address}]}})).await?;
        }
        None => {
            let key = format!("{}/{}", service.namespace(), service.name());
            let message = format!("Failed to allocate IP for {key:?}: no available IPs");
            emit(&task.kube, &service, "Warning", "AllocationFailed", &message).await;
        }
    }
    done()
}

async fn free_address(task: &Task, service: &Service) -> Result<Option<Ipv4Addr>> {
    let (pools, services) =
        tokio::try_join!(task.kube.list::<AddressPool>(METALLB_NAMESPACE, ""), task.kube.list::<Service>("", ""))?;
    let namespace = task.kube.get::<Namespace>("", service.namespace()).await?.unwrap_or_default();
    let taken: Vec<Ipv4Addr> = services.iter().filter_map(|other| load_balancer_address(other)?.parse().ok()).collect();
    let is_pinned_here = |pool: &&AddressPool| {
        let listed = |key: &str| pool.json["spec"]["serviceAllocation"][key].as_array().cloned().unwrap_or_default();
        let selects = |selector: Value| {
            serde_json::from_value::<LabelSelector>(selector).is_ok_and(|selector| selector.matches(namespace.labels()))
        };
        listed("namespaces").iter().any(|name| name == namespace.name())
            || listed("namespaceSelectors").into_iter().any(selects)
    };
    let open = pools.iter().filter(|pool| pool.json["spec"]["autoAssign"] != false);
    let for_all = open.clone().filter(|pool| pool.json["spec"]["serviceAllocation"].is_null());
    let ranges = open.filter(is_pinned_here).chain(for_all).flat_map(|pool| &pool.spec.addresses);
    Ok(ranges.filter_map(|text| ipv4_range(text)).flatten().find(|address| !taken.contains(address)))
}

async fn admit(task: Task, route: Route) -> Result<Action> {
    let ingress = task.kube.get::<IngressController>(INGRESS_NAMESPACE, "default").await?.unwrap_or_default();
    let allows_wildcards =
        ingress.spec.route_admission.wildcard_policy == "WildcardsAllowed" && !task.has(Fault::WildcardRouteRefused);
    let state = match route.spec.wildcard_policy == "Subdomain" && !allows_wildcards {
        true => ("Admitted", false, "RouteNotAdmitted", "wildcard routes are not allowed"),
        false => ("Admitted", true, "", ""),
    };
    let old = route.status.ingress.first().map(|router| router.conditions.clone()).unwrap_or_default();
    if !route.is_deleting() {
        let router = json!({"routerName": "default", "host": route.spec.host, "conditions": conditions(&old, [state])});
        set_status(&task.kube, &route, json!({"ingress": [router]})).await?;
    }
    done()
}
