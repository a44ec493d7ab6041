//! Diagnoses of small clusters, one for each place in which a cluster may state a cause.

use serde_json::{Value, json};

use super::Snapshot;
use crate::api::assisted::INFRA_ENV_LABEL;
use crate::api::bmc::NAME_LABEL;
use crate::api::hypershift::NODE_POOL_KEY;
use crate::diagnosis::Diagnosis;

const MAC: &str = "02:00:00:00:00:01";
/// The namespace of the control plane of the HostedCluster `one` in `ns`.
const CONTROL_PLANE: &str = "ns-one";

/// The object `Kind/name` or `Kind/namespace/name`, by default in `ns`.
fn object(path: &str, mut body: Value) -> Value {
    let (kind, namespace, name) = match path.split('/').collect::<Vec<_>>()[..] {
        [kind, namespace, name] => (kind, namespace, name),
        [kind, name] => (kind, "ns", name),
        _ => panic!("{path}"),
    };
    let known = crate::api::definitions().map(|it| it.resource).find(|it| it.kind == kind);
    if body["apiVersion"].is_null() {
        body["apiVersion"] = known.map_or("v1".into(), |it| format!("{}/{}", it.group, it.version)).into();
    }
    body["kind"] = kind.into();
    (body["metadata"]["namespace"], body["metadata"]["name"]) = (namespace.into(), name.into());
    body
}

fn owned(owner: &str, mut object: Value) -> Value {
    let (kind, name) = owner.split_once('/').unwrap();
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": ""}]);
    object
}

fn saying(mut object: Value, conditions: &[[&str; 4]]) -> Value {
    let condition = |[name, status, reason, message]: &[&str; 4]| {
        json!({
            "type": name, "status": status, "reason": reason, "message": message,
        })
    };
    object["status"]["conditions"] = conditions.iter().map(condition).collect();
    object
}

fn warning(about: &Value, source: &str, reason: &str, message: &str) -> Value {
    let metadata = &about["metadata"];
    let about = json!({"kind": about["kind"], "namespace": metadata["namespace"], "name": metadata["name"]});
    let event = json!({
        "type": "Warning", "reason": reason, "message": message, "involvedObject": about,
        "source": {"component": source}, "lastTimestamp": "2026-01-01T12:00:00Z",
    });
    object(&format!("Event/{reason}"), event)
}

fn waiting_pod(path: &str, reason: &str, message: &str) -> Value {
    let mut container = json!({"name": "main", "ready": false, "state": {"waiting": {"reason": reason}}});
    if reason == "CrashLoopBackOff" {
        container["restartCount"] = 4.into();
        container["lastState"] = json!({"terminated": {"exitCode": 1, "reason": "Error", "message": message}});
    } else {
        container["state"]["waiting"]["message"] = message.into();
    }
    object(path, json!({"status": {"phase": "Pending", "containerStatuses": [container]}}))
}

fn vm(volumes: &[&str]) -> Value {
    let volumes: Value = volumes.iter().map(|name| json!({"name": name, "dataVolume": {"name": name}})).collect();
    let spec = json!({"runStrategy": "Always", "template": {"spec": {"volumes": volumes}}});
    object("VirtualMachine/host", json!({"spec": spec, "status": {"printableStatus": "Starting"}}))
}

fn volume(name: &str, claim_phase: &str) -> [Value; 2] {
    let claim = json!({"spec": {"storageClassName": "fast"}, "status": {"phase": claim_phase}});
    [
        object(&format!("DataVolume/{name}"), json!({"status": {"phase": "ImportScheduled"}})),
        object(&format!("PersistentVolumeClaim/{name}"), claim),
    ]
}

fn importer(claim: &str, reason: &str, message: &str) -> Value {
    owned(&format!("PersistentVolumeClaim/{claim}"), waiting_pod(&format!("Pod/importer-{claim}"), reason, message))
}

fn bound_agent(state: &str, validation: &str) -> Value {
    let spec = json!({"approved": true, "clusterDeploymentName": {"namespace": CONTROL_PLANE, "name": "one"}});
    let status = json!({
        "debugInfo": {"state": state},
        "inventory": {"interfaces": [{"macAddress": MAC}]},
        "validationsInfo": {"network": [
            {"id": "ignition-downloadable", "status": validation, "message": "no ignition"},
        ]},
    });
    object("Agent/uuid", json!({"spec": spec, "status": status}))
}

