//! The extension's `info`, `list` and `images`.

use std::time::Duration;

use bootproof_harness::config::{ClusterKind, ConfigError};
use bootproof_harness::image::ImageReference;
use bootproof_harness::runner::Exit;
use bootproof_harness::{Error, Scenario, Suite};
use clap::{Arg, ArgAction, Args, ValueEnum};
use serde_json::{Value, json};

use super::Output;
use super::target::Target;
use crate::options::ClusterOptions;
use crate::runtime::block_on;
use crate::terminal::print;

/// The component's product, type and name.
pub(super) const SOURCE: &str = "openshift:external:bootproof";
const SUITES: [&str; 2] = ["bootproof/core", "bootproof/extended"];
/// How long openshift-tests lets one test take. Each test is a whole run, with its installs and its clean-up.
const TEST_TIMEOUT: Duration = Duration::from_hours(3);
/// The flags with which openshift-tests describes its cluster. No test is left out for them, since a scenario looks at
/// the cluster itself, and skips itself there.
const ENVIRONMENT_FLAGS: [&str; 12] = [
    "api-group",
    "architecture",
    "external-connectivity",
    "fact",
    "feature-gate",
    "network",
    "network-stack",
    "optional-capability",
    "platform",
    "topology",
    "upgrade",
    "version",
];

#[derive(Args)]
#[command(args = ENVIRONMENT_FLAGS.map(|flag| Arg::new(flag).long(flag).action(ArgAction::Append).hide(true)))]
pub(super) struct ListOptions {
    /// What to list
    #[arg(value_enum, default_value_t = Listed::Tests)]
    listed: Listed,
    /// List only the tests of this suite
    #[arg(long, value_parser = SUITES)]
    suite: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    pub(super) cluster: ClusterOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Listed {
    Tests,
    Suites,
    Components,
}

pub(super) fn info() -> Value {
    json!({
        "apiVersion": "v1.1",
        "source": {
            "commit": option_env!("SOURCE_GIT_COMMIT").unwrap_or_default(),
            "build_date": "",
            "git_tree_state": option_env!("SOURCE_GIT_TREE_STATE").unwrap_or_default(),
        },
        "component": component(),
        "suites": suites(),
        // Listing the images can take downloads, and openshift-tests asks `images` for them.
        "images": [],
    })
}

fn component() -> Value {
    ["product", "type", "name"].into_iter().zip(SOURCE.split(':')).collect()
}

fn suite_name(suite: Suite) -> String {
    format!("bootproof/{suite}")
}

fn suites() -> [Value; 2] {
    let suite = |suite: Suite, description: &str, stability: &str| {
        json!({
            "name": suite_name(suite),
            "description": description,
            "qualifiers": [format!(r#"source == "{SOURCE}" && labels.exists(l, l == "{suite}")"#)],
            "parallelism": 1,
            "clusterStability": stability,
            "testTimeout": TEST_TIMEOUT.as_nanos() as u64,
        })
    };
    [
        suite(Suite::Core, "KubeVirt VMs boot a discovery ISO, obey their BMC and join a hosted cluster.", "Stable"),
        suite(Suite::Extended, "bootproof's other scenarios. Some change or upgrade the operators.", "Disruptive"),
    ]
}

pub(super) fn list(options: &ListOptions, target: &Target) {
    let is_wanted =
        |scenario: &&Scenario| options.suite.as_ref().is_none_or(|name| *name == suite_name(scenario.suite));
    let test = |scenario: &Scenario| {
        json!({
            "name": target.test_name(scenario),
            "labels": {(scenario.suite.to_string()): {}},
            "tags": {"scenario": scenario.name},
            // Tests with one conflict never run at once. Each run would ask for the same hosts and addresses.
            "resources": {"isolation": {"conflict": ["bootproof"]}},
            "source": SOURCE,
            "lifecycle": "blocking",
            "environmentSelector": {},
        })
    };
    let items: Vec<_> = match options.listed {
        Listed::Tests => target.catalog.iter().filter(is_wanted).map(test).collect(),
        Listed::Suites => suites().to_vec(),
        Listed::Components => vec![component()],
    };
    options.output.print(&items);
}

pub(super) fn images(mut target: Target) -> Result<Exit, Error> {
    // Images are mirrored before there is a cluster, and the lab pulls none.
    if target.is_unnamed {
        target.config.cluster = Some(ClusterKind::Existing);
    }
    let runner = target.runner()?;
    block_on(async {
        let images = runner.images().await.map_err(|failure| ConfigError(failure.to_string()))?;
        if !images.errors.is_empty() {
            return Err(Error::Environment(images.errors.join("\n")));
        }
        print(&(1..).zip(&images.references).map(|(index, name)| image(index, name)).collect::<Value>().to_string());
        Ok(Exit::Passed)
    })
}

/// An image in the protocol's parts, which openshift-tests joins as `REGISTRY/NAME:VERSION`.
fn image(index: usize, reference: &str) -> Value {
    let parts = ImageReference::split(reference);
    let (registry, name) = parts.repository.rsplit_once('/').unwrap_or(("docker.io/library", parts.repository));
    let (name, version) = match parts.digest.and_then(|digest| digest.split_once(':')) {
        Some((algorithm, digits)) => (format!("{name}@{algorithm}"), digits),
        None => (name.to_owned(), parts.tag.unwrap_or("latest")),
    };
    json!({"index": index, "registry": registry, "name": name, "version": version})
}
