//! A model of OpenShift's cluster-baremetal-operator, which deploys Metal3 once there is a Provisioning.
//!
//! Follows openshift/cluster-baremetal-operator `4ecb36c02`, `provisioning/{baremetal_pod,bmo_pod}.go`.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::metal3::Provisioning;
use serde_json::json;

use crate::controller::{Action, Model, done};
use crate::models::Program;
use crate::node::Task;
use crate::objects::{deployment, env, owned_by};

pub(in crate::models) async fn run(task: Task) -> Result<()> {
    task.set_ready();
    Model::new(&task).run(task.clone(), reconcile).await
}

async fn reconcile(task: Task, provisioning: Provisioning) -> Result<Action> {
    if provisioning.name() == "provisioning-configuration" {
        let (namespace, spec) = (task.namespace(), &provisioning.spec);
        let variables = env([
            ("WATCH_NAMESPACE", if spec.watch_all_namespaces { "" } else { namespace }),
            ("VIRTUAL_MEDIA_SCHEME", if spec.disable_virtual_media_tls { "http" } else { "https" }),
        ]);
        for (name, program) in [("metal3", Program::Ironic), ("metal3-baremetal-operator", Program::BaremetalOperator)]
        {
            task.kube
                .apply(&owned_by(
                    &provisioning,
                    deployment(namespace, name, program, task.version(), json!({"env": variables})),
                ))
                .await?;
        }
    }
    done()
}
