//! Judges kustomizations by what they build. A base is judged only through the overlays that use it, if there are any.

mod file;
mod render;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub(super) use self::file::is_kustomization;
use self::file::{Kustomization, Targets};
use self::render::{Originals, render};
use super::folder::Folder;
use super::kinds::has_rules;
use super::place::Places;
use super::read::Role;
use super::{Document, Manifests, SkipReason};

/// Adds what the kustomizations among `files` build. Returns the files that belong to those kustomizations.
pub(super) fn add_all(
    folder: &Folder,
    files: &[PathBuf],
    manifests: &mut Manifests,
) -> Result<HashSet<PathBuf>, String> {
    let all = load(files);
    let bases: HashSet<_> = all.values().flat_map(|own| &own.bases).collect();
    let outermost = all.iter().filter(|(path, own)| !own.is_component && !bases.contains(path));
    let builds: Vec<_> = outermost.map(|(path, _)| Build::of(path, &all)).collect();

    let mut written = BTreeMap::new();
    for file in builds.iter().flat_map(|build| &build.resources).map(|resource| resource.file) {
        if !written.contains_key(file) {
            let mut found = folder.read(file, Role::Named)?;
            found.documents.iter_mut().for_each(|document| document.is_from_kustomization = true);
            written.insert(file, std::mem::take(&mut found.documents));
            manifests.append(found);
        }
    }
    let mut applied = HashSet::<&PathBuf>::new();
    for build in &builds {
        if build.add_to(manifests, &written, folder) {
            applied.extend(build.parts.iter().flat_map(|part| &part.patches));
        }
    }
    for patch in all.values().flat_map(|own| &own.patches).filter(|patch| !applied.contains(patch)) {
        manifests.skip(&folder.show(patch), SkipReason::Patch);
    }
    let others = all.values().flat_map(|own| own.patches.iter().chain(&own.data)).map(PathBuf::as_path);
    Ok(written.into_keys().chain(others).map(Path::to_owned).collect())
}

/// The kustomizations among `files` and all that they build on, by folder.
fn load(files: &[PathBuf]) -> BTreeMap<PathBuf, Kustomization> {
    let found = files.iter().filter(|file| is_kustomization(file)).filter_map(|file| file.parent());
    let (mut all, mut pending) = (BTreeMap::new(), found.map(Path::to_owned).collect::<Vec<_>>());
    while let Some(folder) = pending.pop() {
        if !all.contains_key(&folder)
            && let Some(own) = Kustomization::in_folder(&folder)
        {
            pending.extend(own.bases.iter().cloned());
            all.insert(folder, own);
        }
    }
    all
}

/// An outermost kustomization, with all that it builds on.
struct Build<'a> {
    folder: &'a Path,
    /// The kustomizations of the build, with the outermost first.
    parts: Vec<&'a Kustomization>,
    resources: Vec<Resource<'a>>,
    obstacle: Option<SkipReason>,
}

struct Resource<'a> {
    file: &'a Path,
    /// The namespace that the resource's objects are moved to.
    namespace: Option<&'a str>,
}

/// The objects of each resource, as they are written.
type Written<'a> = BTreeMap<&'a Path, Vec<Document>>;

impl<'a> Build<'a> {
    fn of(folder: &'a Path, all: &'a BTreeMap<PathBuf, Kustomization>) -> Self {
        let mut build = Self { folder, parts: Vec::new(), resources: Vec::new(), obstacle: None };
        let (mut pending, mut seen) = (vec![(folder, None)], HashSet::new());
        while let Some((folder, namespace)) = pending.pop() {
            let Some(own) = all.get(folder) else {
                build.obstacle.get_or_insert(SkipReason::NotLocal);
                continue;
            };
            let namespace = namespace.or(own.namespace.as_deref());
            if seen.insert((folder, namespace)) {
                build.parts.push(own);
                build.obstacle = build.obstacle.or(own.obstacle);
                build.resources.extend(own.resources.iter().map(|file| Resource { file, namespace }));
                pending.extend(own.bases.iter().rev().map(|base| (base.as_path(), namespace)));
            }
        }
        build
    }

    /// Adds the build's objects. Returns whether they have every field that a rule reads.
    fn add_to(&self, manifests: &mut Manifests, written: &Written, folder: &Folder) -> bool {
        let mut objects = self.resources.iter().flat_map(|resource| &written[resource.file]);
        let is_worth_rendering = self.parts.iter().any(|part| part.changes_objects) && objects.any(has_rules);
        let obstacle = match self.obstacle {
            None if is_worth_rendering => self.add_rendered(manifests, written, folder).err(),
            obstacle => obstacle,
        };
        if let Some(reason) = obstacle {
            manifests.skip(&folder.show(&self.parts[0].file), reason);
        }
        if obstacle.is_some() || !is_worth_rendering {
            self.add_unpatched(manifests, written);
        }
        obstacle.is_none()
    }

    fn add_rendered(&self, manifests: &mut Manifests, written: &Written, folder: &Folder) -> Result<(), SkipReason> {
        let (rendered, places) = (render(self.folder)?, Places::built(self.folder));
        let mut originals = Originals::default();
        for resource in &self.resources {
            written[resource.file].iter().for_each(|document| originals.add(resource.file, document));
        }
        let mut wrapped = HashSet::new();
        for (value, file) in &rendered {
            let Some((file, documents)) = file.as_deref().and_then(|file| written.get_key_value(file)) else {
                continue;
            };
            if let Some(original) = originals.of(file, value) {
                let is_changed =
                    original.value["spec"] != value["spec"] || value["metadata"]["name"] != original.name();
                let changed_by = is_changed.then(|| folder.show(self.folder));
                let (value, places) = (value.clone(), places.clone());
                manifests.documents.push(Document { value, places, changed_by, ..original.clone() });
            } else if value["kind"] == "Template" && wrapped.insert(file) {
                // kustomize does not look inside an OpenShift Template.
                manifests.documents.extend(documents.iter().cloned());
            }
        }
        Ok(())
    }

    /// Adds the objects as they are written, except for whatever a patch could change.
    fn add_unpatched(&self, manifests: &mut Manifests, written: &Written) {
        let (mut patched, places) = (Targets::default(), Places::built(self.folder));
        self.parts.iter().for_each(|part| patched.add_all(&part.patched));
        for resource in &self.resources {
            for original in &written[resource.file] {
                let mut document = Document { places: places.clone(), ..original.clone() };
                if has_rules(original) && patched.has(original.kind()) {
                    manifests.skip(&original.file, SkipReason::MayBePatched);
                    document.value = unknown_but_for_its_name(original);
                }
                if let Some(namespace) = resource.namespace
                    && let Some(metadata) = document.value.get_mut("metadata").and_then(|own| own.as_object_mut())
                {
                    metadata.insert("namespace".into(), namespace.into());
                }
                manifests.documents.push(document);
            }
        }
    }
}

/// A stub with only the object's identity. Without it, a related object would be paired with another of that name.
fn unknown_but_for_its_name(object: &Document) -> Value {
    let (name, namespace, unknown) = (object.name(), object.namespace(), "${patched}");
    let metadata = json!({"name": name, "namespace": namespace, "labels": unknown, "annotations": unknown});
    json!({"apiVersion": object.at("/apiVersion"), "kind": object.kind(), "metadata": metadata, "spec": unknown})
}
