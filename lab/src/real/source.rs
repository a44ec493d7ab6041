//! Finds each selected component's programs: in a folder, in an image that the user names, or in the pinned release.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bootproof_harness::config::{Config, RealSource};
use bootproof_harness::image::ImageReference;
use serde_json::{Value, json};

use super::preset::{Executable, Preset, Role, release};
use super::{Located, RealComponent, RealComponents, crds, inspect, selection};
use crate::cache::image::{Image, Puller};

/// Finds every program, and pulls the images and CRDs that this takes.
pub(crate) async fn obtain(config: &Config) -> Result<RealComponents> {
    let mut components = RealComponents::new();
    for (preset, source) in selection::selected(config) {
        let mut search = Search { config, preset, source, images: HashMap::new() };
        let component = search.component().await.with_context(|| format!("--real {}", preset.component))?;
        components.insert(preset.component.to_string(), component);
    }
    Ok(components)
}

/// The images from which the selected programs are taken, unless they are found on the `PATH`.
pub(crate) fn images(config: &Config) -> Vec<String> {
    let mut images = Vec::new();
    for (preset, source) in selection::selected(config) {
        let programs = preset.programs.iter().filter(|_| !matches!(source, RealSource::Folder(_)));
        images.extend(programs.map(|program| image_for(config, preset, source, program)));
    }
    images
}

/// Checks what can be known of a source without a network, and says what was found.
pub(crate) fn examine(config: &Config, preset: &Preset, source: &RealSource) -> Result<String> {
    let RealSource::Folder(folder) = source else {
        let image = image_for(config, preset, source, &preset.programs[0]);
        return Ok(format!("{image} is pulled when the lab boots, unless it is cached"));
    };
    let mut found = Vec::new();
    for program in preset.programs.iter().filter(|program| program.role != Role::PrintsCrds) {
        if let Some(path) = find_in_folder(folder, program)? {
            inspect::check_architecture(&path)?;
            found.push(path.display().to_string());
        }
    }
    Ok(found.join(", "))
}

/// What tells one source from another: its name, and for a folder the files of its programs and when they were built.
pub(crate) fn identify(preset: &Preset, source: &RealSource) -> Value {
    let RealSource::Folder(folder) = source else { return source.to_string().into() };
    let files = preset.programs.iter().filter_map(|program| folder.join(program.name).canonicalize().ok());
    files.map(|file| json!({"path": file.to_string_lossy(), "modified": inspect::modified(&file)})).collect()
}

struct Search<'a> {
    config: &'a Config,
    preset: &'static Preset,
    source: &'a RealSource,
    /// The images that have been pulled, by reference. A tag is resolved once, so all its programs come from one image.
    images: HashMap<String, Image>,
}

