//! A model of OpenShift's cluster-baremetal-operator, which deploys Metal3 once there is a Provisioning.
//!
//! Follows openshift/cluster-baremetal-operator `4ecb36c02`, `provisioning/{baremetal_pod,bmo_pod}.go`.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Secret;
use bootproof_harness::api::metal3::Provisioning;
use serde_json::json;

use crate::runtime::controller::{Action, Model, done};
use crate::runtime::objects::{deployment, env, object, owned_by};
use crate::runtime::{Program, Task};

pub(crate) async fn run(task: Task) -> Result<()> {
    task.set_ready();
    let images = Model::new(&task).run(task.clone(), super::agent_image::reconcile);
    tokio::try_join!(Model::new(&task).run(task.clone(), reconcile), images).map(drop)
}

async fn reconcile(task: Task, provisioning: Provisioning) -> Result<Action> {
    if provisioning.name() == "provisioning-configuration" {
        let (namespace, spec) = (task.namespace(), &provisioning.spec);
        let variables = env([
            ("WATCH_NAMESPACE", if spec.watch_all_namespaces { "" } else { namespace }),
            ("LIVE_ISO_FORCE_PERSISTENT_BOOT_DEVICE", "Never"),
            ("VIRTUAL_MEDIA_SCHEME", if spec.disable_virtual_media_tls { "http" } else { "https" }),
        ]);
        // assisted-service builds these values into a discovery ISO. With no agent image named, it queries no registry.
        let ironic = json!({"IRONIC_BASE_URL": "https://ironic.bootproof.invalid:6385", "IRONIC_AGENT_IMAGE": ""});
        let secret = object::<Secret>(namespace, "metal3-image-customization-config", json!({"stringData": ironic}));
        task.kube.apply(&owned_by(&provisioning, secret)).await?;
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
