//! The settings that a scenario's needs bring with them.

use super::{Config, HostSize, Upgradable};
use crate::Need;

impl Need {
    /// Puts the settings that this need asks for into config, unless config already sets them.
    pub(crate) fn adjust(self, config: &mut Config, boots_cluster: bool) {
        let install = &mut config.install;
        match (self, &config.upgrade) {
            (Self::LoweredRequirements, _) => {
                install.assisted.worker_minimum.get_or_insert_with(HostSize::lowered);
            }
            (Self::Upgrade, Some(upgrade)) if boots_cluster => {
                let operator = if upgrade.operator == Upgradable::Cnv { &mut install.cnv } else { &mut install.mce };
                operator.csv = operator.csv.take().or(upgrade.from.clone());
            }
            _ => {}
        }
    }
}
