//! A whole kubeconfig, or several that are merged.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_saphyr::options::DuplicateKeyPolicy;

use super::Login;
use super::entries::{Cluster, Text, User};

const SIZE_LIMIT: usize = 16 << 20;

/// The content of each kubeconfig that came from a pipe, as in `--kubeconfig <(...)`. A pipe can be read only once.
static PIPES: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Kubeconfig {
    current_context: Text,
    contexts: Option<Vec<Entry>>,
    clusters: Option<Vec<Entry>>,
    users: Option<Vec<Entry>>,
}

/// An item of `contexts`, `clusters` or `users`. Only the field that belongs to its list is set.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: Text,
    context: Option<Context>,
    cluster: Option<Cluster>,
    user: Option<User>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Context {
    cluster: Text,
    user: Text,
    namespace: Text,
}

impl Kubeconfig {
    /// Reads a kubeconfig file. Relative paths in the file start from its folder.
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let shown = path.display();
        let bytes = read_bytes(path).map_err(|cause| format!("cannot read {shown}: {cause}"))?;
        let mut kubeconfig = Self::parse(&bytes).map_err(|cause| format!("{shown}: {cause}"))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for entry in kubeconfig.clusters.iter_mut().chain(&mut kubeconfig.users).flatten() {
            entry.cluster.iter_mut().for_each(|cluster| cluster.resolve_paths(folder));
            entry.user.iter_mut().for_each(|user| user.resolve_paths(folder));
        }
        Ok(kubeconfig)
    }

    /// Parses a kubeconfig. Only the first YAML document counts.
    pub(super) fn parse(mut bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > SIZE_LIMIT {
            return Err(format!("it is larger than the limit of {} MiB for a kubeconfig", SIZE_LIMIT >> 20));
        }
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            budget: serde_saphyr::budget! {
                max_nodes: SIZE_LIMIT / 4,
                max_events: SIZE_LIMIT / 2,
                max_buffered_comment_events: SIZE_LIMIT,
                enforce_alias_anchor_ratio: false,
            },
        };
        let first = serde_saphyr::read_with_options(&mut bytes, options).next();
        // Give only the location, since the parser's own message quotes values and whole lines.
        first.transpose().map(Option::unwrap_or_default).map_err(|error| {
            let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            format!("it is not a valid kubeconfig{}: check the indentation and the types", place.unwrap_or_default())
        })
    }

    /// Merges in a later file of a `KUBECONFIG` list. Where names collide, the earlier file wins.
    pub(super) fn append(&mut self, later: Self) {
        if self.current_context.is_empty() {
            self.current_context = later.current_context;
        }
        let lists = [
            (&mut self.contexts, later.contexts),
            (&mut self.clusters, later.clusters),
            (&mut self.users, later.users),
        ];
        lists.into_iter().for_each(|(list, more)| list.get_or_insert_default().extend(more.into_iter().flatten()));
    }

    /// The context of that name, or the current one.
    pub(super) fn login(&self, name: Option<&str>) -> Result<Login, String> {
        let name = name.unwrap_or(&self.current_context);
        let context = find(&self.contexts, name).and_then(|entry| entry.context.clone()).ok_or_else(|| {
            let names: Vec<_> = self.contexts.iter().flatten().map(|entry| &*entry.name).collect();
            let lack = if name.is_empty() { "no current context".into() } else { format!("no context {name:?}") };
            format!("it has {lack}; it has: {}", names.join(", "))
        })?;
        let cluster = find(&self.clusters, &context.cluster).and_then(|entry| entry.cluster.clone());
        Ok(Login {
            context: name.to_owned(),
            cluster: cluster
                .ok_or_else(|| format!("it has no cluster {:?}, which its context names", &*context.cluster))?,
            user: find(&self.users, &context.user).and_then(|entry| entry.user.clone()).unwrap_or_default(),
            namespace: context.namespace,
            origin: None,
        })
    }
}

fn find<'a>(list: &'a Option<Vec<Entry>>, name: &str) -> Option<&'a Entry> {
    list.iter().flatten().find(|entry| *entry.name == *name)
}

fn read_bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut pipes = PIPES.lock();
    if let Some(bytes) = pipes.get(path) {
        return Ok(bytes.clone());
    }
    let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    (&file).take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    if !file.metadata()?.is_file() {
        pipes.insert(path.to_owned(), bytes.clone());
    }
    Ok(bytes)
}
