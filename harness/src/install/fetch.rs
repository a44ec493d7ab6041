//! Reads the text of the bundles' sources, and checks it.

use std::collections::HashMap;
use std::path::Path;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::process::Command;

use crate::config::{Chart, Location, Source};
use crate::files::{decode, read_bytes};
use crate::program::output;
use crate::{download, manifest};

const SIZE_LIMIT: u64 = 32 << 20;

/// The text of each source that a run has fetched. It stays in memory, since it can hold secrets.
#[derive(Default)]
pub(crate) struct Fetched(Mutex<HashMap<String, Vec<Text>>>);

/// The text of a file, a download or a program's output. A folder gives one `Text` for each of its files.
#[derive(Clone)]
struct Text {
    name: String,
    content: String,
}

impl Fetched {
    pub(super) fn has(&self, source: &Source) -> bool {
        self.0.lock().contains_key(&key(source))
    }

    /// Reads a source, checks it and keeps its text.
    pub(super) async fn fetch(&self, source: &Source) -> Result<(), String> {
        let text = read_checked(source).await?;
        self.0.lock().insert(key(source), text);
        Ok(())
    }

    /// The objects of a source, which is read now unless it has been fetched.
    pub(super) async fn objects_of(&self, source: &Source) -> Result<Vec<Value>, String> {
        let fetched = self.0.lock().get(&key(source)).cloned();
        let texts = match fetched {
            Some(texts) => texts,
            None => read_checked(source).await?,
        };
        let mut objects = Vec::new();
        for Text { name, content } in texts {
            objects.extend(manifest::parse(&content).map_err(|cause| format!("{name}: {cause}"))?);
        }
        Ok(objects)
    }
}

fn key(source: &Source) -> String {
    format!("{source:?}")
}

async fn read_checked(source: &Source) -> Result<Vec<Text>, String> {
    let (mut texts, mut bytes) = (Vec::new(), Vec::new());
    for part in parts(source.unchecked())? {
        let name = part.describe();
        bytes = read(&part).await?;
        if bytes.len() as u64 > SIZE_LIMIT {
            return Err(format!("{name} is larger than the limit of {} MiB: split it", SIZE_LIMIT >> 20));
        }
        texts.push(Text { content: decode(&bytes).map_err(|cause| format!("{name} {cause}"))?, name });
    }
    if let Source::Checked { sha256, .. } = source {
        // A digest is that of the one file's bytes, or of the text of all the files with separators between them.
        let joined = texts.iter().map(|text| text.content.as_str()).collect::<Vec<_>>().join("\n---\n");
        if texts.len() != 1 || download::check_sha256(&bytes, sha256).is_err() {
            download::check_sha256(joined.as_bytes(), sha256).map_err(|cause| {
                format!("{} was not used: {cause}; if you trust the change, correct its `sha256`", source.describe())
            })?;
        }
    }
    Ok(texts)
}

/// The manifests of a folder, or else the source itself.
fn parts(source: &Source) -> Result<Vec<Source>, String> {
    let Source::Manifest(Location::Path(path)) = source else { return Ok(vec![source.clone()]) };
    Ok(manifest::files_at(path)?.into_iter().map(|file| Source::Manifest(Location::Path(file))).collect())
}

async fn read(source: &Source) -> Result<Vec<u8>, String> {
    let printed = match source {
        Source::Manifest(Location::Path(path)) => return read_bytes(path, SIZE_LIMIT),
        Source::Manifest(Location::Url(url)) => {
            return download::bytes(url, SIZE_LIMIT, |_, _| ())
                .await
                .map_err(|cause| format!("cannot fetch {url}: {cause}; name a local copy under `install.manifests`"));
        }
        Source::Kustomization(location) => {
            render("kubectl", location, |kubectl| kubectl.arg("kustomize").arg(location.to_string())).await
        }
        Source::Chart(chart) => render("helm", &chart.location, |helm| template(helm, chart)).await,
        Source::Command(words) => {
            output(Command::new(words.first().ok_or("a `command` source is empty")?).args(&words[1..])).await
        }
        Source::Objects(_) | Source::Checked { .. } => Err(format!("{} has no text to check", source.describe())),
    };
    printed.map(String::into_bytes)
}

/// Runs `program` on a location and returns its output. A failure is retried if the location is a URL.
async fn render(
    program: &str,
    location: &Location,
    add_arguments: impl Fn(&mut Command) -> &mut Command,
) -> Result<String, String> {
    let downloads = matches!(location, Location::Url(_)) && which::which(program).is_ok();
    download::retry(|| async { output(add_arguments(&mut Command::new(program))).await }, |_| downloads).await
}

fn template<'a>(helm: &'a mut Command, chart: &Chart) -> &'a mut Command {
    helm.args(["template", &chart.namespace, &chart.location.to_string(), "--namespace", &chart.namespace])
        .args(["--include-crds", "--skip-tests"])
        .args(chart.version.iter().flat_map(|version| ["--version", version]))
        .args(chart.values.iter().flat_map(|file| [Path::new("--values"), file]))
}
