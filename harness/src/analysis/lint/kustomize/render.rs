//! Runs `kubectl kustomize`, and finds where each object of its output is written.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::lint::folder::relative;
use crate::lint::{Document, SkipReason};
use crate::{manifest, program};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const ORIGIN: &str = "config.kubernetes.io/origin";
const LONGEST_NAME: usize = 253;

/// The objects that a wholly local kustomization builds, each with the file that it comes from.
pub(super) fn render(folder: &Path) -> Result<Vec<(Value, Option<PathBuf>)>, SkipReason> {
    let kubectl = which::which("kubectl").map_err(|_| SkipReason::NoKubectl)?;
    build(&kubectl, folder).ok_or(SkipReason::BuildFailed)
}

fn build(kubectl: &Path, folder: &Path) -> Option<Vec<(Value, Option<PathBuf>)>> {
    // Wrap the user's kustomization in a temporary one, since only the outermost can ask for origin annotations.
    let scratch = tempfile::tempdir().ok()?;
    let outer = scratch.path().canonicalize().ok()?;
    let wrapper = json!({"resources": [relative(folder, &outer).to_str()?], "buildMetadata": ["originAnnotations"]});
    std::fs::write(outer.join("kustomization.yaml"), wrapper.to_string()).ok()?;
    // Some vendors' kubectl asks the current cluster for its version before any command.
    std::fs::write(outer.join("kubeconfig"), "{apiVersion: v1, kind: Config, current-context: none}").ok()?;
    let mut command = Command::new(kubectl);
    command.arg("kustomize").arg(&outer).env("KUBECONFIG", outer.join("kubeconfig"));
    command.env("GIT_ALLOW_PROTOCOL", "none").env_remove("KUBERNETES_SERVICE_HOST");
    let with_origin = |object: Value| {
        let origin = object["metadata"]["annotations"][ORIGIN].as_str().and_then(|text| manifest::parse(text).ok());
        let file = origin.and_then(|origin| outer.join(origin.first()?["path"].as_str()?).canonicalize().ok());
        (object, file)
    };
    Some(manifest::parse(&output_of(command)?).ok()?.into_iter().map(with_origin).collect())
}

/// Runs the command and returns its output. It waits on a new thread, since the caller may be inside a runtime.
fn output_of(mut command: Command) -> Option<String> {
    let wait = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
        runtime.block_on(async { tokio::time::timeout(TIME_LIMIT, program::output(&mut command)).await.ok()?.ok() })
    };
    std::thread::spawn(wait).join().ok()?
}

/// The objects as they are written, by file, kind, name and, if it is given, namespace.
#[derive(Default)]
pub(super) struct Originals<'a>(HashMap<(&'a Path, &'a str, &'a str, Option<&'a str>), &'a Document>);

impl<'a> Originals<'a> {
    pub(super) fn add(&mut self, file: &'a Path, document: &'a Document) {
        for (name, namespace) in [(document.name(), Some(document.namespace())), (document.name(), None), ("", None)] {
            self.0.entry((file, document.kind(), name, namespace)).or_insert(document);
        }
    }

    /// The written object behind `rendered`: of those in `file` with its kind, the one with the longest name that is
    /// part of the rendered name, since kustomize may add a prefix and a suffix.
    pub(super) fn of(&self, file: &'a Path, rendered: &'a Value) -> Option<&'a Document> {
        let (kind, name) = (rendered["kind"].as_str()?, rendered["metadata"]["name"].as_str()?);
        let parts = (0..=name.len().min(LONGEST_NAME))
            .rev()
            .flat_map(|length| (0..=name.len() - length).filter_map(move |start| name.get(start..start + length)));
        let namespaces = [rendered["metadata"]["namespace"].as_str(), None];
        let mut keys = parts.flat_map(|part| namespaces.map(|namespace| (file, kind, part, namespace)));
        keys.find_map(|key| self.0.get(&key).copied())
    }
}
