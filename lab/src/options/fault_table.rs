// Every fault. `fault.rs` makes the enum from these rows, and `e2e/tests/product/faults.rs` makes one test from each.
//
// A row has the fault, the scenario that catches it, and its diagnosis. Then come short budgets, in seconds, for the
// waits that the fault outlasts, and after `=>` any words that its test requires in the run's output.
// New rows go at the end, because the order of the variants is public.

faults! {
    /// A CSV of CNV is left from an earlier install.
    CsvLeftOver "iso-boot" CsvLeftOver => "kubevirt-hyperconverged-operator.v4.19.0 exists and is not referenced";
    /// OLM cannot reach any catalog.
    CatalogUnreachable "iso-boot" CatalogUnreachable OperatorInstall = 6;
    /// KubeVirt's webhook never comes up.
    WebhookDown "iso-boot" WebhookUnreachable Api = 6;
    /// The probe's server answers 404.
    IsoNotFound "iso-boot" IsoNotFound => "expected status code 200, got 404";
    /// The storage hands out volumes of 1 MiB.
    VolumeTooSmall "iso-boot" VolumeTooSmall;
    /// No StorageClass is the default.
    NoDefaultStorageClass "iso-boot" NoStorageClass => "storage: there is no default StorageClass";
    /// KubeVirt always boots the CD first.
    BootOrderIgnored "iso-boot" BootOrderIgnored;
    /// KubeVirt accepts a reset and does nothing.
    ResetIgnored "iso-boot" NoBoot FirstBoot = 8;
    /// A guest boots correctly, after its budget has run out.
    SlowBoot "iso-boot" OverBudget FirstBoot = 8, Grace = 8 => "(budget first-boot), but after";
    /// The BMC answers 204 to On and does nothing.
    BmcOnIgnored "bmc-power-cycle" BmcPowerIgnored Import = 5;
    /// The BMC never answers a power action.
    BmcHangs "bmc-power-cycle" BmcUnreachable Power = 3;
    /// The BMC always reports Off.
    BmcWrongPowerState "bmc-power-cycle" BmcWrongPowerState Power = 6;
    /// The BMC accepts any password.
    BmcAnyPassword "bmc-power-cycle" BmcAnyPassword;
    /// The BMC answers 204 to an On that follows an off closely, and the VM stays off.
    BmcOffOnLost "bmc-power-cycle" BmcOffOnLost FirstBoot = 8 => "no new VMI";
    /// The BMC treats GracefulShutdown as ForceOff.
    BmcGracefulIsForced "bmc-power-cycle" BmcShutdownForced;
    /// The tray's actions have no target.
    BmcNoTrayTargets "agent-approval" BmcNoTrayTargets;
    /// The cluster publishes another ingress certificate than the one that serves the discovery ISO.
    IsoUntrusted "agent-approval" IsoUntrusted;
    /// An import of inserted media outlasts Ironic's power-on limit.
    SlowImport "disk-boot" SlowImport Discovery = 15
        => "(cdi): DataVolume worker-0 was bound, and its import never ended; so the BareMetalHost reported";
    /// Inserted media wait for a first consumer that never comes.
    MediaNeverBinds "disk-boot" VolumeUnbound Discovery = 12 => "binding mode is WaitForFirstConsumer";
    /// The BMC does nothing when Metal3 powers a host on.
    HostNotPoweredOn "disk-boot" BmcPowerIgnored Discovery = 12;
    /// A BareMetalHost's boot mode is lost, so it means UEFI, and the BMC cannot change the VM's.
    BootModeLost "disk-boot" BootModeMismatch Discovery = 10;
    /// The baremetal-operator crashes on its first host.
    Metal3Crash "disk-boot" OperatorCrash => "(metal3): pod openshift-machine-api/";
    /// assisted-service drops every registration.
    NoAgent "disk-boot" NoAgent Discovery = 15;
    /// KubeVirt gives a guest at most 2 GiB.
    HostShortOfMemory "disk-boot" HostTooSmall;
    /// KubeVirt gives a guest one core.
    HostShortOfCpu "disk-boot" HostTooSmall;
    /// A blank disk is at most 10 GB.
    HostShortOfDisk "disk-boot" HostTooSmall;
    /// A BareMetalHost does not approve its Agent.
    AgentNotApproved "agent-approval" AgentNotApproved Discovery = 20;
    /// The agent provider binds Agents that are not approved.
    UnapprovedAgentBound "agent-approval" UnapprovedAgentBound;
    /// The agent provider does not look again when an Agent becomes fit after its pool was made.
    LateAgentIgnored "agent-approval" AgentNotBound Binding = 6;
    /// The `agent-label.` annotations do not reach the Agent.
    AgentLabelsNotCopied "nodepool-labels" AgentLabelsMismatch Binding = 6;
    /// The agent provider ignores the selector.
    SelectorIgnored "nodepool-labels" SelectorIgnored;
    /// The agent provider does not set a Node's provider id.
    ProviderIdMissing "nodepool-labels" ProviderIdMissing NodeReady = 4;
    /// Disks are read-only, so the installer cannot write.
    InstallFails "disk-boot" InstallFailed;
    /// assisted-service falls back to the live-ISO flow, so an installed host reboots into the ISO.
    StuckOnIso "disk-boot" BootLoop => "booted from the cd; VMI";
    /// An installed host's kubelet never registers.
    NodeNeverJoins "disk-boot" NodeNeverJoined Install = 10;
    /// An installed host's kubelet registers once, and not after a power cycle.
    NodeNeverReturns "disk-boot" NodeNotReady NodeReady = 6;
    /// The agent provider never removes its pre-terminate hook.
    MachineHookStuck "teardown" MachineHookStuck Removal = 6 => "WaitingForPreTerminateHook";
    /// A BMC is deleted as soon as its BareMetalHost is.
    BmcDeletedFirst "teardown" BmcDeletedFirst;
    /// Metal3 never removes its finalizer.
    FinalizerStuck "teardown" FinalizerStuck Removal = 10 => "(metal3): BareMetalHost worker-0";
    /// The storage never deletes a released volume.
    LeakedVolume "teardown" LeakedVolume;
    /// The BMC inserts its first image again in place of a later one.
    BmcStaleMedia "virtual-media" BmcMediaIgnored;
    /// The BMC leaves the DataVolume of ejected media behind.
    BmcEjectLeaks "virtual-media" BmcMediaIgnored;
    /// The BMC answers 204 to boot target Cd and changes nothing.
    BmcCdIgnored "boot-once" BmcOverrideIgnored => "saw:    a boot from the disk";
    /// The BMC treats a Once override as Continuous.
    BmcOnceSticks "boot-once" BmcOverrideSpan;
    /// The BMC always reports the boot mode Legacy.
    BmcAlwaysLegacy "uefi-boot" BmcWrongBootMode;
    /// KubeVirt starts every guest with a BIOS.
    FirmwareIgnored "uefi-boot" WrongFirmware;
    /// Metal3 ignores the reboot annotation.
    HostRebootIgnored "host-power" HostPowerIgnored Power = 6;
    /// Metal3 goes on managing the power of a detached host.
    DetachedHostManaged "host-power" DetachedHostManaged NeverWindow = 5;
    /// Static addresses do not get into the discovery ISO.
    StaticAddressMissing "static-ip" StaticAddressMissing;
    /// The installer does not carry a static address to the disk.
    StaticAddressLost "static-ip" StaticAddressMissing;
    /// The agent provider takes an empty selector to match nothing.
    EmptySelectorMatchesNone "nodepool-any" AgentNotBound Binding = 5;
    /// An Agent goes from unbound to installing without the state binding.
    AgentSkipsBinding "nodepool-any" StatesOutOfOrder;
    /// A released Agent keeps its old cluster's ignition fields.
    ReleasedAgentDirty "nodepool-scale" AgentNotClean => "machineConfigPool, ignitionEndpointTokenReference";
    /// A released host is not booted into discovery again.
    ReleasedHostNotRebooted "nodepool-scale" NotRediscovered Discovery = 15;
    /// The hosted cluster's DNS operator never becomes available.
    HostedOperatorDown "hosted-workload" ClusterOperatorUnavailable OperandReady = 10;
    /// The hosted cluster's kubelets cannot pull any image.
    HostedImagePullFails "hosted-workload" WorkloadNotReady NodeReady = 10;
    /// The machines outside the cluster are x86-64, and not what config says.
    WrongArchitecture "external-hosts" WrongArchitecture;
    /// assisted-service ignores an Agent's install disk.
    InstallDiskIgnored "external-hosts" AgentSpecIgnored;
    /// assisted-service ignores an InfraEnv's `clusterRef`.
    ClusterRefIgnored "early-binding" AgentNotBound;
    /// assisted-service keeps its default hardware requirements.
    RequirementsNotLowered "early-binding" RequirementsIgnored;
    /// MetalLB gives out no address.
    LoadBalancerPending "kubevirt-nodepool" NoLoadBalancerAddress;
    /// The router admits no wildcard Route.
    WildcardRouteRefused "kubevirt-nodepool" RouteNotAdmitted;
    /// virt-handler is not started on a selected node.
    HandlerMissing "virt-health" PlacementIgnored;
    /// HyperConverged does not pass its memory limit on to CDI.
    CdiMemoryIgnored "virt-health" VirtUnhealthy;
    /// The CSV of an upgrade fails.
    UpgradeFails "operator-upgrade" UpgradeStalled;
    /// An upgrade of CNV restarts every guest.
    UpgradeRestartsGuests "operator-upgrade" UpgradeDisrupted NeverWindow = 2;
    /// The BMC treats ForceOff as GracefulShutdown.
    BmcForcedIsGraceful "bmc-power-cycle" BmcForceOffGraceful;
    /// assisted-service approves no certificate request of an installed host's kubelet.
    CsrNotApproved "disk-boot" CsrNotApproved Install = 10;
    /// MetalLB runs out of addresses after `doctor` has counted them.
    LoadBalancerExhausted "disk-boot" NoLoadBalancerAddress => "(budget grace), so the wait of";
    /// HyperShift does not copy a pool's labels to its Nodes.
    NodeLabelsMissing "nodepool-labels" NodeLabelsMissing NodeReady = 4;
    /// HyperShift does not pass a HostedCluster's new release on to its control plane.
    ReleaseNotPassedOn "control-plane-upgrade" ControlPlaneNotUpgraded ClusterUpgrade = 5;
    /// The hosted cluster's DNS operator stays at its first version.
    HostedOperatorNotUpgraded "control-plane-upgrade" HostedUpgradeStalled ClusterUpgrade = 10
        => "4.22.0 Partial; the operator dns is at 4.21.0";
    /// The machine-config daemon reports an upgrade as done, and has not rebooted its host.
    NodeUpgradeSkipsReboot "nodepool-upgrade" NodeNotUpgraded => "Done, with no reboot";
    /// HyperShift upgrades all the Nodes of a pool at once.
    NodesUpgradedAtOnce "nodepool-upgrade" NodesDownTogether;
    /// Cluster API deletes no Machine that fails its health check.
    UnhealthyMachineKept "host-replacement" MachineNotRepaired Repair = 3;
    /// Cluster API deletes a Machine as soon as its Node is not Ready.
    UnhealthyTimeoutIgnored "host-replacement" MachineRepairedEarly NeverWindow = 3;
}
