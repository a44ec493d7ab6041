//! Reads one kustomization: what it names, what it may change, and whether it is safe to render.
//!
//! kustomize downloads whatever looks like a URL, in any field that names a file, and matches fields in any case. So
//! a kustomization is safe only if every field is known and every name is that of a local file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::read_text;
use crate::lint::{SIZE_LIMIT, SkipReason};
use crate::yaml;

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Fields that name no file, and change nothing that a rule reads.
const IDLE: &[&str] = &["apiVersion", "buildMetadata", "generatorOptions", "kind", "metadata", "sortOptions"];
/// Fields that name no file, and change no more than names, labels and counts.
const RENAMING: &[&str] = &[
    "commonAnnotations",
    "commonLabels",
    "imageTags",
    "images",
    "labels",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "replicas",
    "vars",
];

pub(in crate::analysis::lint) fn is_kustomization(file: &Path) -> bool {
    NAMES.iter().any(|name| file.ends_with(name))
}

/// The kinds of object that something may change.
#[derive(Clone, Default)]
pub(super) struct Targets {
    is_any: bool,
    kinds: BTreeSet<String>,
}

impl Targets {
    pub(super) fn has(&self, kind: &str) -> bool {
        self.is_any || self.kinds.contains(kind)
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        self.is_any |= other.is_any;
        self.kinds.extend(other.kinds.iter().cloned());
    }

    /// Adds a patch target's kind. A kind that is left out or is a pattern can match any object.
    fn add(&mut self, kind: &Value) {
        match kind.as_str().filter(|kind| !kind.is_empty() && kind.chars().all(char::is_alphanumeric)) {
            Some(kind) => self.kinds.extend([kind.to_owned()]),
            None => self.is_any = true,
        }
    }
}

/// A parsed kustomization. Its paths are canonical.
#[derive(Default)]
pub(super) struct Kustomization {
    pub(super) file: PathBuf,
    /// Whether this is a kustomize Component, which is only ever a part of another kustomization.
    pub(super) is_component: bool,
    pub(super) namespace: Option<String>,
    pub(super) resources: Vec<PathBuf>,
    /// The folders of the kustomizations that it builds on.
    pub(super) bases: Vec<PathBuf>,
    pub(super) patches: Vec<PathBuf>,
    /// The files that are neither resources nor patches, such as a ConfigMap's content.
    pub(super) data: Vec<PathBuf>,
    pub(super) patched: Targets,
    /// Whether its output may differ from its resources.
    pub(super) changes_objects: bool,
    /// Why the kustomization must not be rendered.
    pub(super) obstacle: Option<SkipReason>,
    folder: PathBuf,
}

impl Kustomization {
    pub(super) fn in_folder(folder: &Path) -> Option<Self> {
        let file = NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let mut values = read_text(&file, SIZE_LIMIT).ok().and_then(|text| values_in(&text)).unwrap_or_default();
        let mut own = Self { file, folder: folder.to_owned(), ..Self::default() };
        match (values.pop(), values.is_empty()) {
            (Some(Value::Object(fields)), true) => fields.iter().for_each(|(key, value)| own.add_field(key, value)),
            _ => own.obstacle = Some(SkipReason::BuildFailed),
        }
        Some(own)
    }