impl Search<'_> {
    async fn component(&mut self) -> Result<RealComponent> {
        let (printers, others): (Vec<_>, Vec<_>) =
            self.preset.programs.iter().partition(|program| program.role == Role::PrintsCrds);
        let mut programs = Vec::new();
        for program in others {
            programs.extend(self.locate(program).await?);
        }
        let folder = if let RealSource::Folder(folder) = self.source { Some(folder.clone()) } else { None };
        let crds = match crds::supplied_with(self.config, self.preset, folder.as_deref(), &programs)? {
            Some(origin) => origin,
            None => {
                let before = programs.len();
                for program in printers {
                    programs.extend(self.locate_printer(program).await?);
                }
                crds::last_resort(self.config, self.preset, programs.len() > before).await?
            }
        };
        Ok(RealComponent { folder, programs, crds })
    }

    /// Locates the program that prints the CRDs. Few users push its image beside their candidate, so the pinned release
    /// is the fallback.
    async fn locate_printer(&mut self, program: &Executable) -> Result<Option<Located>> {
        match self.locate(program).await {
            Err(error) if matches!(self.source, RealSource::Image(_)) => {
                tracing::warn!("{} takes the CRDs of its pinned release: {error:#}", self.preset.component);
                Search { source: &RealSource::Release, images: HashMap::new(), ..*self }.locate(program).await
            }
            located => located,
        }
    }

    async fn locate(&mut self, program: &Executable) -> Result<Option<Located>> {
        let name = program.name.to_owned();
        if let RealSource::Folder(folder) = self.source {
            let Some(path) = find_in_folder(folder, program)? else { return Ok(None) };
            inspect::check_architecture(&path)?;
            let (version, digest) = (inspect::go_version(&path), inspect::digest(&path)?);
            let modified = inspect::modified(&path);
            return Ok(Some(Located { name, path, image: None, version, digest, modified }));
        }
        // The user's image supplies every program that it holds.
        let named =
            if let RealSource::Image(reference) = self.source { Some(self.pull(reference).await?) } else { None };
        let holds = |program: &Executable| named.as_ref().is_some_and(|image| find_by_name(image, program).is_some());
        let mut reference = image_for(self.config, self.preset, self.source, program);
        if named.as_ref().is_some_and(|image| image.reference == reference) && self.preset.programs.iter().any(holds) {
            // The user's image was only assumed to be this program's, and may hold only another program.
            reference = image_for(self.config, self.preset, &RealSource::Release, program);
        }
        let image = match named.clone().filter(|_| holds(program)) {
            Some(image) => image,
            None => self.pull(&reference).await?,
        };
        let paths = program.paths.iter().map(PathBuf::from).chain(find_by_name(&image, program));
        let found = paths.into_iter().find_map(|path| Some((image.file(&path)?, path)));
        let (file, path) = found.with_context(|| {
            let places = program.paths.join(", ");
            format!("{} has no {name}, at {places} or on its PATH: name the image that holds it", image.reference)
        })?;
        inspect::check_architecture(&file).with_context(|| format!("{name} in {}", image.reference))?;
        let (version, digest) = (Some(image.version()), image.digest.clone());
        Ok(Some(Located { name, path, image: Some(image), version, digest, modified: None }))
    }

    async fn pull(&mut self, reference: &str) -> Result<Image> {
        if !self.images.contains_key(reference) {
            let pulled = Puller::new(self.config)?.pull(reference).await;
            let image = pulled.map_err(|error| match Path::new(reference).is_dir() {
                true => {
                    error.context(format!("{reference} was taken for an image; for the folder, write ./{reference}"))
                }
                false => error,
            })?;
            self.images.insert(reference.to_owned(), image);
        }
        Ok(self.images[reference].clone())
    }
}

/// The image in which to seek a program.
///
/// If the user names one of a release's several images by tag, the other images come from the same registry path, with
/// the same tag. An image of any other name replaces the main program's image. The remaining programs come from the
/// pinned release.
fn image_for(config: &Config, preset: &Preset, source: &RealSource, program: &Executable) -> String {
    let repository = ImageReference::split(program.image).repository;
    if let RealSource::Image(named) = source {
        let ImageReference { repository: named_repository, tag, .. } = ImageReference::split(named);
        let is_named = |other: &&Executable| {
            last_name(ImageReference::split(other.image).repository) == last_name(named_repository)
        };
        let replaced = preset.programs.iter().find(is_named);
        if replaced.unwrap_or(&preset.programs[0]).image == program.image {
            return named.clone();
        }
        let is_released_together =
            |other: &Executable| [other, program].iter().all(|one| one.image.contains("{version}"));
        if let Some(tag) = tag.filter(|_| replaced.is_some_and(is_released_together)) {
            let folder = named_repository.strip_suffix(last_name(named_repository)).unwrap_or_default();
            return format!("{folder}{}:{tag}", last_name(repository));
        }
    }
    let pinned = || program.image.replace("{version}", release(config, preset));
    config.install.images.get(repository).cloned().unwrap_or_else(pinned)
}

fn last_name(repository: &str) -> &str {
    repository.rsplit('/').next().unwrap_or(repository)
}

