//! HyperShift makes its own VMs, with no Agent, BMC or ISO.
//!
//! HyperShift creates the passthrough Route whether or not wildcards are allowed, so the router's admission is the
//! evidence.

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Node, Service, load_balancer_address, node_is_ready, node_provider_id};
use bootproof_harness::api::capi::KUBEVIRT_CLUSTER;
use bootproof_harness::api::kubevirt::VirtualMachineInstance;
use bootproof_harness::api::platform::{AddressPool, IngressController, Route};
use bootproof_harness::assert::{Because, Check, Unmet, condition, equal, exists, not_yet, stuck};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::fleet::{ClusterSpec, Pool, PoolOf};
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};

const REPLICAS: usize = 2;

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "kubevirt-nodepool",
    Suite::Extended,
    "A hosted cluster on the KubeVirt platform, with base-domain passthrough, wildcard routes and a \
     MetalLB address, gets two Ready nodes.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::KubevirtPlatform]);

async fn run(cx: &Context) -> Outcome {
    if let Some(reason) = what_is_missing(cx).await? {
        return Err(Failure::skipped(reason));
    }
    let spec = ClusterSpec::kubevirt(cx);
    let namespace = &spec.control_plane().to_owned();
    cx.watch_all(namespace, &[Service::RESOURCE, Route::RESOURCE, VirtualMachineInstance::RESOURCE]).await?;
    spec.create(cx).await?;
    cx.until("the API server gets an address from MetalLB", Budget::ControlPlane, |view| {
        let service = exists(view.get::<Service>(namespace, "kube-apiserver"), "kube-apiserver")?;
        load_balancer_address(service)
            .map(drop)
            .ok_or_else(|| stuck("an address", "none").because(Cause::NoLoadBalancerAddress))
    })
    .await?;
    let hosted = spec.wait_until_available(cx).await?;

    let pool = Pool::create_in(cx, &hosted, "vms", REPLICAS, &[], PoolOf::OwnHosts).await?;
    cx.until("two of its VMs are Ready Nodes", Budget::Install, |view| {
        let running: Vec<_> = view
            .list::<VirtualMachineInstance>(namespace)
            .into_iter()
            .filter(|vmi| vmi.status.phase == "Running")
            .collect();
        let is_a_vm =
            |node: &&Node| running.iter().any(|vmi| node_provider_id(node) == format!("kubevirt://{}", vmi.name()));
        equal("Running VMIs:", REPLICAS, running.len())?;
        equal(
            "Ready Nodes:",
            REPLICAS,
            hosted.list::<Node>(view).into_iter().filter(is_a_vm).filter(|node| node_is_ready(node)).count(),
        )
        .because(Cause::NodeNeverJoined)?;
        pool.is_ready(view)
    })
    .await?;
    cx.until("its apps pass through the management cluster's router", Budget::OperandReady, |view| {
        let wanted = format!("https.apps.{}.{}", hosted.name(), hosted.object(cx, view)?.spec.dns.base_domain);
        let routes = view.list::<Route>(namespace);
        let route = routes.iter().find(|route| route.spec.host == wanted && route.spec.wildcard_policy == "Subdomain");
        is_admitted(route.ok_or_else(|| not_yet(format!("a wildcard Route for {wanted}"), "none"))?)
            .because(Cause::RouteNotAdmitted)
    })
    .await
}

fn is_admitted(route: &Route) -> Check {
    let router = route.status.ingress.first().ok_or_else(|| not_yet("a router's answer", "none"))?;
    condition(route, &router.conditions, "Admitted", true).map_err(Unmet::into_stuck)
}

async fn what_is_missing(cx: &Context) -> Outcome<Option<&'static str>> {
    match cx.kube().list_json(KUBEVIRT_CLUSTER, &cx.names().clusters, "").await {
        Err(error) if error.is_not_found() => return Ok(Some("HyperShift is installed without the KubeVirt platform")),
        clusters => drop(clusters?),
    }
    let has_addresses = cx.kube().serves(AddressPool::RESOURCE.group).await?
        && !cx.kube().list::<AddressPool>("", "").await?.is_empty();
    Ok(match cx.kube().get::<IngressController>("openshift-ingress-operator", "default").await? {
        None => Some("base-domain passthrough needs OpenShift's router"),
        Some(ingress) if ingress.spec.route_admission.wildcard_policy != "WildcardsAllowed" => {
            Some("it takes `--reconfigure` to allow wildcard Routes")
        }
        Some(_) => (!has_addresses).then_some("MetalLB has no addresses: set `install.loadBalancerAddresses`"),
    })
}
