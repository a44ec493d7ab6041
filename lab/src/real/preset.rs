//! All that the lab must know to run one component's real programs.

use anyhow::Result;
use bootproof_harness::Component;
use bootproof_harness::api::Resource;
use bootproof_harness::config::Config;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::runtime::{Lab, Program, Task};

/// What runs as a pod.
pub(crate) type Work = BoxFuture<'static, Result<()>>;

/// The built-in settings of one component. Each file in `presets/` has one.
pub(crate) struct Preset {
    pub(crate) component: Component,
    /// The pinned release, which fills `{version}` in images and URLs. `install.versions` overrides it.
    pub(crate) release: &'static str,
    /// The component's programs, main program first. An image that the user names must hold the main program, or be one
    /// of these programs' images.
    pub(crate) programs: &'static [Executable],
    /// The API groups whose CRDs come with this component. The main group comes first.
    pub(crate) groups: &'static [&'static str],
    /// Where the CRDs come from if neither `--crds`, the folder's `crds/` nor the image has the main group.
    pub(crate) crds: Crds,
    /// Prepares a CRD of `groups` for the lab. Most presets name `crds::with_one_version`.
    pub(crate) adapt_crd: fn(&Lab, Value) -> Result<Value>,
    /// Further kinds that the programs need to be served. Each gets a CRD with no schema, unless it has a real CRD.
    pub(crate) watches: &'static [Resource],
    /// The parts of the component that bootproof's own code still plays, as reports name them.
    pub(crate) stand_ins: &'static [&'static str],
    /// What runs as the pod of a model. `None` leaves that pod to its model.
    pub(crate) replacement_for: fn(Program, Task) -> Option<Work>,
}

/// One of upstream's programs.
pub(crate) struct Executable {
    /// The program's name in a folder, in a log and in a report.
    pub(crate) name: &'static str,
    /// The image of the pinned release that holds the program.
    pub(crate) image: &'static str,
    /// The program's usual paths in an image. The image's `PATH` is searched for `name` after these.
    pub(crate) paths: &'static [&'static str],
    pub(crate) role: Role,
}

/// What the lab does when a folder lacks a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The lab does not boot without the program.
    Required,
    /// The lab looks for the program on the `PATH`, since it is commonly installed. The program answers `--version`.
    Dependency,
    /// The lab looks for the program on the `PATH`. It only prepares for another program, so reports leave it out.
    Tool,
    /// The stand-in of this name replaces the program.
    Optional(&'static str),
    /// The program only prints the CRDs, so the lab looks for it only when nothing else supplies them.
    PrintsCrds,
}

/// Where a component's CRDs come from as a last resort.
pub(crate) enum Crds {
    /// Files of the pinned release: YAML, or Go source that has YAML in raw strings.
    Release(&'static [&'static str]),
    /// A function that runs the program whose role is [`Role::PrintsCrds`]. The API server is up, and has no CRDs yet.
    Program(fn(Task) -> BoxFuture<'static, Result<Vec<Value>>>),
}

/// The release that `{version}` stands for.
pub(super) fn release<'a>(config: &'a Config, preset: &Preset) -> &'a str {
    config.install.versions.get(preset.component.as_str()).map_or(preset.release, String::as_str)
}