/// Where an image has a file with the program's own name. A path such as `/manager` could be any program.
fn find_by_name(image: &Image, program: &Executable) -> Option<PathBuf> {
    let folders =
        image.env.get("PATH").map_or("", String::as_str).split(':').chain(["/usr/local/bin", "/usr/bin", "/"]);
    let on_path = folders.filter(|folder| folder.starts_with('/')).map(|folder| Path::new(folder).join(program.name));
    let known = program.paths.iter().copied().chain(image.entrypoint.first().map(String::as_str)).map(PathBuf::from);
    known.chain(on_path).find(|path| path.is_absolute() && path.ends_with(program.name) && image.file(path).is_some())
}

fn find_in_folder(folder: &Path, program: &Executable) -> Result<Option<PathBuf>> {
    let (shown, name) = (folder.display(), program.name);
    ensure!(folder.is_dir(), "{shown} is not a folder: name the folder that holds {name}");
    let path = folder.join(name);
    if path.symlink_metadata().is_ok() {
        ensure!(path.is_file(), "{} is a folder or a broken link: put the program there", path.display());
        ensure!(which::which(&path).is_ok(), "{} is not executable: run chmod +x on it", path.display());
        return Ok(Some(path.canonicalize()?));
    }
    match program.role {
        Role::Required => bail!("{shown} has no {name}: build it, and put it there under that name"),
        Role::Optional(_) | Role::PrintsCrds => Ok(None),
        Role::Dependency | Role::Tool => match which::which(name).ok().or_else(|| in_debians_postgresql(name)) {
            Some(path) => Ok(Some(path.canonicalize()?)),
            None => bail!("{name} is neither in {shown} nor on the PATH: install it, or link it into that folder"),
        },
    }
}

/// Debian and Ubuntu keep PostgreSQL's server off the `PATH`, in one folder for each release.
fn in_debians_postgresql(name: &str) -> Option<PathBuf> {
    let releases = std::fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    releases.map(|release| release.path().join("bin").join(name)).filter(|path| path.is_file()).max()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::real::preset::Crds;

    const fn program(name: &'static str, image: &'static str) -> Executable {
        Executable { name, image, paths: &[], role: Role::Required }
    }

    const PRESET: Preset = Preset {
        component: bootproof_harness::Component::Kubevirt,
        release: "v1",
        programs: &[
            program("api", "r.test/up/api:{version}"),
            program("controller", "r.test/up/controller:{version}"),
            program("database", "r.test/other/database:15"),
        ],
        groups: &[],
        crds: Crds::Release(&[]),
        adapt_crd: crate::runtime::crds::with_one_version,
        watches: &[],
        stand_ins: &[],
        replacement_for: |_, _| None,
    };

    fn images(config: &str, source: &str) -> String {
        let (config, source) = (Config::parse(config).unwrap(), Some(source.to_owned()).try_into().unwrap());
        PRESET
            .programs
            .iter()
            .map(|program| image_for(&config, &PRESET, &source, program))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn each_program_comes_from_the_named_image_its_siblings_or_the_release() {
        for (source, expected) in [
            ("release", "r.test/up/api:v1 r.test/up/controller:v1 r.test/other/database:15"),
            ("me:5000/x/controller:pr", "me:5000/x/api:pr me:5000/x/controller:pr r.test/other/database:15"),
            ("me/controller@sha256:ab", "r.test/up/api:v1 me/controller@sha256:ab r.test/other/database:15"),
            ("me/candidate:pr", "me/candidate:pr r.test/up/controller:v1 r.test/other/database:15"),
            ("me/database:16", "r.test/up/api:v1 r.test/up/controller:v1 me/database:16"),
        ] {
            assert_eq!(images("", source), expected);
        }
        let config = "install: {versions: {kubevirt: v2}, images: {r.test/other/database: me/db:1}}";
        assert_eq!(images(config, "release"), "r.test/up/api:v2 r.test/up/controller:v2 me/db:1");
    }
}
