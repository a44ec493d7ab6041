//! `--real`: upstream's own programs in place of a component's model, each from a built-in preset.
//!
//! [`selection`] reads the config. [`source`] finds or pulls the programs before the lab boots, while there is a
//! network. The supervisor then asks [`replacement_for`] what to run as each pod.

pub(crate) mod crds;
mod inspect;
pub(crate) mod preset;
mod presets;
pub(crate) mod report;
pub(crate) mod selection;
pub(crate) mod source;

use self::preset::{Preset, Role, Work};
use crate::options::real::{Located, RealComponent, RealComponents};
use crate::runtime::{Program, Task};

/// What `--real COMPONENT=FOLDER` needs for one component.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PresetNeeds {
    /// The component's name.
    pub component: &'static str,
    /// The programs without which the component does not start.
    pub programs: Vec<&'static str>,
    /// The main API group. With a CRD of this group in the folder's `crds/`, the lab looks nowhere else for CRDs.
    pub main_group: &'static str,
}

/// Every component that `--real` can name, in the order of the boot chain.
pub fn presets() -> impl Iterator<Item = PresetNeeds> {
    presets::ALL.iter().map(|preset| {
        let needed = preset.programs.iter().filter(|one| !matches!(one.role, Role::Optional(_) | Role::PrintsCrds));
        let programs = needed.map(|program| program.name).collect();
        PresetNeeds { component: preset.component.as_str(), programs, main_group: preset.groups[0] }
    })
}

impl Located {
    /// Whether the program's file has been modified since its digest was taken.
    pub(crate) fn has_changed(&self) -> bool {
        self.image.is_none() && inspect::modified(&self.path) != self.modified
    }
}

/// Each real component with its preset.
fn with_presets(components: &RealComponents) -> impl Iterator<Item = (&'static Preset, &RealComponent)> {
    presets::ALL.iter().filter_map(|preset| Some((*preset, components.get(preset.component.as_str())?)))
}

/// The real program or the stand-in that takes the place of a model, if there is one.
pub(crate) fn replacement_for(program: Program, task: &Task) -> Option<Work> {
    with_presets(&task.options.real).find_map(|(preset, _)| (preset.replacement_for)(program, task.clone()))
}
