//! The real programs that were found for `--real`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cache::image::Image;

/// The components that real programs play, by name.
pub(crate) type RealComponents = BTreeMap<String, RealComponent>;

/// One component whose programs have been found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RealComponent {
    /// The folder that the user named, which may also hold files that the programs read.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) programs: Vec<Located>,
    pub(crate) crds: CrdOrigin,
}

impl RealComponent {
    pub(crate) fn program(&self, name: &str) -> Option<&Located> {
        self.programs.iter().find(|program| program.name == name)
    }
}

/// One program, ready to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Located {
    pub(crate) name: String,
    /// The program's path in its image, or else on this machine.
    pub(crate) path: PathBuf,
    pub(crate) image: Option<Image>,
    pub(crate) version: Option<String>,
    /// The digest of the program's image, or else of its file.
    pub(crate) digest: String,
    /// When the program's file was last changed, if it is from a folder.
    pub(crate) modified: Option<std::time::SystemTime>,
}

/// Where one component's CRDs were found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CrdOrigin {
    /// These files and folders. `--crds` is not among them, since it applies to every component.
    Files(Vec<PathBuf>),
    /// The preset's program prints the CRDs.
    Program,
    /// Nothing supplies the CRDs, so the lab uses its own.
    Lab,
}