fn diagnosis(wanted: &str, objects: &[Value]) -> Diagnosis {
    let mut snapshot = Snapshot::default();
    objects.iter().for_each(|object| snapshot.add(object.clone()));
    snapshot.diagnose(Some(wanted), None).unwrap().0.remove(0).diagnosis
}

#[track_caller]
fn explains(wanted: &str, objects: &[Value], [id, component, quote]: [&str; 3]) {
    let found = diagnosis(wanted, objects);
    assert!((found.id, found.component) == (id, component) && found.message.contains(quote), "{found:?}");
}

#[test]
fn an_event_about_a_claim_is_quoted() {
    let [volume, claim] = volume("disk", "Pending");
    let event = warning(&claim, "persistentvolume-controller", "ProvisioningFailed", "invalid AccessModes");
    explains("vm/host", &[vm(&["disk"]), volume, claim, event], ["volume-unbound", "storage", "invalid AccessModes"]);
}

#[test]
fn an_importer_that_was_never_created_is_cdis_matter() {
    let [volume, claim] = volume("disk", "Bound");
    let volume = saying(volume, &[["Running", "False", "ErrStartingPod", "Error starting pod 'importer-disk'"]]);
    explains("vm/host", &[vm(&["disk"]), volume, claim], ["component-reports-error", "cdi", "Error starting pod"]);
}

#[test]
fn a_volume_that_is_not_attached_to_the_importer_is_the_storages_matter() {
    let ([volume, claim], pod) = (volume("disk", "Bound"), importer("disk", "ContainerCreating", ""));
    let event = warning(&pod, "attachdetach-controller", "FailedAttachVolume", "timed out waiting for the attacher");
    explains(
        "vm/host",
        &[vm(&["disk"]), volume, claim, pod, event],
        ["environment-reports-error", "storage", "attacher"],
    );
}

#[test]
fn the_import_that_failed_is_blamed_and_not_the_slow_one() {
    let pods = [importer("disk", "ContainerCreating", ""), importer("cd", "CrashLoopBackOff", "Permission denied")];
    let objects = [&[vm(&["disk", "cd"])][..], &volume("disk", "Bound"), &volume("cd", "Bound"), &pods].concat();
    explains("vm/host", &objects, ["import-failed", "cdi", "Permission denied"]);
}

#[test]
fn an_image_that_cannot_be_pulled_is_named_with_the_component_that_needs_it() {
    let ([volume, claim], pod) = (volume("disk", "Bound"), importer("disk", "ImagePullBackOff", "manifest unknown"));
    explains("vm/host", &[vm(&["disk"]), volume, claim, pod], ["image-not-pulled", "cdi", "manifest unknown"]);
}

#[test]
fn a_refused_launcher_is_quoted_from_the_vmi() {
    let vmi = object("VirtualMachineInstance/host", json!({"status": {"phase": "Pending"}}));
    let vmi = saying(vmi, &[["Synchronized", "False", "FailedCreate", "the pod is forbidden"]]);
    explains("vm/host", &[vm(&[]), vmi], ["vm-not-starting", "kubevirt", "the pod is forbidden"]);
}

#[test]
fn the_last_words_of_a_bmcs_pod_are_quoted() {
    let mut pod = waiting_pod("Pod/host-virtbmc-1", "CrashLoopBackOff", "unable to run the simulator");
    pod["metadata"]["labels"] = json!({NAME_LABEL: "host"});
    let objects = [object("VirtualMachineBMC/host", json!({})), pod];
    explains("virtualmachinebmc/host", &objects, ["component-reports-error", "kubevirtbmc", "run the simulator"]);
}

#[test]
fn a_telling_condition_is_quoted_beside_a_vague_one() {
    let conditions = [
        ["Available", "False", "KubeconfigWaitingForCreate", "Waiting for the kubeconfig"],
        ["EtcdAvailable", "False", "EtcdWaitingForQuorum", "claim data-etcd-0 pending: class \"fast\" not found"],
    ];
    let cluster = saying(object("HostedCluster/one", json!({})), &conditions);
    explains("hostedcluster/one", &[cluster], ["control-plane-unavailable", "hypershift", "data-etcd-0"]);
}

#[test]
fn a_bundle_that_is_not_unpacked_is_olms_matter() {
    let condition = ["BundleUnpackFailed", "True", "BundleUnpackFailed", "the Job passed its deadline"];
    let subscription = saying(object("Subscription/cnv", json!({})), &[condition]);
    explains("subscription/cnv", &[subscription], ["component-reports-error", "olm", "passed its deadline"]);
}

