//! The NodePool controller. It leaves the making of Machines to Cluster API, through a MachineSet.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Secret;
use bootproof_harness::api::capi::{AgentMachineTemplate, KUBEVIRT_CLUSTER, Machine, MachineSet};
use bootproof_harness::api::hypershift::{HostedCluster, NODE_POOL_KEY, NodePool, control_plane_namespace};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::ignition_server::TOKEN_ANNOTATION;
use super::{
    FINALIZER, NODE_LABEL_PREFIX, auto_repair, in_place, kubevirt_platform, pool_status, release, release_version,
};
use crate::models::capi::CLUSTER_LABEL;
use crate::runtime::Task;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{add_finalizer, ensure, object, patch_if_changed, remove_finalizer, set_status};

/// A pool, and where its objects are.
struct Pool<'a> {
    task: &'a Task,
    pool: &'a NodePool,
    /// The namespace of the pool's control plane.
    namespace: String,
    /// The pool's namespace and name, with which its objects are annotated.
    key: String,
}

pub(super) async fn reconcile(task: Task, pool: NodePool) -> Result<Action> {
    let (kube, key) = (&task.kube, format!("{}/{}", pool.namespace(), pool.name()));
    if add_finalizer(kube, &pool, FINALIZER).await? {
        return done();
    }
    let namespace = control_plane_namespace(pool.namespace(), &pool.spec.cluster_name);
    let machines = kube
        .select::<Machine>(&namespace, |machine| {
            kube::ResourceExt::annotations(machine).get(NODE_POOL_KEY) == Some(&key)
        })
        .await?;
    let own = Pool { task: &task, pool: &pool, namespace, key };
    if pool.is_deleting() {
        return own.delete(&machines).await.and_then(|()| done());
    }
    let Some(cluster) = kube.get::<HostedCluster>(pool.namespace(), &pool.spec.cluster_name).await? else {
        return done();
    };
    if let Some(refusal) = release::pool_refusal(&pool, &cluster) {
        let conditions = pool_status::with_invalid_release(&pool, refusal);
        return set_status(kube, &pool, json!({"conditions": conditions})).await.and_then(|()| done());
    }
    let (mut states, may_proceed) = pool_status::checks(&pool, &cluster);
    let mut status = json!({});
    if may_proceed {
        let token = own.write_secrets(&cluster).await?;
        let set = own.write_machine_set(&cluster).await?;
        states.extend(pool_status::progress(&pool, &token, set.as_ref(), &machines));
        let repair = auto_repair::reconcile(&task, &pool, set.as_ref()).await?;
        states.extend(repair.map(|state| ("AutorepairEnabled", state)));
        if let Some(set) = set {
            let available = set.json["status"]["deprecated"]["v1beta1"]["availableReplicas"].as_u64();
            status = json!({"replicas": available.unwrap_or_default()});
            if set.annotation(in_place::REACHED).is_none_or(|reached| reached == own.config_hash()) {
                status["version"] = own.version().into();
            }
        }
    }
    if pool.spec.platform.r#type == "KubeVirt" {
        for machine in machines.iter().filter(|machine| !machine.is_deleting()) {
            kubevirt_platform::ensure_vm(&task, &pool, machine).await?;
        }
    }
    status["conditions"] = pool_status::conditions(&pool, states);
    set_status(kube, &pool, status).await?;
    done()
}

