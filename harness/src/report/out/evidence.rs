//! Tells a run's evidence from the other files under `evidence/`.
//!
//! A run starts only when no file has a name that evidence can have, so every such file at its end is the run's own.
//! The run lists those files in its journal, with their digests, for the next run to remove.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

use crate::timeline::evidence::{FOLDER, folder_of, folder_of_try};
use crate::timeline::{Entry, Event, JOURNAL, id_in_journal};

/// The most files in one event, which keeps each line of the journal far below its size limit.
const FILES_IN_AN_EVENT: usize = 1000;

/// The paths that evidence can have, relative to the run's folder.
static NAMES: LazyLock<Regex> = LazyLock::new(|| {
    let of_a_case = [
        r"(events|command)\.log",
        r"objects/[^/]+/[^/]+\.yaml",
        r"logs/([^/]+/[^/]+/[^/]+\.log|INCOMPLETE)",
        r"consoles/[^/]+\.log",
        r"steps/\d+\.log",
        r"(agents|command)/.+",
    ];
    let pattern =
        format!(r"(?s)^{FOLDER}/(cluster/.+|(boot|delete)-cluster/[^/]+\.log|[^/]+/({}))$", of_a_case.join("|"));
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The files in a folder that have the names of evidence.
pub(super) struct Found {
    /// The files that the folder's earlier run wrote.
    pub(super) ours: Vec<PathBuf>,
    /// The files that a new run might overwrite, and must not.
    pub(super) in_the_way: Vec<PathBuf>,
}

impl Found {
    pub(super) fn in_folder(out: &Path) -> io::Result<Self> {
        let files = files_under(out, Path::new(FOLDER));
        let journal = out.join(JOURNAL);
        let has_both = !files.is_empty() && id_in_journal(&journal).is_some();
        let earlier = if has_both { EarlierRun::read(&journal)? } else { EarlierRun::default() };
        let (ours, in_the_way): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| earlier.wrote(out, file));
        let whole = |files: Vec<PathBuf>| files.iter().map(|file| out.join(file)).collect();
        Ok(Self { ours: whole(ours), in_the_way: whole(in_the_way) })
    }
}

/// What a journal says of its run's evidence.
#[derive(Default)]
struct EarlierRun {
    /// The digest of each file. Absent if the run was killed, or was of a release that listed no evidence.
    digests: Option<BTreeMap<String, String>>,
    /// The folders that the run's cases could have filled.
    folders: BTreeSet<PathBuf>,
}

impl EarlierRun {
    fn read(journal: &Path) -> io::Result<Self> {
        static OF_INTEREST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""type":"(case-started|evidence)""#).expect("the pattern is valid"));
        let (mut run, mut tries) = (Self::default(), BTreeMap::new());
        run.folders.insert(folder_of("cluster"));
        for line in BufReader::new(File::open(journal)?).split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            let entry = OF_INTEREST.is_match(&line).then(|| serde_json::from_str::<Entry>(&line).ok()).flatten();
            match entry.map(|entry| entry.event) {
                Some(Event::Evidence { files }) => run.digests.get_or_insert_default().extend(files),
                Some(Event::CaseStarted { case, .. }) => {
                    let attempt = tries.entry(case.clone()).or_insert(0);
                    *attempt += 1;
                    run.folders.extend([folder_of(&case), folder_of_try(&case, *attempt)]);
                }
                _ => {}
            }
        }
        Ok(run)
    }

    fn wrote(&self, out: &Path, file: &Path) -> bool {
        let path = out.join(file);
        let is_listed = |digests: &BTreeMap<String, String>| {
            digests.get(&*file.to_string_lossy()).is_some_and(|listed| digest(&path).is_ok_and(|now| now == *listed))
        };
        let is_in_a_folder = || self.folders.iter().any(|folder| file.starts_with(folder));
        is_plain_file(&path) && self.digests.as_ref().map_or_else(is_in_a_folder, is_listed)
    }
}

/// The events that list the evidence of the run in `out`. There is one even if the run has no evidence.
pub(crate) fn list(out: &Path) -> Vec<Event> {
    let with_digest = |file: PathBuf| {
        let path = Some(out.join(&file)).filter(|path| is_plain_file(path))?;
        Some((file.to_string_lossy().into_owned(), digest(&path).ok()?))
    };
    let files: Vec<_> = files_under(out, Path::new(FOLDER)).into_iter().filter_map(with_digest).collect();
    let parts = files.chunks(FILES_IN_AN_EVENT).chain(files.is_empty().then_some(&files[..]));
    parts.map(|part| Event::Evidence { files: part.iter().cloned().collect() }).collect()
}

/// Moves a case's evidence to the folder of that try. Other files stay where they are.
pub(crate) fn set_aside(out: &Path, case: &str, attempt: usize) {
    let (from, to) = (folder_of(case), out.join(folder_of_try(case, attempt)));
    for file in files_under(out, &from) {
        let (source, target) = (out.join(&file), to.join(file.strip_prefix(&from).unwrap_or(&file)));
        let moved =
            std::fs::create_dir_all(target.parent().unwrap_or(&to)).and_then(|()| std::fs::rename(&source, &target));
        if let Err(cause) = moved {
            tracing::warn!("cannot move the evidence {}: {cause}", source.display());
        }
        remove_empty_folders(out, &source);
    }
}

/// Removes the folders between `out` and a file that is gone, as far as they are empty.
pub(super) fn remove_empty_folders(out: &Path, file: &Path) {
    let _ = file.ancestors().skip(1).take_while(|folder| *folder != out).try_for_each(std::fs::remove_dir);
}

/// The files in `folder` that have the names of evidence. All paths start from `out`, and no link within is followed.
fn files_under(out: &Path, folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(out.join(folder)).into_iter().flatten().flatten() {
        let path = folder.join(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_under(out, &path));
        } else if NAMES.is_match(&path.to_string_lossy()) {
            files.push(path);
        }
    }
    files
}

fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}

/// The SHA-256 of a file, in hexadecimal.
pub(crate) fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hash) = (BufReader::new(File::open(path)?), Sha256::new());
    loop {
        let bytes = file.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hex::encode(hash.finalize()));
        }
        hash.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
}
