//! Every cause that a diagnosis can name. `docs/diagnoses.md` is generated from this table.

use super::Component;

/// Whose fault a cause is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// An operator under test. The case is a JUnit `failure`.
    Product,
    /// What the operators were given. The case is a JUnit `error`.
    Environment,
}

/// Reads the table's third column, where `Varies` means that the evidence names the component.
macro_rules! component {
    (Varies) => {
        None
    };
    ($name:ident) => {
        Some(Component::$name)
    };
}

macro_rules! causes {
    ($($name:ident $blame:ident $component:tt $meaning:literal $remedy:literal;)*) => {
        /// A kind of cause. Its id is its name in kebab case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString, strum::VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Cause { $(#[doc = $meaning] $name),* }

        impl Cause {
            const fn row(self) -> (Blame, Option<Component>, &'static str, &'static str) {
                match self { $(Self::$name => (Blame::$blame, component!($component), $meaning, $remedy)),* }
            }
        }
    };
}

impl Cause {
    /// Its stable name.
    pub fn id(self) -> &'static str {
        self.into()
    }
    /// Whose fault it is.
    pub fn blame(self) -> Blame {
        self.row().0
    }
    /// The name of the component that is usually at fault, or `varies` if only the evidence can tell.
    pub fn component(self) -> &'static str {
        self.row().1.map_or("varies", Component::as_str)
    }
    /// What happened.
    pub fn meaning(self) -> &'static str {
        self.row().2
    }
    /// What to try.
    pub fn remedy(self) -> &'static str {
        self.row().3
    }
}

