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

use self::preset::{Preset, Work};
use crate::options::real::{Component, Components, Located};
use crate::runtime::{Program, Task};

impl Located {
    /// Whether the program's file has been modified since its digest was taken.
    pub(crate) fn has_changed(&self) -> bool {
        self.image.is_none() && inspect::modified(&self.path) != self.modified
    }
}

/// Each real component with its preset.
fn with_presets(components: &Components) -> impl Iterator<Item = (&'static Preset, &Component)> {
    presets::ALL.iter().filter_map(|preset| Some((*preset, components.get(preset.component)?)))
}

/// The real program or the stand-in that takes the place of a model, if there is one.
pub(crate) fn replacement_for(program: Program, task: &Task) -> Option<Work> {
    with_presets(&task.options.real).find_map(|(preset, _)| (preset.replacement_for)(program, task.clone()))
}