#[test]
fn a_pool_that_has_no_payload_is_blamed_and_not_the_agent_that_cannot_download_it() {
    let pool = object("NodePool/db", json!({"spec": {"clusterName": "one", "replicas": 1}}));
    let pool = saying(pool, &[["ValidGeneratedPayload", "", "InvalidConfig", "failed to generate payload"]]);
    let machine = json!({
        "metadata": {"annotations": {NODE_POOL_KEY: "ns/db"}},
        "status": {"agentRef": {"namespace": "ns", "name": "uuid"}},
    });
    let mut agent = bound_agent("insufficient", "failure");
    agent["metadata"]["labels"] = json!({crate::api::assisted::MACHINE_LABEL: "db-1"});
    let objects = [pool, object(&format!("AgentMachine/{CONTROL_PLANE}/db-1"), machine), agent];
    explains("agent/uuid", &objects, ["component-reports-error", "hypershift", "failed to generate payload"]);
}

#[test]
fn a_refused_agent_cluster_install_is_found_from_an_agent() {
    let install = json!({"spec": {"clusterDeploymentRef": {"name": "one"}}});
    let install = object(&format!("AgentClusterInstall/{CONTROL_PLANE}/one"), install);
    let install = saying(install, &[["SpecSynced", "False", "InputError", "invalid port after host"]]);
    let found = diagnosis("agent/uuid", &[bound_agent("insufficient", "pending"), install]);
    assert!(found.component == "assisted" && found.message.contains("invalid port"), "{found:?}");
}

#[test]
fn a_condition_of_a_kind_that_nobody_has_seen_is_quoted() {
    let part = owned("VirtualMachine/host", object("Gadget/one", json!({"apiVersion": "new.metal3.io/v9"})));
    for condition in
        [["Tuned", "False", "TuningFailed", "the fork is bent"], ["Jammed", "True", "ErrJam", "the fork is bent"]]
    {
        let objects = [vm(&[]), saying(part.clone(), &[condition])];
        explains("vm/host", &objects, ["component-reports-error", "metal3", "the fork is bent"]);
    }
}

#[test]
fn an_operator_that_should_have_acted_is_blamed_only_if_no_replica_runs() {
    let down = waiting_pod("Pod/cnv/virt-controller-1", "CrashLoopBackOff", "no certificate");
    explains("vm/host", &[vm(&[]), down.clone()], ["operator-crash", "kubevirt", "no certificate"]);
    let up = saying(object("Pod/cnv/virt-controller-2", json!({})), &[["Ready", "True", "", ""]]);
    assert!(!diagnosis("vm/host", &[vm(&[]), down, up]).message.contains("no certificate"));
}

#[test]
fn an_event_that_stopped_long_ago_is_not_blamed() {
    let [volume, claim] = volume("disk", "Pending");
    let mut old = warning(&claim, "provisioner", "ProvisioningFailed", "an old refusal");
    old["lastTimestamp"] = "2026-01-01T11:00:00Z".into();
    let new = warning(&object("Pod/other", json!({})), "kubelet", "BackOff", "another pod");
    let found = diagnosis("vm/host", &[vm(&["disk"]), volume, claim, old, new]);
    assert!(!found.message.contains("an old refusal") && !found.message.contains("another pod"), "{found:?}");
}

fn bare_metal_host(status: Value) -> Value {
    let metadata = json!({"labels": {INFRA_ENV_LABEL: "hosts"}});
    object("BareMetalHost/host", json!({"metadata": metadata, "spec": {"bootMACAddress": MAC}, "status": status}))
}

#[test]
fn a_host_is_held_up_by_its_own_error_by_its_iso_or_by_nothing_that_is_stated() {
    let refused = bare_metal_host(json!({"errorType": "registration error", "errorMessage": "HTTP 401"}));
    explains("bmh/host", &[refused], ["host-error", "metal3", "HTTP 401"]);
    let waiting = bare_metal_host(json!({"provisioning": {"state": "provisioned"}}));
    explains("bmh/host", std::slice::from_ref(&waiting), ["host-not-started", "metal3", "and off"]);
    let physical = bare_metal_host(json!({"poweredOn": true}));
    explains("bmh/host", &[physical], ["no-agent", "assisted", "and on, and no Agent has its MAC"]);
    let condition = ["ImageCreated", "False", "ImageCreationError", "Failed to create image: no pull secret"];
    let infra_env = saying(object("InfraEnv/hosts", json!({})), &[condition]);
    explains("bmh/host", &[waiting, infra_env], ["iso-not-created", "assisted", "no pull secret"]);
}

