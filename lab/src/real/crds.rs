//! The CRDs of the real components: from `--crds`, the folder, the image, the program or the pinned release.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bootproof_harness::config::Config;
use bootproof_harness::files::{Access, write_atomically};
use bootproof_harness::manifest::is_manifest;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::preset::{Crds, Preset, Role, release};
use super::{Located, with_presets};
use crate::cache::image::Image;
use crate::options::real::CrdOrigin;
use crate::runtime::crds::{supplied, without_schema};
use crate::runtime::{Lab, Task};

/// The folders in which images keep manifests. OpenShift's operators use `manifests`.
const FOLDERS_IN_AN_IMAGE: [&str; 2] = ["crds", "manifests"];
const SIZE_LIMIT: u64 = 32 << 20;

/// Finds the CRDs in the folder, the image or `--crds`. Gives `None` unless one of these has the preset's main API
/// group.
pub(super) fn supplied_with(
    config: &Config,
    preset: &Preset,
    folder: Option<&Path>,
    programs: &[Located],
) -> Result<Option<CrdOrigin>> {
    let image = programs.first().and_then(|program| program.image.as_ref());
    let in_folder = folder.map(|folder| folder.join("crds")).filter(|path| path.is_dir());
    let own: Vec<_> = in_folder.into_iter().chain(image.into_iter().flat_map(manifests_in)).collect();
    for path in own.iter().chain(&config.local.crds) {
        if !supplied::read_group(path, &preset.groups[..1])?.is_empty() {
            return Ok(Some(CrdOrigin::Files(own)));
        }
    }
    Ok(None)
}

/// The manifests in an image, as files of this machine. Links are followed within the image.
fn manifests_in(image: &Image) -> Vec<PathBuf> {
    let files_in = |folder: &str| {
        let entries = std::fs::read_dir(image.root.join(folder)).into_iter().flatten().flatten();
        let paths = entries.map(|entry| Path::new("/").join(folder).join(entry.file_name()));
        paths.filter(|path| is_manifest(path)).filter_map(|path| image.file(&path)).collect::<Vec<_>>()
    };
    FOLDERS_IN_AN_IMAGE.into_iter().flat_map(files_in).collect()
}

/// Falls back on the CRDs of the program or the pinned release. If the release cannot be downloaded, warns and keeps
/// the lab's own CRDs.
pub(super) async fn last_resort(config: &Config, preset: &Preset, has_printer: bool) -> Result<CrdOrigin> {
    let cause = match preset.crds {
        Crds::Program(_) if has_printer => return Ok(CrdOrigin::Program),
        Crds::Program(_) => {
            let printer = preset.programs.iter().find(|program| program.role == Role::PrintsCrds);
            let printer = printer.map_or("", |program| program.name);
            bail!(
                "its programs cannot run without their CRDs: put those in the folder's crds/, or put {printer} in \
                 the folder"
            )
        }
        Crds::Release(urls) => {
            let urls = urls.iter().map(|url| url.replace("{version}", release(config, preset)));
            let downloads = urls.map(async |url| download(&url, &crate::cache::assets::cache()?.join("crds")).await);
            match futures::future::try_join_all(downloads).await {
                Ok(files) => return Ok(CrdOrigin::Files(files)),
                Err(error) => format!("{error:#}"),
            }
        }
    };
    tracing::warn!(
        "{} has no CRDs, so the lab's own stand in, and they check few fields: {cause}; put the real ones in the \
         folder's crds/, or give --crds",
        preset.component
    );
    Ok(CrdOrigin::Lab)
}

/// Saves the CRDs at `url` as a YAML file in `cache`, unless they are there, and returns that file.
async fn download(url: &str, cache: &Path) -> Result<PathBuf> {
    let file = cache.join(format!("{}.yaml", hex::encode(Sha256::digest(url))));
    if !file.exists() {
        let text = bootproof_harness::download::text(url, SIZE_LIMIT).await;
        let text = text.map_err(anyhow::Error::msg).with_context(|| format!("cannot download {url}"))?;
        let yaml = if url.ends_with(".go") { yaml_in_go(&text) } else { text };
        ensure!(yaml.contains("kind: CustomResourceDefinition"), "{url} has no CRD");
        write_atomically(&file, &yaml, Access::Everyone)?;
    }
    Ok(file)
}

/// Extracts the YAML documents from the raw strings of Go source. Such a string is interrupted wherever it has a
/// backtick.
fn yaml_in_go(source: &str) -> String {
    let joined = source.replace("` + \"`\" + `", "'");
    joined.split('`').skip(1).step_by(2).collect::<Vec<_>>().join("\n---\n")
}

/// The CRDs of all real components, ready to create.
pub(crate) async fn gather(task: &Task) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for (preset, component) in with_presets(&task.options.real) {
        let read = |path: &PathBuf| supplied::read_group(path, preset.groups);
        let mut crds: Vec<_> = task.options.crds.iter().map(read).collect::<Result<Vec<_>>>()?.concat();
        match (&component.crds, &preset.crds) {
            (CrdOrigin::Files(paths), _) => crds.extend(paths.iter().map(read).collect::<Result<Vec<_>>>()?.concat()),
            (CrdOrigin::Program, Crds::Program(print)) => {
                let printed = print(task.clone()).await.with_context(|| format!("--real {}", preset.component))?;
                crds.extend(printed.into_iter().filter(|object| supplied::is_crd_of(object, preset.groups)));
            }
            _ => {}
        }
        for crd in crds {
            all.push((preset.adapt_crd)(task, crd)?);
        }
    }
    Ok(all)
}

/// A CRD with no schema for each further kind that a real program needs.
pub(crate) fn watched(lab: &Lab) -> impl Iterator<Item = Value> {
    with_presets(&lab.options.real).flat_map(|(preset, _)| preset.watches).map(without_schema)
}

#[cfg(test)]
mod tests {
    use axum::routing::get;

    use super::*;

    const GO: &str = "package x\nvar CRDs = map[string]string{\n\"a\": `kind: CustomResourceDefinition\nspec:\n  \
        group: a.test\n  note: use ` + \"`\" + `this` + \"`\" + ` one\n`,\n\"b\": `kind: CustomResourceDefinition\n\
        spec: {group: b.test}\n`,\n}\n";

    #[tokio::test]
    async fn crds_in_go_source_are_downloaded_once_and_a_page_without_any_is_refused() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (server, cache) = (format!("http://{}", listener.local_addr().unwrap()), tempfile::tempdir().unwrap());
        let routes = axum::Router::new().route("/crds.go", get(GO)).route("/portal.yaml", get("<html>Log in</html>"));
        let serving = tokio::spawn(axum::serve(listener, routes).into_future());
        let fetch = async |name: &str| download(&format!("{server}/{name}"), cache.path()).await;

        let file = fetch("crds.go").await.unwrap();
        let crds = supplied::read_group(&file, &["a.test", "b.test"]).unwrap();
        assert_eq!((crds.len(), crds[0]["spec"]["note"].as_str()), (2, Some("use 'this' one")));
        assert!(fetch("portal.yaml").await.unwrap_err().to_string().contains("has no CRD"));
        assert!(format!("{:#}", fetch("missing.yaml").await.unwrap_err()).contains("404"));
        assert_eq!(std::fs::read_dir(&cache).unwrap().count(), 1);
        serving.abort();
        assert_eq!(fetch("crds.go").await.unwrap(), file);
    }
}
