//! What releases of KubeVirtBMC are known to get wrong, and how a run records it.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::timeline::{Event, KnownGap};
use crate::{Component, Context, redfish};

/// Something that a release of KubeVirtBMC is known to get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Gap {
    /// The CD tray's actions have no target, so Ironic cannot attach an ISO.
    NoTrayTargets,
    /// Boot target Cd is accepted and changes nothing.
    CdOverrideIgnored,
    /// Boot target Hdd picks the first disk, even if that is the CD-ROM.
    HddIsFirstDisk,
    /// A Once override is permanent, and reads back as Continuous.
    OnceIsContinuous,
    /// The boot mode cannot be set, and always reads Legacy.
    BootModeFixed,
    /// A session's token still works after the session is deleted.
    SessionNotRevoked,
    /// An eject or a boot override fails if the VM changes while the BMC writes it.
    ConflictNotRetried,
}

impl Context {
    /// Whether the set-up found `gap` in the cluster's BMCs.
    pub fn has_gap(&self, gap: Gap) -> bool {
        self.knows_gap(&gap.to_string())
    }

    fn knows_gap(&self, name: &str) -> bool {
        let history = self.timeline().history();
        history.entries().iter().any(|entry| matches!(&entry.event, Event::KnownGap(known) if known.name == name))
    }

    /// Puts a weakness of a component in the reports, once.
    pub(crate) fn record_gap(&self, component: Component, name: &str, description: &str) {
        if !self.knows_gap(name) {
            let gap = KnownGap { component: component.to_string(), name: name.into(), description: description.into() };
            self.timeline().record(Event::KnownGap(gap));
        }
    }
}

impl Gap {
    pub(super) fn record(self, cx: &Context) {
        cx.record_gap(
            Component::Kubevirtbmc,
            &self.to_string(),
            strum::EnumMessage::get_documentation(&self).unwrap_or_default(),
        );
    }
}

/// Retries a call while the BMC hits a write conflict on its VM, and records that as a known gap.
///
/// Do not use this to insert media: the DataVolume already exists by the time of the conflict.
pub(crate) async fn despite_conflicts<F: Future<Output = Result<(), redfish::Error>>>(
    cx: &Context,
    call: impl FnMut() -> F,
) -> Result<(), redfish::Error> {
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(6);
    let is_conflict = |error: &redfish::Error| error.to_string().contains("the object has been modified");
    call.retry(pauses).when(is_conflict).notify(|_, _| Gap::ConflictNotRetried.record(cx)).await
}