    fn add_field(&mut self, key: &str, value: &Value) {
        let items = || value.as_array().into_iter().flatten();
        match key {
            _ if value.is_null() => {}
            "kind" => self.is_component = value == "Component",
            "resources" | "bases" | "components" => items().for_each(|name| self.add_resource(name)),
            "patches" | "patchesJson6902" | "patchesStrategicMerge" => items().for_each(|patch| self.add_patch(patch)),
            "replacements" => items().for_each(|replacement| self.add_replacement(replacement)),
            "configMapGenerator" | "secretGenerator" => {
                for generator in items() {
                    let lists = ["files", "envs", "env"].into_iter().flat_map(|key| texts_under(generator, key));
                    lists.for_each(|name| self.add_data(name.split_once('=').map_or(name, |(_, file)| file)));
                }
            }
            "crds" | "configurations" => items().filter_map(Value::as_str).for_each(|name| self.add_data(name)),
            "openapi" => texts_under(value, "path").for_each(|name| self.add_data(name)),
            _ if IDLE.contains(&key) => {}
            _ if RENAMING.contains(&key) => {
                self.changes_objects = true;
                if key == "namespace" {
                    self.namespace = value.as_str().map(str::to_owned);
                }
            }
            _ if value.as_array().is_some_and(Vec::is_empty) => {}
            _ => {
                self.obstacle = Some(SkipReason::NeedsPlugin);
                self.patched.is_any |= key.eq_ignore_ascii_case("transformers");
            }
        }
        // A component from elsewhere may patch anything.
        if key == "components" && items().any(|name| name.as_str().and_then(|name| self.local(name)).is_none()) {
            self.patched.is_any = true;
        }
    }

    /// The file or folder of that name, unless kustomize could take the name for a URL or a Git repository.
    fn local(&self, name: &str) -> Option<PathBuf> {
        let is_remote = name.contains([':', '@']) || name.to_lowercase().starts_with("github.com");
        let path = self.folder.join(name).canonicalize().ok().filter(|_| !is_remote)?;
        (path.is_file() || path.is_dir()).then_some(path)
    }

    fn require(&mut self, name: &str) -> Option<PathBuf> {
        let path = self.local(name);
        if path.is_none() {
            self.obstacle.get_or_insert(SkipReason::NotLocal);
        }
        path
    }

    fn add_data(&mut self, name: &str) {
        let path = self.require(name);
        self.data.extend(path);
    }

    fn add_resource(&mut self, name: &Value) {
        match name.as_str().and_then(|name| self.require(name)) {
            Some(folder) if folder.is_dir() => self.bases.push(folder),
            file => self.resources.extend(file),
        }
    }

    fn add_patch(&mut self, patch: &Value) {
        self.changes_objects = true;
        // An entry of `patchesStrategicMerge` is the name of a file, or else a patch itself.
        let is_inline = |text: &&str| values_in(text).is_some_and(|values| values.iter().any(Value::is_object));
        let inline = patch["patch"].as_str().or(patch.as_str().filter(is_inline));
        let mut texts = Vec::from_iter(inline.map(str::to_owned));
        for name in texts_under(patch, "path").chain(patch.as_str().filter(|_| inline.is_none())) {
            let file = self.require(name);
            texts.push(file.as_ref().and_then(|file| read_text(file, SIZE_LIMIT).ok()).unwrap_or_default());
            self.patches.extend(file);
        }
        if patch["target"].is_object() {
            return self.patched.add(&patch["target"]["kind"]);
        }
        for text in texts {
            let objects = values_in(&text).unwrap_or_default();
            self.patched.is_any |= objects.is_empty();
            objects.iter().for_each(|object| self.patched.add(&object["kind"]));
        }
    }

    fn add_replacement(&mut self, replacement: &Value) {
        self.changes_objects = true;
        for name in texts_under(replacement, "path") {
            self.add_data(name);
            self.patched.is_any = true;
        }
        let targets = replacement["targets"].as_array().into_iter().flatten();
        targets.for_each(|target| self.patched.add(&target["select"]["kind"]));
    }
}

/// The documents of a text that are not empty, if all of them parse.
fn values_in(text: &str) -> Option<Vec<Value>> {
    let values = yaml::documents(text).into_iter().map(|document| Some(document.ok()?.root.value()));
    values.filter(|value| *value != Some(Value::Null)).collect()
}

/// The text, or the list of texts, under a key in any case.
fn texts_under<'a>(mapping: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    // Compare in upper case, since Go also folds the long s (U+017F) to an ordinary s.
    let is_key = move |name: &str| name.to_uppercase() == key.to_uppercase();
    let values = mapping.as_object().into_iter().flatten().filter(move |(name, _)| is_key(name));
    let items = values.flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.filter_map(Value::as_str)
}
