//! The real programs that play an attached component.

use serde::{Deserialize, Serialize};

/// The programs that ran as one component.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct RealPrograms {
    /// Upstream's programs.
    pub programs: Vec<RealProgram>,
    /// The parts of the component that bootproof's own code played.
    pub stand_ins: Vec<String>,
}

/// One of upstream's programs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct RealProgram {
    /// The program's name, such as `virt-api`.
    pub name: String,
    /// The version that the program's image or file states, or `unknown`.
    pub version: String,
    /// `sha256:` and the digest of its image's manifest, or of its file if it came from a folder.
    pub digest: String,
    /// The image that the program came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

impl RealProgram {
    /// Describes a program. `image` is `None` for one that came from a folder.
    pub fn new(name: &str, version: &str, digest: &str, image: Option<&str>) -> Self {
        Self { name: name.into(), version: version.into(), digest: digest.into(), image: image.map(Into::into) }
    }
}

impl RealPrograms {
    /// The programs, and the names of the stand-ins beside them.
    pub fn new(programs: Vec<RealProgram>, stand_ins: Vec<&str>) -> Self {
        Self { programs, stand_ins: stand_ins.into_iter().map(Into::into).collect() }
    }

    /// The component's version in a report: each program with its version and the first 12 digits of its digest.
    pub fn version(&self) -> String {
        let describe = |program: &RealProgram| format!("{} {}@{:.19}", program.name, program.version, program.digest);
        self.programs.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}
