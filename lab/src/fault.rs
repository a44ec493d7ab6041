//! Ways to break the lab on purpose. The harness is not told.

/// One thing that is wrong with a model or its environment.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Fault {
    /// The probe's server answers 404.
    IsoNotFound,
    /// The cluster publishes another ingress certificate than the one that serves the discovery ISO.
    IsoUntrusted,
    /// The storage hands out volumes of 1 MiB.
    VolumeTooSmall,
    /// No StorageClass is the default.
    NoDefaultStorageClass,
    /// An import of inserted media outlasts Ironic's power-on limit.
    SlowImport,
    /// KubeVirt always boots the CD first.
    BootOrderIgnored,
    /// KubeVirt accepts a reset and does nothing.
    ResetIgnored,
    /// A guest boots correctly, after its budget has run out.
    SlowBoot,
    /// The BMC answers 204 to On and does nothing.
    BmcOnIgnored,
    /// The BMC always reports Off.
    BmcWrongPowerState,
    /// The BMC accepts any password.
    BmcAnyPassword,
    /// The BMC answers 204 to an On that follows an off closely, and the VM stays off.
    BmcOffOnLost,
    /// The BMC treats GracefulShutdown as ForceOff.
    BmcGracefulIsForced,
    /// The tray's actions have no target.
    BmcNoTrayTargets,
    /// assisted-service drops every registration.
    NoAgent,
    /// KubeVirt gives a guest at most 2 GiB.
    HostShortOfMemory,
    /// KubeVirt gives a guest one core.
    HostShortOfCpu,
    /// A blank disk is at most 10 GB.
    HostShortOfDisk,
    /// The `agent-label.` annotations do not reach the Agent.
    AgentLabelsNotCopied,
    /// A BareMetalHost does not approve its Agent.
    AgentNotApproved,
    /// The agent provider ignores the selector.
    SelectorIgnored,
    /// The agent provider binds Agents that are not approved.
    UnapprovedAgentBound,
    /// Disks are read-only, so the installer cannot write.
    InstallFails,
    /// An installed host's kubelet never registers.
    NodeNeverJoins,
    /// An installed host's kubelet registers once, and not after a power cycle.
    NodeNeverReturns,
    /// The agent provider does not set a Node's provider id.
    ProviderIdMissing,
    /// The agent provider never removes its pre-terminate hook.
    MachineHookStuck,
    /// Metal3 never removes its finalizer.
    FinalizerStuck,
    /// The storage never deletes a released volume.
    LeakedVolume,
}