impl Pool<'_> {
    fn version(&self) -> &str {
        release_version(self.pool.release_image())
    }

    /// Names the configuration of the pool's hosts. In the model only the version changes it.
    fn config_hash(&self) -> String {
        hex::encode(&Sha256::digest(self.version())[..4])
    }

    fn secret_name(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.pool.name())
    }

    /// Writes the pool's ignition token and its bootstrap data, whatever its number of replicas. Returns the token.
    async fn write_secrets(&self, cluster: &HostedCluster) -> Result<Secret> {
        let (kube, bearer) = (&self.task.kube, uuid::Uuid::new_v4().simple().to_string());
        let headers = json!([
            {"name": "Authorization", "value": format!("Bearer {bearer}")},
            {"name": "NodePool", "value": self.key},
            {"name": "TargetConfigVersionHash", "value": "model"},
        ]);
        let endpoint = cluster.json["status"]["ignitionEndpoint"].as_str().unwrap_or_default();
        let source = json!({"source": format!("https://{endpoint}/ignition"), "httpHeaders": headers});
        let ignition = json!({"ignition": {"version": "3.2.0", "config": {"merge": [source]}}}).to_string();
        let secret = |prefix, annotations, data| {
            let body = json!({"metadata": {"annotations": annotations}, "stringData": data});
            ensure::<Secret>(kube, object::<Secret>(&self.namespace, &self.secret_name(prefix), body))
        };
        secret("user-data", json!({NODE_POOL_KEY: self.key}), json!({"value": ignition})).await?;
        secret("token", json!({NODE_POOL_KEY: self.key, TOKEN_ANNOTATION: "true"}), json!({"token": bearer})).await
    }

    /// Creates or scales the MachineSet. Returns it, unless it is new.
    async fn write_machine_set(&self, cluster: &HostedCluster) -> Result<Option<MachineSet>> {
        let (kube, name, cluster_name) = (&self.task.kube, self.pool.name(), &cluster.spec.infra_id);
        let selector = json!({CLUSTER_LABEL: cluster_name, "cluster.x-k8s.io/set-name": name});
        let mut labels = selector.clone();
        for (key, value) in &self.pool.spec.node_labels {
            labels[format!("{NODE_LABEL_PREFIX}{key}")] = value.as_str().into();
        }
        let machine = json!({
            "metadata": {"labels": labels, "annotations": {NODE_POOL_KEY: self.key}},
            "spec": {
                "clusterName": cluster_name,
                "version": self.version(),
                "bootstrap": {"dataSecretName": self.secret_name("user-data")},
                "infrastructureRef": self.write_template().await?,
            },
        });
        let mut body = json!({
            "metadata": {"labels": {CLUSTER_LABEL: cluster_name}, "annotations": {NODE_POOL_KEY: self.key}},
            "spec": {
                "clusterName": cluster_name,
                "replicas": self.pool.spec.replicas,
                "selector": {"matchLabels": selector},
                "template": machine,
            },
        });
        let set = kube.get::<MachineSet>(&self.namespace, name).await?;
        if self.pool.json["spec"]["management"]["upgradeType"] == "InPlace" {
            let annotations = &mut body["metadata"]["annotations"];
            annotations[in_place::TARGET] = self.config_hash().into();
            if set.is_none() {
                annotations[in_place::REACHED] = self.config_hash().into();
            }
        }
        match &set {
            Some(set) => drop(patch_if_changed(kube, set, body).await?),
            None => drop(kube.apply(&object::<MachineSet>(&self.namespace, name, body)).await?),
        }
        Ok(set)
    }

    /// Writes the template of the pool's AgentMachines, and returns the reference to it.
    async fn write_template(&self) -> Result<Value> {
        let (kube, name, resource) = (&self.task.kube, self.pool.name(), AgentMachineTemplate::RESOURCE);
        if self.pool.spec.platform.r#type == "KubeVirt" {
            let group = KUBEVIRT_CLUSTER.group;
            return Ok(json!({"apiGroup": group, "kind": "KubevirtMachineTemplate", "name": name}));
        }
        let selector = self.pool.json["spec"]["platform"]["agent"].get("agentLabelSelector");
        let spec = json!({"template": {"spec": selector.map_or(json!({}), |one| json!({"agentLabelSelector": one}))}});
        let template = kube.get::<AgentMachineTemplate>(&self.namespace, name).await?;
        if template.is_none_or(|template| template.json["spec"] != spec) {
            kube.apply(&object::<AgentMachineTemplate>(&self.namespace, name, json!({"spec": spec}))).await?;
        }
        Ok(json!({"apiGroup": resource.group, "kind": resource.kind, "name": name}))
    }

    async fn delete(&self, machines: &[Machine]) -> Result<()> {
        let kube = &self.task.kube;
        kube.delete::<MachineSet>(&self.namespace, self.pool.name()).await?;
        if !machines.is_empty() {
            return Ok(());
        }
        kube.delete::<AgentMachineTemplate>(&self.namespace, self.pool.name()).await?;
        for prefix in ["token", "user-data"] {
            kube.delete::<Secret>(&self.namespace, &self.secret_name(prefix)).await?;
        }
        remove_finalizer(kube, self.pool, FINALIZER).await
    }
}