causes! {
    LostSight Environment ApiServer "The run could not see all that happened: the API server or the way to it failed, the login was refused, or the runner stood still."
        "Check the API server and the way to it. Use a login that lasts or renews itself, and run again.";
    CsvLeftOver Environment Olm "A ClusterServiceVersion from an earlier install blocks this one."
        "Delete the CSV that the message names.";
    CatalogUnreachable Environment Olm "OLM cannot read the catalog."
        "Check the CatalogSource's image and its pod, and the pull secret.";
    PackageNotFound Environment Olm "The catalog has no such package, channel or CSV."
        "Compare the operator's settings under `install` with `oc get packagemanifests`.";
    WebhookUnreachable Product Varies "An admission webhook did not answer."
        "Read the log of the operator that serves it, and check its Service and certificate.";
    OperatorCrash Product Varies "A pod of an operator, or an attached program, ended and did not recover."
        "Read its log in the evidence folder.";
    IsoNotCreated Product Assisted "The InfraEnv got no ISO."
        "Check its pull secret, and that `install.assisted.osImages` has its architecture.";
    IsoNotFound Environment IsoServer "The ISO's URL answers with an error."
        "Try the URL from a pod. An InfraEnv's URL changes when its ISO does.";
    IsoUntrusted Environment IsoServer "CDI or Ironic does not trust the certificate of the ISO's server."
        "Give the DataVolume that CA in `certConfigMap`, or the Ironic in `tls.trustedCA`, or serve the ISO over HTTP.";
    VolumeTooSmall Environment Storage "The image does not fit its volume."
        "Allow for the file system's share: raise `probe.size`, or CDI's `filesystemOverhead`.";
    NoStorageClass Environment Storage "CDI cannot make a claim for the volume."
        "Mark a StorageClass as the default, and give its StorageProfile an access mode. Inserted media need both.";
    VolumeUnbound Environment Storage "A volume's claim was never bound."
        "Check the provisioner. Under `WaitForFirstConsumer`, inserted media need a KubeVirtBMC that binds them at once.";
    ImportFailed Product Cdi "The importer keeps failing."
        "Read the log of the importer's pod.";
    SlowImport Product Cdi "An import began and did not end. A power error on the host only follows from that."
        "Check the way from the importer to the ISO, and the storage's speed. Ironic waits 60 s for power.";
    BmcSecretMissing Environment Configuration "The Secret with a BMC's login is gone."
        "Create it again, with the keys `username` and `password`.";
    BmcDeletedFirst Environment Configuration "A BMC was deleted while its host still needed it."
        "Create the VirtualMachineBMC again. Delete a BareMetalHost before its BMC.";
    BmcUnreachable Product Kubevirtbmc "The BMC does not answer, or answers with an error."
        "Read the log of the pod `<vm>-virtbmc`, not that of the controller.";
    BmcNoTrayTargets Product Kubevirtbmc "The CD tray's actions have no target, so Ironic cannot attach an ISO."
        "Upgrade KubeVirtBMC beyond 0.7.";
    BmcAnyPassword Product Kubevirtbmc "The BMC took an order with a wrong password."
        "Do not ship this build.";
    BmcPowerIgnored Product Kubevirtbmc "The BMC accepted a power action, and the VM did not follow."
        "Read the log of the pod `<vm>-virtbmc`, and check its right to KubeVirt's subresources.";
    BmcOffOnLost Product Kubevirtbmc "An On straight after an off was accepted, and the VM stayed off."
        "Upgrade KubeVirtBMC to a release that refuses an action during a transition.";
    BmcRerunOnFailure Product Kubevirtbmc "The BMC left the VM under `RerunOnFailure`, which replaces no VMI that was deleted."
        "Upgrade KubeVirtBMC beyond 0.7, or write VMs with `running` in place of `runStrategy`.";
    BmcWrongPowerState Product Kubevirtbmc "The BMC's PowerState contradicts the VM."
        "Compare it with the VM's `status.ready`, and read the log of the pod `<vm>-virtbmc`.";
    BmcShutdownForced Product Kubevirtbmc "A graceful shutdown ended the VM without its power button."
        "Check that the BMC keeps the grace period, and that the VM's is not 0.";
    BmcOverrideIgnored Product Kubevirtbmc "The BMC accepted a boot target, and the next VMI had another."
        "Upgrade KubeVirtBMC beyond 0.7.";
    BmcOverrideSpan Product Kubevirtbmc "A Once override outlasted its boot, or a Continuous one did not."
        "Upgrade KubeVirtBMC beyond 0.7, and read its controller's log.";
    BmcMediaIgnored Product Kubevirtbmc "The BMC accepted an insert or an eject, and the tray did not follow."
        "Check the gate `DeclarativeHotplugVolumes`, and read the log of the pod `<vm>-virtbmc`.";
    BmcWrongBootMode Product Kubevirtbmc "The BMC's boot mode is not the VM's firmware."
        "Upgrade KubeVirtBMC beyond 0.7.";
    BootModeMismatch Environment Configuration "The BareMetalHost asks for UEFI, and its VM has a BIOS."
        "Set `bootMode: legacy`: unset means UEFI.";
    HostError Product Metal3 "The BareMetalHost reports an error."
        "Read the logs of `metal3-baremetal-operator` and of Ironic.";
    HostNotStarted Product Metal3 "The BareMetalHost has no error, and its VM was never started."
        "Check `watchAllNamespaces` and the host's InfraEnv label, and read the log of `metal3-baremetal-operator`.";
    HostPowerIgnored Product Metal3 "A BareMetalHost's `online` or reboot annotation did not reach its BMC."
        "Check that the host is neither paused nor detached, and read the log of `metal3-baremetal-operator`.";
    DetachedHostManaged Product Metal3 "Metal3 changed the power of a detached host."
        "Read the log of `metal3-baremetal-operator`.";
    VmUnschedulable Environment Capacity "No node can run the VM."
        "Check the nodes' memory and KVM, and that the VM's volumes are on one node.";
    VmNotStarting Product Kubevirt "The VM was asked to run, and no VMI does."
        "Read the VM's Events, and the logs of virt-controller and of the launcher.";
    NoBoot Product Kubevirt "The VMI runs, and its console shows no new boot."
        "Read the console and the launcher's log.";
    BootOrderIgnored Product Kubevirt "The guest did not boot the first bootable device of its VMI."
        "Compare the VMI's `bootOrder` with the domain in the launcher's log.";
    WrongFirmware Product Kubevirt "The guest was started by other firmware than its VMI asks for."
        "Compare the VMI's `bootloader` with the domain in the launcher's log.";
    NoAgent Product Assisted "The host runs, and no Agent has its MAC."
        "Read the console, and check that the host has an address and can reach assisted-service.";
    HostTooSmall Environment Configuration "The Agent fails a hardware check."
        "Raise `hostSize`, or lower `install.assisted.workerMinimum`.";
    AgentInsufficient Environment Network "The Agent fails a check that is not about its hardware."
        "A host must resolve `api`, `api-int` and `*.apps` itself, and reach the ignition server.";
    RequirementsIgnored Product Assisted "The Agent is refused although it meets the lowered requirements."
        "Check that assisted-service has restarted with the ConfigMap that the AgentServiceConfig names.";
    WrongArchitecture Environment Configuration "A host's architecture is not that of its InfraEnv and pool. No operator checks this."
        "Correct `externalHosts.architecture`, or boot another machine.";
    StaticAddressMissing Product Assisted "An address from an NMStateConfig is not on its Agent or Node."
        "Check the InfraEnv's selector and the MAC. An ISO has only the addresses from before it was made.";
    AgentNotApproved Product Assisted "An Agent is not approved, so nothing binds it."
        "Check that the BareMetalHost has the Agent's MAC and its InfraEnv's label, or approve the Agent by hand.";
    AgentSpecIgnored Product Assisted "What was set on an Agent did not take effect."
        "Read the Agent's `SpecSynced` condition, and the log of assisted-service.";
    AgentLabelsMismatch Product Varies "No free Agent has the labels that the pool selects."
        "A BareMetalHost's labels reach no Agent: use its `agent-label.` annotations, or label the Agent.";
    AgentNotBound Product Varies "An Agent that fits was not bound."
        "Read the logs of `capi-provider` and of assisted-service, and check the provider's Role among the Agents.";
    SelectorIgnored Product CapiAgent "A pool took an Agent that its selector does not match."
        "Read the log of `capi-provider`.";
    UnapprovedAgentBound Product CapiAgent "A pool took an Agent that was not approved."
        "Do not ship this build.";
    StatesOutOfOrder Product Assisted "The Agent went back in its install, or skipped a state."
        "Read the Agent's events in the evidence folder.";
    InstallFailed Product Assisted "The installer failed on the host."
        "Read the Agent's events and logs in the evidence folder, and the console.";
    InstallStalled Product Assisted "The install stopped at one stage."
        "Read the Agent's events in the evidence folder, and the console.";
    BootLoop Product Kubevirt "The host booted the discovery ISO again after its install."
        "A guest's reboot keeps the boot order that its VMI started with. Use the converged flow, or KubeVirt 1.8 or later with `install.rebootPolicyGate: true`. Upstream's baremetal-operator also needs `LIVE_ISO_FORCE_PERSISTENT_BOOT_DEVICE=Never`.";
    NodeNeverJoined Product Hypershift "The host was installed and rebooted, and no Node registered."
        "Check from the host that `api-int` and the ignition server can be reached, and look for pending CSRs.";
    NodeNotReady Product Hypershift "The Node exists, and is not Ready."
        "Read its conditions, and the kubelet's journal on the host.";
    ProviderIdMissing Product Varies "The Node lacks its provider id, so its Machine never finds it."
        "Read the log of `capi-provider`.";
    NodeLabelsMissing Product Varies "The Node lacks a label of its Agent or its pool."
        "Check the host's `node-label.` annotations. Labels reach a Node once, when it joins.";
    PoolNotScaled Product Hypershift "A pool does not have as many Machines as replicas."
        "Read the NodePool's conditions, and the log of the HyperShift operator.";
    AgentNotClean Product CapiAgent "A released Agent keeps fields of its old cluster."
        "Remove them by hand, and upgrade the agent provider.";
    NotRediscovered Product Assisted "A released host was not booted into discovery again."
        "Check that its BareMetalHost has lost the detached annotation, and read the log of assisted-service.";
    ClusterOperatorUnavailable Product Hypershift "An operator of the hosted cluster is not available."
        "Read its message. Most need workers, and the console needs `*.apps` to reach the router.";
    WorkloadNotReady Product Hypershift "Pods of the hosted cluster are not scheduled, or do not start."
        "Read their conditions, and check the Nodes' taints and their way to the image.";
    NoLoadBalancerAddress Environment Metallb "The API server's Service got no address."
        "Give MetalLB a free one in `install.loadBalancerAddresses`, or set `hostedCluster.publishing: node-port`.";
    RouteNotAdmitted Product Ingress "The wildcard Route to the hosted cluster is not admitted."
        "Set `routeAdmission.wildcardPolicy: WildcardsAllowed` on the default IngressController.";
    VirtUnhealthy Product Kubevirt "HyperConverged is unhealthy, or has not passed its settings on."
        "Read its conditions, and the log of hco-operator.";
    PlacementIgnored Product Kubevirt "A pod of KubeVirt is missing, or is on a node that config does not select."
        "Compare `virtHealth` with the HyperConverged's `infra` and `workloads`.";
    DefaultStorageAmbiguous Environment Storage "There is not exactly one default StorageClass for virtualization."
        "Annotate one, and no other, with `storageclass.kubevirt.io/is-default-virt-class`.";
    ConditionNotMet Environment Configuration "An object does not meet a condition that config asks for."
        "Look at that object, or correct `virtHealth.conditions`.";
    UpgradeStalled Product Olm "An upgrade did not reach its next version."
        "Read the Subscription's conditions, the InstallPlan and the new CSV.";
    UpgradeDisrupted Product Varies "A Node stopped being Ready during an upgrade."
        "Check whether its VMI was replaced, and the HyperConverged's `workloadUpdateStrategy`.";
    MachineHookStuck Product CapiAgent "A Machine waits for ever on its pre-terminate hook."
        "Read the log of `capi-provider`. Removing the annotation by hand lets the Machine go.";
    FinalizerStuck Product Varies "A finalizer keeps an object from going."
        "Read the log of its owner. Remove it by hand only if that owner is gone.";
    LeakedVolume Product Storage "A volume outlived what it was made for."
        "Check the reclaim policy and the provisioner's log, and then delete it by hand.";
    ObjectLeft Product Varies "An object of the run outlived its removal."
        "Find who made it from its owner references and labels, and delete it by hand.";
    OverBudget Product Varies "The step came right, after its budget had run out."
        "Compare with an earlier run. If the cluster is just slow, raise that budget or `budgetScale`.";
    Unexplained Product Unknown "No rule fits."
        "Start from the last hand-off that worked, in the evidence folder and in `report.html`.";
    BmcForceOffGraceful Product Kubevirtbmc "A ForceOff pressed the power button, which a hung host would ignore."
        "Upgrade KubeVirtBMC beyond 0.7, and check that it asks KubeVirt for a grace period of 0.";
    RestartNotRequested Product Kubevirt "An edit that needs a new VMI did not set the VM's `RestartRequired`."
        "Compare the VM's template with its VMI, and read the log of virt-controller.";
    ImportNotReconciled Product Cdi "CDI did not make a DataVolume's claim, or did not report what its importer did."
        "Read the DataVolume's Events, and the log of `cdi-deployment`.";
    HostNotProvisioned Product Varies "The BareMetalHost has no error, and its provisioning never began."
        "assisted-service must give it an image and something to deploy, and Metal3 must then act. Read that one's log.";
    HostNotDetached Product Varies "Metal3 still manages the power of an installed host."
        "assisted-service must set the detached annotation, and Metal3 must then obey it. Read that one's log.";
    CsrNotApproved Product Assisted "The installed host's kubelet asked for a certificate, and nothing approved it."
        "Read the log of assisted-service, which must reach the hosted API server, or approve the CSR by hand.";
    ControlPlaneUnavailable Product Hypershift "HyperShift has refused a HostedCluster, or has not brought it up."
        "Correct what the condition names, or read the logs of the HyperShift and control-plane operators.";
    SelectorLost Product Hypershift "An AgentMachine does not have the selector of its NodePool."
        "Compare the pool with its AgentMachineTemplate, and read the log of the HyperShift operator.";
    PoolNotReady Product Hypershift "A pool's hosts have joined, and the pool does not count them as ready."
        "Compare the pool with its MachineSet, and read the logs of `cluster-api` and of the HyperShift operator.";
    MediaOutOfReach Environment Storage "The inserted image is in a volume that the VM's node cannot reach."
        "Set `vmNodeSelector` to one node, with the admission plugin PodNodeSelector on, or use shared storage.";
    FieldTypeChanged Environment Bootproof "An object has a field whose type bootproof does not expect, so it cannot be judged."
        "Use a bootproof release that knows this operator's API. If the API's version is unchanged, report the change to the operator.";
    ComponentReportsError Product Varies "Something that the step waited on says that it is unwell, for a reason with no name here."
        "Correct what its words name, or read the log of the component that owns it.";
    EnvironmentReportsError Environment Varies "The storage, the scheduler, the network or a node reports an error about something that the step waited on."
        "Correct what its words name. `kubectl describe` on that object shows the same.";
    ImageNotPulled Environment Varies "The image of a pod that the step waited on cannot be pulled."
        "Check the image's name, the pull secret and the mirrors.";
    ExternalBmcFailed Environment ExternalBmc "The BMC of an external host did not answer, refused a call, or did not do what it accepted."
        "Check its address and account, its licence for virtual media, and that it reaches the ISO's URL. For a slow one, raise the budget `power`.";
    RouterUnreachable Environment Network "The hosted cluster's console is unavailable, so its first rollout never completes."
        "Make `*.apps` lead to `hostedCluster.ingressAddress`, which must be a host's address or a load balancer in front of the hosts.";
    ReleaseRefused Environment Configuration "HyperShift refuses to upgrade the hosted cluster to that release."
        "Correct `hostedUpgrade.to`, or what the condition names. A minor upgrade needs `ClusterVersionUpgradeable`.";
    ControlPlaneNotUpgraded Product Hypershift "A HostedCluster has a new release, and its control plane's pods do not run it."
        "Compare it with the HostedControlPlane's `releaseImage`, and read the logs of the HyperShift and control-plane operators.";
    HostedUpgradeStalled Product Hypershift "The control plane runs a new release, and the hosted cluster did not complete it."
        "Read the conditions of the operator that the message names, and the log of `cluster-version-operator`.";
    NodeNotUpgraded Product Hypershift "A Node did not come back with its pool's new release, on the same Machine."
        "Read the log of its `machine-config-daemon` pod in the hosted namespace `<pool>-upgrade`, and look for a drain that is held up.";
    NodesDownTogether Product Hypershift "An upgrade in place took more than one Node down at once."
        "Check the pool's `management.inPlace.maxUnavailable`, and read the log of `hosted-cluster-config-operator`.";
    MachineNotRepaired Product Hypershift "Auto-repair has no health check, or did not delete the Machine of a dead Node."
        "Read the MachineHealthCheck's `RemediationAllowed`, and the logs of `cluster-api` and of the HyperShift operator.";
    MachineRepairedEarly Product Hypershift "Auto-repair deleted a Machine before its Node's time was up."
        "Compare the MachineHealthCheck's timeouts with the pool's annotations, and read the log of `cluster-api`.";
}
