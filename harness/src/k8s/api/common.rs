//! Conditions, selectors and references.

use std::collections::BTreeMap;
use std::fmt;

pub type Labels = BTreeMap<String, String>;

fields! {
    /// A part of which no field is read.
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
    /// An empty selector matches everything.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = labels.get(&requirement.key);
                let listed = value.is_some_and(|value| requirement.values.contains(value));
                match requirement.operator.as_str() {
                    "In" => listed,
                    "NotIn" => !listed,
                    "Exists" => value.is_some(),
                    "DoesNotExist" => value.is_none(),
                    _ => false,
                }
            })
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
            (expression("NotIn", "role"), false),
            (expression("NotIn", "zone"), true),
            (expression("Exists", "zone"), false),
            (expression("DoesNotExist", "zone"), true),
        ] {
            let parsed: LabelSelector = serde_json::from_value(selector.clone()).unwrap();
            assert_eq!(parsed.matches(&labels), matches, "{selector}");
        }
    }
}