#[test]
fn an_install_that_stands_still_is_named_with_its_stage() {
    let mut agent = bound_agent("installing-in-progress", "success");
    agent["status"]["progress"] = json!({"currentStage": "Writing image to disk"});
    explains("agent/uuid", &[agent], ["install-stalled", "assisted", "Writing image to disk"]);
}

#[test]
fn a_pool_without_machines_is_hypershifts_matter() {
    let pool = object("NodePool/db", json!({"spec": {"clusterName": "one", "replicas": 2}}));
    explains("nodepool/db", &[pool], ["pool-not-scaled", "hypershift", "2 replicas and 0 Machines"]);
}

#[test]
fn the_component_that_an_error_names_is_blamed_and_not_the_one_that_passes_it_on() {
    for (message, id) in [
        ("admission webhook \"validate.cdi.kubevirt.io\" denied the request", "component-reports-error"),
        ("failed calling webhook \"validate.cdi.kubevirt.io\": no route", "webhook-unreachable"),
    ] {
        explains("vm/host", &[saying(vm(&[]), &[["Failure", "True", "FailedCreate", message]])], [id, "cdi", message]);
    }
    let error = "The attribute Actions is missing from the resource /redfish/v1/Managers/1";
    let status = json!({"errorType": "inspection error", "errorMessage": error, "provisioning": {"bootMode": "UEFI"}});
    let mut halted = vm(&[]);
    halted["spec"]["runStrategy"] = "Halted".into();
    halted["status"]["printableStatus"] = "Stopped".into();
    let bmc = saying(object("VirtualMachineBMC/host", json!({})), &[["Ready", "True", "", ""]]);
    explains("bmh/host", &[bare_metal_host(status), halted, bmc], ["host-error", "kubevirtbmc", error]);
}

#[test]
fn a_cluster_that_waits_for_its_hosts_is_explained_by_them_and_a_host_not_by_another() {
    let install = json!({"spec": {"clusterDeploymentRef": {"name": "one"}}});
    let install = object(&format!("AgentClusterInstall/{CONTROL_PLANE}/one"), install);
    let summary = "The validations are failing: The cluster has hosts that are not ready to install.";
    let mut install = saying(install, &[["Validated", "False", "ValidationsFailing", summary]]);
    install["status"]["debugInfo"] = json!({"state": "insufficient", "stateInfo": "Cluster is not ready for install"});
    let mut other = bound_agent("known", "success");
    (other["metadata"]["name"], other["status"]["inventory"]) = ("other".into(), json!({}));
    let failing = ["Validated", "False", "ValidationsFailing", "The validations are failing: No route"];
    let objects = [install, saying(bound_agent("insufficient", "success"), &[failing]), other];
    explains("agentclusterinstall/one", &objects, ["component-reports-error", "assisted", "No route"]);
    assert!(!diagnosis("agent/other", &objects).message.contains("No route"));
}

#[test]
fn workloads_that_have_no_owner_are_found_from_their_operand_and_from_a_subscription() {
    let pod = owned("Job/unpack", waiting_pod("Pod/unpack-1", "ContainerCreating", ""));
    let event = warning(&pod, "kubelet", "FailedCreatePodSandBox", "error running hook");
    let subscription = object("Subscription/other/cnv", json!({"spec": {"sourceNamespace": "ns"}}));
    let objects = [
        saying(subscription, &[["BundleUnpacking", "True", "UnpackingInProgress", ""]]),
        object("HyperConverged/hco", json!({})),
        owned("ConfigMap/unpack", object("Job/unpack", json!({}))),
        pod,
        event,
    ];
    for wanted in ["subscription/cnv", "hyperconverged/hco"] {
        explains(wanted, &objects, ["environment-reports-error", "node", "error running hook"]);
    }
}

#[test]
fn an_object_that_looks_done_gets_an_answer_only_if_an_error_lies_behind_it() {
    let [_, claim] = volume("disk", "Bound");
    let pod = owned("PersistentVolumeClaim/disk", waiting_pod("Pod/importer-disk", "CrashLoopBackOff", "denied"));
    explains("pvc/disk", &[claim.clone(), pod], ["import-failed", "cdi", "denied"]);
    let mut snapshot = Snapshot::default();
    snapshot.add(claim);
    assert!(snapshot.diagnose(Some("pvc/disk"), None).unwrap().0.is_empty());
}

