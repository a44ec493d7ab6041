//! OpenShift Virtualization is healthy, and is set up as the config expects.
//!
//! Each setting is read where it takes effect, on pods and on CDI's config, and not on the HyperConverged.

use bootproof_harness::api::builtin::{
    Event, Node, PersistentVolumeClaim, Pod, StorageClass, node_is_ready, pod_is_ready, pod_node,
};
use bootproof_harness::api::cdi::CdiConfig;
use bootproof_harness::api::kubevirt::HyperConverged;
use bootproof_harness::api::{Kind, Labels};
use bootproof_harness::assert::{Because, Check, Unmet, condition, equal, exists, not_yet, stuck};
use bootproof_harness::config::{Expectation, Size};
use bootproof_harness::diagnosis::Cause;
use bootproof_harness::timeline::View;
use bootproof_harness::{Budget, Context, Failure, Need, Outcome, Scenario, Suite};
use serde_json::{Value, json};

pub(crate) const SCENARIO: Scenario = Scenario::new(
    "virt-health",
    Suite::Extended,
    "HyperConverged is healthy, its pods run where config selects, storage has one default, CDI has its memory, \
     a shared volume binds, and config's conditions hold.",
    |cx| Box::pin(run(cx)),
)
.needs(&[Need::Probe]);

async fn run(cx: &Context) -> Outcome {
    let is_served = cx.kube().serves(HyperConverged::RESOURCE.group).await?;
    let hco = if is_served { cx.kube().list::<HyperConverged>("", "").await?.pop() } else { None };
    let hco = hco.ok_or_else(|| Failure::skipped("KubeVirt was installed without a HyperConverged"))?;
    cx.reads_back_from("kubevirt");
    let (namespace, expected) = (hco.namespace(), cx.config().virt_health.clone().unwrap_or_default());
    cx.watch_all(namespace, &[HyperConverged::RESOURCE, Pod::RESOURCE]).await?;
    cx.watch_all("", &[Node::RESOURCE, StorageClass::RESOURCE, CdiConfig::RESOURCE]).await?;

    wait_for(cx, "HyperConverged is healthy", Cause::VirtUnhealthy, |view| {
        let hco = exists(view.get::<HyperConverged>(namespace, hco.name()), hco.name())?;
        condition(hco, &hco.status.conditions, "Degraded", false)?;
        equal("systemHealthStatus", "healthy", &hco.status.system_health_status)
    })
    .await?;
    for (name, nodes) in [
        ("virt-api", &expected.infra_nodes),
        ("virt-controller", &expected.infra_nodes),
        ("virt-handler", &expected.workload_nodes),
    ] {
        wait_for(cx, &format!("{name} runs on the selected nodes"), Cause::PlacementIgnored, |view| {
            is_placed(view, namespace, name, nodes)
        })
        .await?;
    }
    wait_for(cx, "one StorageClass is the default for virtualization", Cause::DefaultStorageAmbiguous, has_one_default)
        .await?;
    let asked = hco.spec.resource_requirements.storage_workloads.limits.get("memory").and_then(|memory| memory.bytes());
    if let Some(bytes) = expected.cdi_memory.map(Size::bytes).or(asked) {
        wait_for(cx, "CDI has the configured memory", Cause::VirtUnhealthy, |view| {
            let limits =
                &exists(view.get::<CdiConfig>("", "config"), "config")?.status.default_pod_resource_requirements.limits;
            equal("a limit in bytes of", bytes, limits.get("memory").and_then(|memory| memory.bytes()).unwrap_or(0))
        })
        .await?;
    }
    if let Some(size) = expected.shared_volume {
        check_that_shared_volume_binds(cx, size).await?;
    }
    for expectation in &expected.conditions {
        let goal = format!("{} {} is as config expects", expectation.kind, expectation.name);
        cx.poll(&goal, Budget::OperandReady, || async {
            is_met(cx, expectation).await.because(Cause::ConditionNotMet)
        })
        .await?;
    }
    Ok(())
}

/// Waits for `check` to pass, but only for the grace period, since the install has ended already.
async fn wait_for(cx: &Context, goal: &str, cause: Cause, check: impl Fn(&View) -> Check) -> Outcome {
    cx.until(goal, Budget::OperandReady, |view| check(view).map_err(Unmet::into_stuck).because(cause)).await
}

