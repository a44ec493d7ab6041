//! Finds the folders of runs, and reads each run once.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::config::ConfigError;
use crate::report::out::HISTORY_JSON;
use crate::report::run_json::{self, RunFile};
use crate::timeline::JOURNAL;

/// How many levels below a given folder runs are looked for. A pipeline nests its artifacts a few levels deep.
const DEEPEST: usize = 8;

/// A run that could be read.
pub(super) struct Run {
    pub(super) folder: PathBuf,
    pub(super) file: RunFile,
}

pub(super) struct Found {
    /// The runs, oldest first.
    pub(super) runs: Vec<Run>,
    /// Each folder that could not be read, with the cause.
    pub(super) damaged: BTreeMap<PathBuf, String>,
}

/// Reads the runs in and below `given`. A path that does not exist is an error, since it is most likely misspelt.
pub(super) fn read(given: &[PathBuf]) -> Result<Found, ConfigError> {
    let (mut folders, mut damaged) = (Vec::new(), BTreeMap::new());
    for path in given {
        path.metadata()
            .map_err(|cause| ConfigError(format!("cannot read {}: {cause}; check the path", path.display())))?;
        find(path, &mut folders, &mut damaged);
    }
    let mut runs = Vec::new();
    for folder in folders {
        match RunFile::read(&folder) {
            Ok(file) => runs.push(Run { folder, file }),
            Err(cause) => drop(damaged.insert(folder, cause.0)),
        }
    }
    Ok(Found { runs: without_repeats(runs), damaged })
}

/// Adds the folders of runs at or below `root` to `runs`.
///
/// A subfolder of `root` with no run in it is damaged, since a night whose upload failed leaves such a folder.
fn find(root: &Path, runs: &mut Vec<PathBuf>, damaged: &mut BTreeMap<PathBuf, String>) {
    let (mut without_run, known) = (Vec::new(), runs.len());
    let mut walk = WalkDir::new(root).follow_links(true).max_depth(DEEPEST).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => {
                damaged.insert(error.path().unwrap_or(root).to_owned(), error.to_string());
                continue;
            }
        };
        let (path, depth) = (entry.path(), entry.depth());
        if !path.is_dir() {
            // A file that was given by name may be a `run.json`.
            runs.extend((depth == 0).then(|| path.to_owned()));
        } else if depth > 0 && entry.file_name().as_encoded_bytes().starts_with(b".") {
            walk.skip_current_dir();
        } else if [run_json::FILE, JOURNAL].iter().any(|name| path.join(name).exists()) {
            runs.push(path.to_owned());
            walk.skip_current_dir();
        } else if depth <= 1 && !path.join(HISTORY_JSON).exists() {
            without_run.push(path.to_owned());
        }
    }
    let with_run: HashSet<_> = runs[known..].iter().flat_map(|run| run.ancestors()).collect();
    for folder in without_run.into_iter().filter(|folder| !with_run.contains(folder.as_path())) {
        damaged.entry(folder).or_insert_with(|| format!("it holds no {}", run_json::FILE));
    }
}

/// Sorts the runs by their start, and drops the copies of a run and the shards of a merged run.
fn without_repeats(mut runs: Vec<Run>) -> Vec<Run> {
    // An id has only six digits, so a long history can have one twice. A run is therefore its start and its id.
    // Of two copies, one that was taken while the run was under way sorts last.
    runs.sort_by_cached_key(|run| (run.file.started, run.file.id.clone(), run.file.unfinished));
    runs.dedup_by(|later, earlier| (later.file.started, &later.file.id) == (earlier.file.started, &earlier.file.id));
    let merged = runs.iter().filter(|run| run.file.id.contains('+'));
    let merged_shards: HashSet<_> = merged.flat_map(|run| run.file.id.split('+').map(str::to_owned)).collect();
    runs.retain(|run| run.file.shard.is_none() || !merged_shards.contains(&run.file.id));
    runs
}
