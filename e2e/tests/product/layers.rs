//! Each crate's modules import only those in the layers below, and no modules import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use crate::support::files_in;

/// Each crate's top-level modules, from the lowest layer to the highest.
const LAYERS: &[(&str, &str)] = &[
    ("harness", "util k8s redfish types config timeline assert analysis report cluster scenario vm install fleet run"),
    ("lab", "cache options infra runtime models attach stand_ins real rack node boot"),
    (
        "cli",
        "terminal lab no_lab runtime options results lint images console diagnose sweep history attest ote \
         commands libtest",
    ),
];

/// A path from the root of a crate.
type Name = Vec<String>;

#[derive(Default)]
struct Crate {
    /// For each module, the paths that it names.
    mentions: BTreeMap<Name, Vec<Name>>,
    /// For each name that a `use` brings into a module, the path that it stands for.
    aliases: BTreeMap<Name, Name>,
}

impl Crate {
    fn read(name: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        let sources = files_in(&root).into_iter().filter_map(|file| {
            let module = file.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?.to_owned();
            (module != "main" && !module.contains("tests")).then(|| (module, std::fs::read_to_string(&file).unwrap()))
        });
        Self::parse(sources)
    }

    /// Takes each module as its file's path without `.rs`, and its text.
    fn parse(sources: impl IntoIterator<Item = (String, String)>) -> Self {
        let no_import = Regex::new(r"//.*|pub\(in [^)]*\)|(?s:#\[cfg\(test\)\]\nmod \w+ \{.*)").unwrap();
        let path = Regex::new(r"\buse ((?:crate|super|self)::[^;]*);|\b(?:crate|super)(?:::\w+)+").unwrap();
        let mut all = Self::default();
        for (file, text) in sources {
            let module: Name = file.split('/').filter(|part| !["mod", "lib"].contains(part)).map(Into::into).collect();
            let mut mentions = Vec::new();
            for found in path.captures_iter(&no_import.replace_all(&text, "")) {
                for leaf in leaves(found.get(1).map_or(&found[0], |tree| tree.as_str())) {
                    let (leaf, renamed) = leaf.split_once(" as ").map_or((&*leaf, None), |(a, b)| (a, Some(b)));
                    let target = absolute(&module, leaf);
                    if found.get(1).is_some() {
                        let alias = renamed.map_or_else(|| target.last().unwrap().clone(), Into::into);
                        all.aliases.insert([module.clone(), vec![alias]].concat(), target.clone());
                    }
                    mentions.push(target);
                }
            }
            all.mentions.insert(module, mentions);
        }
        all
    }

    /// The module that defines what `path` names, behind any re-exports.
    fn home_of(&self, path: &[String]) -> Name {
        let Some(end) = (1..=path.len()).find(|end| !self.mentions.contains_key(&path[..*end])) else {
            return path.to_vec();
        };
        match self.aliases.get(&path[..end]).filter(|target| **target != path[..end]) {
            Some(target) => self.home_of(&[target, &path[end..]].concat()),
            None => path[..end - 1].to_vec(),
        }
    }

    /// Each import from one module to another with the same parent. A module's imports include its children's.
    fn imports(&self) -> BTreeSet<(String, String)> {
        let mut imports = BTreeSet::new();
        for (from, paths) in &self.mentions {
            for to in paths.iter().map(|path| self.home_of(path)) {
                if let Some(fork) = from.iter().zip(&to).position(|(one, other)| one != other) {
                    imports.insert((from[..=fork].join("::"), to[..=fork].join("::")));
                }
            }
        }
        imports
    }

    /// The imports that lie on a circle, or between two circles.
    fn circles(&self) -> BTreeSet<(String, String)> {
        let mut imports = self.imports();
        loop {
            let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
            let before = imports.len();
            imports.retain(|(from, to)| targets.contains(from) && sources.contains(to));
            if imports.len() == before {
                return imports;
            }
        }
    }

    fn upward_imports(&self, layers: &[&str]) -> Vec<(String, String)> {
        let height = |module: &str| layers.iter().position(|layer| *layer == module);
        self.imports().into_iter().filter(|(from, to)| height(from) < height(to)).collect()
    }
}

/// The paths in a `use` tree. rustfmt leaves one level of braces.
fn leaves(tree: &str) -> Vec<String> {
    let (stem, list) = tree.split_once('{').unwrap_or(("", tree));
    assert!(!list.contains('{'), "write one `use` for each module in place of {tree}");
    let leaves = list.trim_end_matches('}').split(',').map(str::trim).filter(|leaf| !leaf.is_empty());
    leaves.map(|leaf| format!("{stem}{leaf}")).collect()
}

fn absolute(module: &[String], path: &str) -> Name {
    let mut name = module.to_vec();
    for part in path.split("::") {
        match part {
            "crate" => name.clear(),
            "super" => drop(name.pop()),
            "self" => {}
            _ => name.push(part.into()),
        }
    }
    name
}

#[test]
fn no_import_points_upwards() {
    for (name, layers) in LAYERS {
        let (source, layers) = (Crate::read(name), Vec::from_iter(layers.split(' ')));
        let modules: BTreeSet<_> = source.mentions.keys().filter_map(|module| Some(module.first()?.as_str())).collect();
        assert_eq!(modules, layers.iter().copied().collect(), "give each top-level module of {name} its layer");
        assert_eq!(source.upward_imports(&layers), [], "in {name}, move what is imported to a lower layer");
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for name in ["harness", "lab", "cli", "suites", "fixtures"] {
        assert_eq!(Crate::read(name).circles(), [].into(), "in {name}, give what they share a module of its own");
    }
}

#[test]
fn an_upward_import_and_a_circle_are_seen_behind_a_re_export() {
    let files = [
        ("lib", "pub use self::high::{Thing, part};"),
        ("low", "fn size(_: crate::Thing) {}"),
        ("high/mod", "pub use self::part::Thing;"),
        ("high/part", "use crate::low::{self, size};"),
    ];
    let source = Crate::parse(files.map(|(file, text)| (file.into(), text.into())));
    let (up, down) = (("low".to_owned(), "high".to_owned()), ("high".to_owned(), "low".to_owned()));
    assert_eq!(source.circles(), [up.clone(), down].into());
    assert_eq!(source.upward_imports(&["low", "high"]), [up]);
}
