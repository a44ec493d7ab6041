//! The programs that the lab's pods can run.

use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::Pod;

/// The start of each model's image name.
pub(crate) const REGISTRY: &str = "models.bootproof.invalid/";

/// A program that a pod of the lab can run. The pod's image names the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Program {
    Olm,
    HcoOperator,
    VirtApi,
    VirtController,
    VirtHandler,
    VirtLauncher,
    CdiController,
    CdiImporter,
    KubevirtbmcController,
    Virtbmc,
    ProbeServer,
    ClusterBaremetalOperator,
    Ironic,
    IronicOperator,
    BaremetalOperator,
    BackplaneOperator,
    HypershiftAddon,
    InfrastructureOperator,
    AssistedService,
    HypershiftOperator,
    ControlPlaneOperator,
    HostedApiserver,
    IgnitionServer,
    ClusterApi,
    CapiProvider,
    MetallbOperator,
}

impl Program {
    pub(crate) fn image(self, version: &str) -> String {
        format!("{REGISTRY}{self}:{version}")
    }

    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        // The harness chooses this pod's image, as it would on a real cluster.
        if pod.label("app.kubernetes.io/name") == Some("bootproof-probe") {
            return Some(Self::ProbeServer);
        }
        let image = pod.spec.as_ref()?.containers.first()?.image.as_ref()?;
        image.strip_prefix(REGISTRY)?.split(':').next()?.parse().ok()
    }

    /// Whether the program needs time to stop. Every other program is cancelled when its pod is deleted.
    pub(crate) fn ends_by_itself(self) -> bool {
        self == Self::VirtLauncher
    }
}