fn is_placed(view: &View, namespace: &str, name: &str, selector: &Labels) -> Check {
    let is_selected = |node: &&Node| selector.iter().all(|(key, value)| node.label(key) == Some(value));
    let selected: Vec<_> = view.list::<Node>("").into_iter().filter(is_selected).collect();
    let pods: Vec<_> = view
        .list::<Pod>(namespace)
        .into_iter()
        .filter(|pod| pod.label("kubevirt.io") == Some(name) && pod_is_ready(pod))
        .collect();
    if let Some(pod) = pods.iter().find(|pod| selected.iter().all(|node| node.name() != pod_node(pod))) {
        return Err(not_yet("pods only on selected nodes", format!("{} on {}", pod.name(), pod_node(pod))));
    }
    let needs_one = |node: &&&Node| name == "virt-handler" && !selector.is_empty() && node_is_ready(node);
    match selected.iter().filter(needs_one).find(|node| pods.iter().all(|pod| pod_node(pod) != node.name())) {
        Some(node) => Err(not_yet(format!("a Ready {name} on {}", node.name()), "none")),
        None => exists(pods.first().copied(), name).map(drop),
    }
}

/// Checks that CDI has exactly one default StorageClass. With no class marked for virtualization, CDI takes the
/// cluster's default.
fn has_one_default(view: &View) -> Check {
    let marked = |key| {
        view.list::<StorageClass>("")
            .into_iter()
            .filter(|class| class.annotation(key) == Some("true"))
            .map(Kind::name)
            .collect::<Vec<_>>()
    };
    let defaults = Some(marked("storageclass.kubevirt.io/is-default-virt-class")).filter(|classes| !classes.is_empty());
    match defaults.unwrap_or_else(|| marked("storageclass.kubernetes.io/is-default-class")) {
        classes if classes.len() == 1 => Ok(()),
        classes => Err(not_yet("one default", format!("[{}]", classes.join(", ")))),
    }
}

/// Checks that a ReadWriteMany volume binds. A first `ProvisioningFailed` Event is quoted but is not a failure: Azure
/// NetApp Files outlasts the provisioner's deadline.
async fn check_that_shared_volume_binds(cx: &Context, size: Size) -> Outcome {
    let (namespace, name) = (&*cx.config().probe.namespace, format!("{}-shared", cx.names().id));
    cx.watch_all(namespace, &[PersistentVolumeClaim::RESOURCE, Event::RESOURCE]).await?;
    let metadata = json!({
        "namespace": namespace,
        "name": name,
        "annotations": {"cdi.kubevirt.io/storage.bind.immediate.requested": ""},
    });
    let spec = json!({
        "source": {"blank": {}},
        "storage": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": size}}},
    });
    cx.create_objects(
        "create a shared volume",
        vec![
            json!({"apiVersion": "cdi.kubevirt.io/v1beta1", "kind": "DataVolume", "metadata": metadata, "spec": spec}),
        ],
    )
    .await?;
    cx.until("the shared volume binds", Budget::Import, |view| {
        let claim = exists(view.get::<PersistentVolumeClaim>(namespace, &name), &name)?;
        let warnings = view.list::<Event>(namespace).into_iter().filter(|event| {
            event.involved_object.name.as_ref() == Some(&name) && event.type_.as_deref() == Some("Warning")
        });
        let said: String = warnings.filter_map(|event| Some(format!("; {}", event.message.as_ref()?))).collect();
        match claim.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default() {
            "Bound" => Ok(()),
            phase => Err(not_yet("a Bound claim", format!("{phase}{said}")).because(Cause::VolumeUnbound)),
        }
    })
    .await
}

async fn is_met(cx: &Context, expected: &Expectation) -> Check {
    let reference = json!({
        "apiVersion": expected.api_version,
        "kind": expected.kind,
        "metadata": {"namespace": expected.namespace, "name": expected.name},
    });
    let read = async { cx.kube().get_path(&cx.kube().path_of(&reference).await?).await };
    let object = read.await.map_err(|error| stuck("that object", error.message))?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if let Some(name) = &expected.condition {
        let found = object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|condition| condition["type"] == *name);
        equal(name, "True".into(), found.map(|found| text(&found["status"])).unwrap_or_default())?;
    }
    let at = |path: &str| {
        object.pointer(&format!("/{}", path.trim_start_matches('.').replace('.', "/"))).map(text).unwrap_or_default()
    };
    expected.fields.iter().try_for_each(|(path, value)| equal(path, value, &at(path)))
}
