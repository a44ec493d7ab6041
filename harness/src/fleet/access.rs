//! Gives a user who may not read every Secret access to the Secrets in the run's own namespaces.
//!
//! Those namespaces are named at run time, so no RoleBinding can be made for them in advance. Instead, the user may
//! bind one ClusterRole. `ci/kubernetes/rbac.yaml` defines it, and says where it may be bound.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use crate::client::{ApiError, Kube};
use crate::{Budget, Context, Failure, Outcome};

const ROLE: &str = "bootproof-secrets";

fn pauses() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(7)
}

/// Sends a review and returns its status. The API server stores no review, so the request is safe to repeat.
async fn review(kube: &Kube, group: &str, kind: &str, mut body: Value) -> Result<Value, ApiError> {
    (body["apiVersion"], body["kind"]) = (format!("{group}/v1").into(), kind.into());
    let path = format!("/apis/{group}/v1/{}s", kind.to_lowercase());
    Ok(kube.call(http::Method::POST, &path, Some(("application/json", &body))).await?["status"].take())
}

/// Whether the user may do what the `resourceAttributes` of a SelfSubjectAccessReview describe.
pub(crate) async fn may(kube: &Kube, attributes: &Value) -> Result<bool, ApiError> {
    let body = json!({"spec": {"resourceAttributes": attributes}});
    Ok(review(kube, "authorization.k8s.io", "SelfSubjectAccessReview", body).await?["allowed"] == true)
}

/// Whether the user may bind the ClusterRole for Secrets.
pub(crate) async fn may_bind_secrets(kube: &Kube) -> Result<bool, ApiError> {
    may(kube, &json!({"verb": "bind", "group": "rbac.authorization.k8s.io", "resource": "clusterroles", "name": ROLE}))
        .await
}

/// Binds the ClusterRole in a namespace of the run, if the user lacks access to Secrets there and may bind the role.
/// The RoleBinding is deleted with the namespace.
pub(super) async fn grant_secrets(cx: &Context, namespace: &str) -> Outcome {
    let (kube, list) = (cx.kube(), json!({"verb": "list", "resource": "secrets", "namespace": namespace}));
    if !cx.run.record.is_foreign() || may(kube, &list).await? || !may_bind_secrets(kube).await? {
        return Ok(());
    }
    let user = review(kube, "authentication.k8s.io", "SelfSubjectReview", json!({})).await?;
    let values = json!({"namespace": namespace, "role": ROLE, "user": user["userInfo"]["username"]});
    cx.create(&format!("bind {ROLE} in a namespace of the run"), manifests::ROLE_BINDING, values).await?;
    // The API server authorizes from a cache, so a new RoleBinding takes a moment to apply.
    let is_in_effect = || async {
        may(kube, &list).await?.then_some(()).ok_or_else(|| {
            Failure::error(format!("the ClusterRole {ROLE} grants no Secrets: apply ci/kubernetes/rbac.yaml again"))
        })
    };
    cx.act("the RoleBinding takes effect", Budget::Api, is_in_effect.retry(pauses())).await
}
