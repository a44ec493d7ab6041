//! Finds the patches that match nothing: before a run where that can be known, and otherwise after it.

use serde_json::{Value, json};
use strum::VariantArray;

use super::render::generated;
use crate::config::{Bundle, Config, Source, Target};
use crate::fleet::EXAMPLE;
use crate::install::{Install, bundle_objects};
use crate::names::{EXAMPLE_ID, OWN_HOSTS};
use crate::scenario::Patched;
use crate::{Context, Failure, Need, Outcome, Scenario};

/// The kinds and names of what a run makes only on some clusters or in one scenario, and `render` leaves out.
const NOT_RENDERED: &[(&str, &str)] = &[
    ("ConfigMap", "bootproof-trusted-ca"),
    ("ConfigMap", "ingress-ca"),
    ("Deployment", "web"),
    ("Pod", "bp-000000-dns"),
    ("RoleBinding", "bootproof-secrets"),
];

/// Refuses a patch that matches no object of any scenario. Every scenario counts, selected or not, so that
/// one config serves each shard and each repeat of a run.
///
/// `takes_examples` lets a patch name an object that only `render` makes. Returns the indices of the patches whose
/// target only the run itself can find.
pub(crate) async fn check(config: &Config, catalog: &[Scenario], takes_examples: bool) -> Outcome<Vec<usize>> {
    if config.patches.is_empty() {
        return Ok(Vec::new());
    }
    let mut objects = generated(config, Need::VARIANTS, false).await?;
    objects.extend(NOT_RENDERED.iter().map(|(kind, name)| json!({"kind": kind, "metadata": {"name": name}})));
    let kinds = kinds_of(&objects);
    objects.retain(|object| takes_examples || !is_example(object));
    let (mut bundles, mut left_to_the_run) = (None, Vec::new());
    for (index, patch) in config.patches.iter().enumerate() {
        let target = &patch.target;
        let matches = |objects: &[Value]| objects.iter().any(|object| target.selects(object, EXAMPLE_ID, config));
        let is_known_kind = kinds.contains(&target.kind);
        if matches(&objects) || (is_known_kind && target.name.is_none() && target.namespace.is_none()) {
            continue;
        }
        if is_known_kind && may_name_a_scenarios_object(target, catalog) {
            left_to_the_run.push(index);
            continue;
        }
        let (of_bundles, unread) = match &mut bundles {
            Some(read) => read,
            None => bundles.insert(read_bundles(config).await?),
        };
        if !matches(of_bundles) {
            let hint = hint(target, &kinds, &objects);
            return Err(Failure::error(format!(
                "`patches[{index}]` matches nothing: there is no {target}; {hint}{unread}"
            )));
        }
    }
    Ok(left_to_the_run)
}

/// Fails if a patch that was left to the run matched none of the run's objects of its kind. Warns of any other
/// patch that was not applied.
pub(crate) fn check_after_run(cx: &Context, left_to_the_run: &[usize]) -> Outcome {
    let (patched, mut unmatched) = (cx.run.shared::<Patched>(), Vec::new());
    for (index, patch) in cx.config().patches.iter().enumerate().filter(|(index, _)| !patched.has_applied(*index)) {
        let said = format!("`patches[{index}]` matched nothing, since this run applied no {}", patch.target);
        match patched.names_of(&patch.target.kind) {
            names if left_to_the_run.contains(&index) && !names.is_empty() => {
                unmatched.push(format!("{said}: name one of {}", names.join(", ")));
            }
            _ => tracing::warn!("{said}"),
        }
    }
    if unmatched.is_empty() { Ok(()) } else { Err(Failure::error(unmatched.join("\n"))) }
}

fn is_example(object: &Value) -> bool {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    (object["kind"] == "NodePool" && name == EXAMPLE) || name.starts_with(&format!("{EXAMPLE_ID}-{EXAMPLE}"))
}

/// Whether a target may be a pool, a VM or a host that a scenario names as it runs. Such names hold the scenario's
/// name, the run's id or the name of a scenario's own host.
fn may_name_a_scenarios_object(target: &Target, catalog: &[Scenario]) -> bool {
    let Some(name) = target.name.as_ref().map(|name| name.as_str()).filter(|name| !name.ends_with(EXAMPLE)) else {
        return false;
    };
    let parts = catalog.iter().map(|scenario| scenario.name).chain(OWN_HOSTS.iter().copied());
    name.starts_with('.') || parts.chain([EXAMPLE_ID, "bp-."]).any(|part| name.contains(part))
}

/// The objects of every bundle that can be read before a run, and a remark on those that cannot.
async fn read_bundles(config: &Config) -> Outcome<(Vec<Value>, String)> {
    let bundles = Install::plan(Need::VARIANTS, config).into_iter().flat_map(|install| install.bundles(config));
    // A user's command may read the cluster, so it runs only when its bundle is installed.
    let is_own_command = |bundle: Bundle, source: &Source| {
        matches!(source.unchecked(), Source::Command(_)) && config.install.manifests.contains_key(&bundle)
    };
    let read = async |bundle| (bundle, bundle_objects(config, bundle, |source| !is_own_command(bundle, source)).await);
    let (mut objects, mut unread) = (Vec::new(), String::new());
    for (bundle, read) in futures::future::join_all(bundles.map(read)).await {
        match read {
            Ok(own) => objects.extend(own),
            Err(failure) => unread += &format!("\nThe bundle {bundle} was not searched: {failure}"),
        }
        if config.install.manifests.get(&bundle).into_iter().flatten().any(|source| is_own_command(bundle, source)) {
            unread += &format!("\nThe output of the command of the bundle {bundle} was not searched.");
        }
    }
    config.customize(&mut objects.clone(), EXAMPLE_ID).map_err(Failure::error)?;
    Ok((objects, unread))
}

fn kinds_of(objects: &[Value]) -> Vec<String> {
    objects.iter().filter_map(|object| object["kind"].as_str().map(str::to_owned)).collect()
}

/// What to write in place of a target that matches nothing.
fn hint(target: &Target, kinds: &[String], objects: &[Value]) -> String {
    let of_its_kind = objects.iter().filter(|object| object["kind"] == target.kind);
    let names =
        std::collections::BTreeSet::from_iter(of_its_kind.filter_map(|object| object["metadata"]["name"].as_str()));
    let closeness = |kind: &String| strsim::jaro(&kind.to_lowercase(), &target.kind.to_lowercase());
    let nearest = kinds.iter().max_by(|one, other| closeness(one).total_cmp(&closeness(other)));
    match nearest.filter(|kind| closeness(kind) > 0.8) {
        _ if target.kind == "NodePool" => {
            "each scenario names its own pools SCENARIO-SUFFIX, so leave `name` out".into()
        }
        _ if !names.is_empty() => format!("name one of {}, or leave `name` out", Vec::from_iter(names).join(", ")),
        Some(kind) => format!("did you mean {kind}?"),
        None => "`bootproof render --suite all` shows the objects".into(),
    }
}
