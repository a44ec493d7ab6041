//! A digest of the local files that a cell's config names, so that a cell runs again when one of them changes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::{ClusterKind, Config, FILE_LIMIT, Location, RealSource, Source};
use crate::files::{read_text, resolve};
use crate::{install, manifest};

/// The keys of a kustomization that may name a folder outside its own.
const REFERENCES: [&str; 5] = ["resources", "bases", "components", "generators", "transformers"];

/// The digest of the files' names and contents. Nothing under `written`, where the matrix itself writes, counts.
pub(super) fn digest(config: &Config, written: &[&Path]) -> String {
    let mut inputs = Inputs {
        files: BTreeSet::new(),
        visited: written.iter().filter_map(|folder| folder.canonicalize().ok()).collect(),
    };
    inputs.add_config(config);
    let mut all = Sha256::new();
    for file in &inputs.files {
        all.update(format!("{file:?} {:?}\n", content_digest(file).map_err(|cause| cause.kind())));
    }
    hex::encode(all.finalize())
}

struct Inputs {
    files: BTreeSet<PathBuf>,
    /// The canonical paths of the folders not to enter.
    visited: BTreeSet<PathBuf>,
}

impl Inputs {
    fn add_config(&mut self, config: &Config) {
        let local = &config.local;
        let paths = [&config.pull_secret, &config.ssh_key, &config.kind.config, &local.qemu, &local.ovmf, &local.crds];
        paths.into_iter().flatten().chain(&kubeconfigs(config)).for_each(|path| self.add(path));
        config.site.trust_bundle.iter().for_each(|path| self.add(path));
        for source in local.real.values() {
            if let RealSource::Folder(folder) = source {
                self.add(folder);
            }
        }
        for attachment in local.attach.values() {
            attachment.crds.iter().for_each(|path| self.add(path));
            for process in &attachment.processes {
                self.add_command(&process.prepare);
                self.add_command(&process.command);
            }
        }
        for host in config.external_hosts.iter().flat_map(|external| &external.hosts) {
            self.add_command(&host.command);
            self.add_command(&host.off_command);
            host.bmc.iter().flat_map(|bmc| &bmc.password_file).for_each(|path| self.add(path));
        }
        self.add_command(&config.evidence_command);
        // The receipt has the steps of scenario files already. Their commands' arguments start from the file's folder.
        for scenario in &config.file_scenarios {
            scenario.commands().for_each(|command| self.add_command_in(&scenario.folder(), command));
        }
        install::configured_sources(config).iter().for_each(|source| self.add_source(source));
    }

    fn add_source(&mut self, source: &Source) {
        match source.unchecked() {
            // A run reads only the manifests directly in a folder.
            Source::Manifest(Location::Path(path)) if path.is_dir() => {
                self.files
                    .extend(entries(path).into_iter().filter(|file| manifest::is_manifest(file) && file.is_file()));
            }
            Source::Manifest(Location::Path(path)) | Source::Kustomization(Location::Path(path)) => self.add(path),
            Source::Chart(chart) => {
                if let Location::Path(path) = &chart.location {
                    self.add(path);
                }
                chart.values.iter().for_each(|path| self.add(path));
            }
            Source::Command(words) => self.add_command(words),
            _ => {}
        }
    }

    /// Adds the program, and each argument that names a file, also after an `=`.
    fn add_command(&mut self, words: &[String]) {
        self.add_command_in(Path::new(""), words);
    }

    fn add_command_in(&mut self, folder: &Path, words: &[String]) {
        let Some((program, arguments)) = words.split_first() else { return };
        let arguments =
            arguments.iter().flat_map(|word| [Some(word.as_str()), word.split_once('=').map(|(_, end)| end)]);
        let paths = arguments.flatten().map(|word| folder.join(word)).chain(which::which(program));
        self.files.extend(paths.filter(|path| path.is_file()));
    }

