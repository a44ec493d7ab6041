//! Conditions, selectors and references.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kube::core::{Expression, Selector, SelectorExt};

pub type Labels = BTreeMap<String, String>;

fields! {
    /// A spec or status of which bootproof reads no field.
    Nothing {}
    Named { name: String }
    Reference { name: String, namespace: String }
    /// A status of which only the conditions are read.
    Status { conditions: Conditions }
    Condition {
        r#type: String,
        status: String,
        reason: String,
        message: String,
        last_transition_time: String,
        observed_generation: Option<i64>,
    }
    LabelSelector { match_labels: Labels, match_expressions: Vec<Requirement> }
    Requirement { key: String, operator: String, values: Vec<String> }
}

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == "True")
    }

    pub fn is_false(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == "False")
    }

    pub fn reason(&self, name: &str) -> &str {
        self.get(name).map_or("", |condition| &condition.reason)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.r#type, self.status)?;
        if !self.reason.is_empty() {
            write!(out, " {}", self.reason)?;
        }
        if !self.message.is_empty() {
            write!(out, " ({})", self.message)?;
        }
        Ok(())
    }
}

impl LabelSelector {
    /// An empty selector matches everything, and one with an unknown operator matches nothing.
    pub fn matches(&self, labels: &Labels) -> bool {
        let mut expressions = self.match_expressions.iter().cloned().map(|Requirement { key, operator, values }| {
            Expression::try_from(LabelSelectorRequirement { key, operator, values: Some(values) })
        });
        Selector::from_iter(self.match_labels.clone()).matches(labels)
            && expressions.all(|expression| expression.is_ok_and(|it| it.matches(labels)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_needs_every_term() {
        let labels = Labels::from([("role".into(), "db".into())]);
        let expression =
            |operator, key| json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["db"]}]});
        for (selector, matches) in [
            (json!({}), true),
            (json!({"matchLabels": {"role": "db"}}), true),
            (json!({"matchLabels": {"role": "db", "zone": "a"}}), false),
            (expression("In", "role"), true),
            (expression("In", "zone"), false),
            (expression("Resembles", "role"), false),
        ] {
            let parsed: LabelSelector = serde_json::from_value(selector.clone()).unwrap();
            assert_eq!(parsed.matches(&labels), matches, "{selector}");
        }
    }
}