#[test]
fn a_pod_that_waits_for_its_secret_is_not_blamed_beside_one_that_has_failed() {
    let waits = waiting_pod(&format!("Pod/{CONTROL_PLANE}/capi-provider-1"), "ContainerCreating", "");
    let event = warning(&waits, "kubelet", "FailedMount", "MountVolume.SetUp failed: secret \"admin\" not found");
    let failed = waiting_pod(&format!("Pod/{CONTROL_PLANE}/control-plane-operator-1"), "ErrImagePull", "unknown");
    let mut why = warning(&failed, "kubelet", "Failed", "Failed to pull the image: no such manifest");
    why["lastTimestamp"] = "2026-01-01T11:00:00Z".into();
    let objects = [object("HostedCluster/one", json!({})), waits, event, failed, why];
    explains("hostedcluster/one", &objects, ["image-not-pulled", "hypershift", "no such manifest"]);
}

#[test]
fn a_sound_cluster_has_nothing_waiting() {
    let mut spare = bare_metal_host(json!({}));
    spare["spec"]["online"] = false.into();
    let available =
        [["Available", "True", "", ""], ["ClusterVersionRetrievedUpdates", "False", "RemoteFailed", "error"]];
    let mut restarted = waiting_pod(&format!("Pod/{CONTROL_PLANE}/etcd-0"), "CrashLoopBackOff", "failed");
    restarted["status"]["containerStatuses"][0]["state"] = json!({"running": {}});
    restarted["status"]["containerStatuses"][0]["restartCount"] = 1.into();
    let objects = [
        spare,
        object("VirtualMachine/paused", json!({"status": {"printableStatus": "Paused"}})),
        saying(object("VirtualMachineBMC/host", json!({})), &[["ServiceReady", "True", "", ""]]),
        object("Subscription/app", json!({"apiVersion": "apps.open-cluster-management.io/v1"})),
        object("Subscription/cnv", json!({"status": {"state": "AtLatestKnown", "installedCSV": "not-gathered"}})),
        saying(object("HostedCluster/one", json!({})), &available),
        restarted,
        saying(object(&format!("Job/{CONTROL_PLANE}/once"), json!({})), &[["Complete", "True", "", ""]]),
        owned("Job/once", waiting_pod(&format!("Pod/{CONTROL_PLANE}/once-1"), "CrashLoopBackOff", "failed")),
    ];
    let mut snapshot = Snapshot::default();
    objects.into_iter().for_each(|object| snapshot.add(object));
    for wanted in [None, Some("hostedcluster/one")] {
        let (answers, _) = snapshot.diagnose(wanted, None).unwrap();
        assert!(answers.is_empty(), "{answers:?}");
    }
}

#[test]
fn a_machine_that_waits_for_an_agent_is_not_blamed() {
    let pool = object("NodePool/db", json!({"spec": {"clusterName": "one", "replicas": 1}}));
    let of_pool = |kind| {
        object(&format!("{kind}/{CONTROL_PLANE}/db-1"), json!({"metadata": {"annotations": {NODE_POOL_KEY: "ns/db"}}}))
    };
    let objects = [
        saying(pool, &[["AllMachinesReady", "False", "InspectionFailed", "Machine db-1: failed"]]),
        saying(of_pool("Machine"), &[["NodeHealthy", "Unknown", "InspectionFailed", "Waiting for AgentMachine"]]),
        saying(of_pool("AgentMachine"), &[["AgentReserved", "False", "NoSuitableAgents", ""]]),
    ];
    let found = diagnosis("nodepool/db", &objects);
    assert!(found.message.contains("NoSuitableAgents") && !found.message.contains("InspectionFailed"), "{found:?}");
}

#[test]
fn an_agent_needs_approval_without_a_host_and_is_not_another_namespaces() {
    let mut agent = bound_agent("known-unbound", "success");
    agent["spec"] = json!({"approved": false});
    explains("agent/uuid", std::slice::from_ref(&agent), ["agent-not-approved", "configuration", "spec.approved"]);
    agent["metadata"]["namespace"] = "other".into();
    let objects = [saying(agent, &[["Installed", "True", "", ""]]), bare_metal_host(json!({"poweredOn": true}))];
    explains("bmh/host", &objects, ["no-agent", "assisted", MAC]);
}
