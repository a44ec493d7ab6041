//! Rules for InfraEnvs, and the NMStateConfigs that they select.

use std::collections::HashSet;

use serde::Deserialize;

use super::{Document, Index, Key, Lint, Rule};
use crate::api::{LabelSelector, Labels};

const SELECTOR: &str = "/spec/nmStateConfigLabelSelector";
const LABELS: &str = "/metadata/labels";

pub(super) fn index<'a>(index: &mut Index<'a>, document: &'a Document) {
    match document.kind() {
        "NMStateConfig" => {
            for (key, value) in document.at(LABELS).as_object().into_iter().flatten() {
                index.add(Key::ConfigLabelled(key, None), document);
                index.add(Key::ConfigLabelled(key, value.as_str()), document);
            }
            if !document.is_known(LABELS) {
                index.add(Key::ConfigWithUnknownLabels, document);
            }
        }
        "InfraEnv" if !document.is_known(SELECTOR) => {
            index.add(Key::InfraEnvWithUnknownSelector, document);
            index.add(Key::SelectingInfraEnv, document);
        }
        "InfraEnv" if selector_of(document).is_some_and(|selector| selector != LabelSelector::default()) => {
            index.add(Key::SelectingInfraEnv, document);
        }
        _ => {}
    }
}

/// Records the NMStateConfigs that no InfraEnv can select. Every object must be in the index already.
pub(super) fn index_unselected_configs(index: &mut Index) {
    let (mut selectors, mut selected) = (HashSet::new(), HashSet::new());
    for env in index.all(&Key::SelectingInfraEnv) {
        if let Some(selector) = selector_of(env).filter(|_| selectors.insert(env.at(SELECTOR))) {
            selected.extend(selected_by(index, &selector).map(std::ptr::from_ref));
        }
    }
    for config in index.all(&Key::Kind("NMStateConfig")).to_vec() {
        let may_select =
            if config.is_known(LABELS) { Key::InfraEnvWithUnknownSelector } else { Key::SelectingInfraEnv };
        if !selected.contains(&std::ptr::from_ref(config)) && index.beside(&may_select, config).is_none() {
            index.add(Key::UnselectedConfig, config);
        }
    }
}

pub(super) fn check(lint: &mut Lint, env: &Document) {
    if env.kind() != "InfraEnv" {
        return;
    }
    lint.forbid(
        env,
        "/spec/agentLabelSelector",
        Rule::NoSuchField,
        "`agentLabelSelector` is in the status; set `agentLabels`",
    );
    let Some(selector) = selector_of(env).filter(|_| env.is_known(SELECTOR)) else { return };
    // Hosts on DHCP need no NMStateConfig, so report only when an unselected one shows that static addresses were
    // meant.
    let index = lint.index;
    let unselected = index.beside(&Key::UnselectedConfig, env).map(|near| near.first);
    let Some(config) = unselected.filter(|config| index.are_nearest_of_their_kinds(env, config)) else { return };
    if selector == LabelSelector::default() {
        let reason = format!("an empty selector matches nothing, so NMStateConfig {} is never used", config.name());
        lint.report(env, SELECTOR, Rule::EmptyNmstateSelector, reason);
    } else if index.beside(&Key::ConfigWithUnknownLabels, env).is_none()
        && selected_by(index, &selector).next().is_none()
    {
        let reason = format!("it matches none of the NMStateConfigs given, so {} is never used", config.name());
        lint.report(env, SELECTOR, Rule::EmptyNmstateSelector, reason);
    }
}

fn selector_of(env: &Document) -> Option<LabelSelector> {
    LabelSelector::deserialize(env.at(SELECTOR)).ok()
}

/// The NMStateConfigs that `selector` matches. For speed, only those that meet its rarest term are tried.
fn selected_by<'a>(index: &'a Index<'a>, selector: &'a LabelSelector) -> impl Iterator<Item = &'a Document> {
    let labelled = |key: &'a String, value: Option<&'a str>| index.all(&Key::ConfigLabelled(key, value));
    let by_label = selector.match_labels.iter().map(|(key, value)| vec![labelled(key, Some(value))]);
    let by_expression = selector.match_expressions.iter().filter_map(|term| match term.operator.as_str() {
        "In" => Some(term.values.iter().map(|value| labelled(&term.key, Some(value))).collect()),
        "Exists" => Some(vec![labelled(&term.key, None)]),
        _ => None,
    });
    let terms = by_label.chain(by_expression).chain([vec![index.all(&Key::Kind("NMStateConfig"))]]);
    let rarest = terms.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
    let labels = |config: &Document| Labels::deserialize(config.at(LABELS)).unwrap_or_default();
    rarest.into_iter().flatten().flatten().copied().filter(move |config| selector.matches(&labels(config)))
}