    /// Adds a file, or all that is under a folder. A pipe or a device is left out, since reading would consume it.
    fn add(&mut self, path: &Path) {
        if path.is_file() {
            self.files.insert(path.to_owned());
        } else if path.is_dir() && path.canonicalize().is_ok_and(|folder| self.visited.insert(folder)) {
            let inside = entries(path).into_iter().filter(|entry| !entry.ends_with(".git"));
            inside.chain(references(path)).for_each(|entry| self.add(&entry));
        }
    }
}

/// A folder's entries, sorted so that a folder with two names is always met under the same name.
fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// What the kustomization in a folder builds on, if there is one.
fn references(folder: &Path) -> Vec<PathBuf> {
    let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
    let text = names.iter().find_map(|name| read_text(&folder.join(name), FILE_LIMIT).ok());
    let kustomization: Value = text.and_then(|text| serde_saphyr::from_str(&text).ok()).unwrap_or_default();
    let listed = REFERENCES.iter().filter_map(|key| kustomization[*key].as_array()).flatten();
    listed.filter_map(Value::as_str).map(|path| folder.join(path)).collect()
}

/// The kubeconfigs that identify an existing cluster.
fn kubeconfigs(config: &Config) -> Vec<PathBuf> {
    match (&config.existing.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(file), _) => vec![file.clone()],
        _ if config.cluster != Some(ClusterKind::Existing) => Vec::new(),
        (None, Some(list)) => std::env::split_paths(&list).map(|file| resolve(&file, Path::new(""))).collect(),
        (None, None) => vec![resolve(Path::new("~/.kube/config"), Path::new(""))],
    }
}

fn content_digest(file: &Path) -> io::Result<String> {
    let (mut reader, mut digest) = (BufReader::with_capacity(1 << 20, File::open(file)?), Sha256::new());
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(digest.finalize()));
        }
        digest.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "
pullSecret: pull.json
sshKey: key.pub
site: {trustBundle: ca.pem}
kind: {config: kind.yaml}
existing: {kubeconfig: kubeconfig}
local:
  crds: crds
  real: {metal3: ./real}
  attach: {cdi: {crds: [cdi.yaml], processes: [{name: a, command: [sh, '--file=ROOT/cdi.sh']}]}}
install:
  versions: {cdi: v7}
  manifests:
    cdi: [{manifest: 'cdi-{version}.yaml'}, {manifest: plain}]
    extra:
    - kustomization: overlay
    - chart: {location: chart, namespace: a, values: values.yaml}
    - command: [sh, ROOT/print.sh]
";
    const NAMED: [&str; 16] = [
        "pull.json",
        "key.pub",
        "ca.pem",
        "kind.yaml",
        "kubeconfig",
        "crds/a.yaml",
        "real/program",
        "real/data/deep/template",
        "cdi.yaml",
        "cdi.sh",
        "cdi-v7.yaml",
        "plain/a.yaml",
        "base/a.yaml",
        "chart/templates/a.yaml",
        "values.yaml",
        "print.sh",
    ];

    #[test]
    fn the_digest_follows_the_content_of_each_named_file_and_of_no_other() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        let others = ["cdi-v8.yaml", "plain/notes.txt", "real/out/run.json", "real/.git/index"];
        NAMED.iter().chain(&others).for_each(|name| write(name, "old"));
        write("overlay/kustomization.yaml", "resources: [../base]");
        write("config.yaml", &CONFIG.replace("ROOT", root.path().to_str().unwrap()));
        std::os::unix::fs::symlink("..", root.path().join("real/data/loop")).unwrap();
        let (config, out) = (Config::load(&root.path().join("config.yaml")).unwrap(), root.path().join("real/out"));
        let now = || digest(&config, &[&out]);

        let before = now();
        for name in NAMED {
            write(name, "new");
            assert_ne!(now(), before, "{name}");
            write(name, "old");
        }
        others.iter().for_each(|name| write(name, "new"));
        assert_eq!(now(), before);
        std::fs::rename(root.path().join("plain/a.yaml"), root.path().join("plain/b.yaml")).unwrap();
        assert_ne!(now(), before, "the names give the order in which manifests are applied");
    }
}
