//! Which of the management cluster's nodes a run may use.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Site;
use crate::api::Kind;
use crate::api::builtin::Node;

/// A toleration, as a pod has it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Toleration {
    /// The taint's key. With none, every taint is tolerated.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// How the taint's value is compared. By default, `Equal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<TolerationOperator>,
    /// The taint's value.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The taint's effect. By default, any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<TaintEffect>,
    /// How long a pod stays on a node that gets a `NoExecute` taint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

/// How a toleration is compared with a taint's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub enum TolerationOperator {
    /// The values must be the same.
    Equal,
    /// Any value is tolerated.
    Exists,
}

/// What a taint does to the pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::AsRefStr, schemars::JsonSchema)]
#[non_exhaustive]
pub enum TaintEffect {
    /// They are not scheduled there.
    NoSchedule,
    /// They are scheduled there only if no other node fits.
    PreferNoSchedule,
    /// They are evicted too.
    NoExecute,
}

impl Toleration {
    /// Refuses what the API server would refuse in a pod. The error is worded to follow the toleration's place.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if !is_label(&self.key) || !is_label(&self.value) {
            Err("has a key or a value that no taint can have: use only letters, digits and -_./")
        } else if self.key.is_empty() && !self.takes_any_value() {
            Err("has no `key`: give one, or `operator: Exists` for every taint")
        } else if self.takes_any_value() && !self.value.is_empty() {
            Err("has both `operator: Exists` and a `value`: keep one")
        } else if self.toleration_seconds.is_some() && self.effect != Some(TaintEffect::NoExecute) {
            Err("has `tolerationSeconds`, which needs `effect: NoExecute`: add that, or drop the seconds")
        } else {
            Ok(())
        }
    }

    fn takes_any_value(&self) -> bool {
        self.operator == Some(TolerationOperator::Exists)
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.takes_any_value() || self.value == taint.value.as_deref().unwrap_or_default())
            && self.effect.is_none_or(|effect| effect.as_ref() == taint.effect)
    }
}

impl Site {
    /// The fields `nodeSelector` and `tolerations`, each only if it is set.
    pub(crate) fn placement(&self) -> Map<String, Value> {
        let selector = (!self.node_selector.is_empty()).then(|| ("nodeSelector".into(), json!(self.node_selector)));
        let tolerations = (!self.tolerations.is_empty()).then(|| ("tolerations".into(), json!(self.tolerations)));
        selector.into_iter().chain(tolerations).collect()
    }

    /// Whether the node has the labels of `nodeSelector`.
    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.label(key) == Some(value.as_str()))
    }

    /// Whether the scheduler may put a pod with the site's tolerations on the node.
    pub(crate) fn tolerates(&self, node: &Node) -> bool {
        let is_harmless = |taint: &Taint| {
            taint.effect == "PreferNoSchedule" || self.tolerations.iter().any(|own| own.tolerates(taint))
        };
        node.spec
            .as_ref()
            .is_none_or(|spec| spec.unschedulable != Some(true) && spec.taints.iter().flatten().all(is_harmless))
    }
}

/// Refuses a selector that has something other than labels. `place` is its key in config.
pub(in crate::config) fn check_labels(place: &str, selector: &BTreeMap<String, String>) -> Result<(), String> {
    match selector.iter().find(|(key, value)| key.is_empty() || !is_label(key) || !is_label(value)) {
        Some((key, value)) => {
            Err(format!("`{place}` has {key:?}: {value:?}, which is not a label: use only letters, digits and -_./"))
        }
        None => Ok(()),
    }
}

fn is_label(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./".contains(letter))
}
