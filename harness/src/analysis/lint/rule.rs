//! The rules. `docs/lint.md` is generated from this table.

use super::Finding;

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Severity {
    /// The manifest cannot work.
    Error,
    /// The manifest works only on some clusters, or does not do what it seems to.
    Warning,
}

macro_rules! rules {
    ($($name:ident $severity:ident $mistake:literal $fix:literal;)*) => {
        /// A kind of mistake. Its id is its name in kebab case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Rule { $(#[doc = $mistake] $name),* }

        impl Rule {
            /// The rule's severity, the mistake, and the fix.
            pub const fn describe(self) -> (Severity, &'static str, &'static str) {
                match self { $(Self::$name => (Severity::$severity, $mistake, $fix)),* }
            }
        }
    };
}

impl Rule {
    /// The rule's stable name.
    pub fn id(self) -> &'static str {
        self.into()
    }

    pub(super) fn at(self, file: &str, line: u64, reason: String) -> Finding {
        let (severity, _, fix) = self.describe();
        Finding { file: file.to_owned(), line, severity, rule: self.id(), reason, fix }
    }
}

rules! {
    MalformedYaml Error "The file is not YAML." "Correct the syntax. Quote a value that has `: ` or `#` in it.";
    NoSuchApi Error "An API that does not exist, or no longer does."
        "Use `bmc.kubevirt.io/v1beta1`, `hypershift.openshift.io/v1beta1` or `agent-install.openshift.io/v1beta1`.";
    NoSuchField Error "A field that the API refuses or drops without a word." "Use the field that the reason names.";
    IsoBeforeDisk Error "A discovery ISO boots before the disk that will be installed."
        "Give the disk `bootOrder: 1` and the CD-ROM 2. The firmware skips a blank disk.";
    BadDevice Error "A device that KubeVirt's webhook refuses."
        "Number devices from 1, each once, and put a CD-ROM on `sata` or `scsi`.";
    SecureBootWithoutSmm Error "`efi: {}` turns Secure Boot on, which needs SMM."
        "Set `secureBoot: false`, or enable `features.smm`.";
    TrayOccupied Error "A host under Metal3 has a volume in its CD-ROM, or no CD-ROM."
        "Declare the `cdrom` disk with no volume, or drop the BareMetalHost and use Redfish for power only.";
    CloudInitIgnored Error "A discovery host is configured through cloud-init, which its ISO does not run."
        "Use an NMStateConfig for the address, and the InfraEnv's `sshAuthorizedKey`.";
    PodNetworkAddress Warning "A discovery host is bridged to the pod network, so it cannot have an address of \
        its choice."
        "Attach it to a Multus network.";
    DeprecatedRunning Warning "`spec.running` is deprecated."
        "Use `runStrategy`, unless the VM's BMC is KubeVirtBMC 0.7 or older.";
    HostTooSmall Warning "A discovery host has less than 2 cores, 8 GiB or a disk of 100 GB."
        "Raise it, or lower the service's `HW_VALIDATOR_REQUIREMENTS`.";
    VolumeNamedAsVm Error "A DataVolume has the name that KubeVirtBMC gives to inserted media."
        "Name it otherwise than its VM.";
    ReadOnlyImport Error "An import goes to a `ReadOnlyMany` volume, and has to write."
        "Use `ReadWriteOnce`, with one volume for each VM.";
    SharedVolume Warning "Several VMs use one volume that is not `ReadWriteMany`." "Give each VM its own.";
    UntrustedImport Warning "A discovery ISO is imported with no CA." "Name the ingress CA in `certConfigMap`.";
    BmcScheme Error "The BMC's address cannot attach an ISO, or does not reach KubeVirtBMC. For a physical host, \
        which may boot by PXE, it is a warning unless a Provisioning disables that."
        "Use `redfish-virtualmedia+http://<vm>-virtbmc.<namespace>.svc.cluster.local:80/redfish/v1/Systems/1` \
         for a VM, and a `virtualmedia` scheme for a physical host.";
    BootModeMismatch Error "A BareMetalHost's boot mode is not its VM's firmware."
        "Set `bootMode: legacy` for a BIOS VM. Unset means UEFI.";
    MacMismatch Error "A BareMetalHost's MAC is not its VM's, or is another host's too."
        "Give the VM's interface a `macAddress` of its own, and repeat it in `bootMACAddress`.";
    SharedBmcSecret Warning "Metal3 and KubeVirtBMC share a Secret. One writes to it, and the other then restarts."
        "Give each its own Secret.";
    NoInfraEnvLabel Warning "A BareMetalHost beside an InfraEnv does not name one, so it gets no ISO."
        "Label it `infraenvs.agent-install.openshift.io: <InfraEnv>`.";
    EmptyNmstateSelector Error "An InfraEnv's selector matches nothing, beside an NMStateConfig that nothing selects."
        "Label the NMStateConfigs, and select that label.";
    LabelsNeverReachAgents Error "A pool selects on labels of BareMetalHosts, which are not copied to Agents."
        "Annotate each host `bmac.agent-install.openshift.io.agent-label.<key>: <value>`, or use the InfraEnv's \
         `agentLabels`.";
    CatchAllPool Warning "A pool with no selector can take the Agents that another pool needs."
        "Give every pool a selector.";
    HostsInControlPlaneNamespace Warning "Hosts are in the namespace that is deleted with their cluster."
        "Keep InfraEnvs, BareMetalHosts and their Secrets in a namespace of their own.";
    BadPublishing Error "A hosted cluster's service is unknown, or its strategy contradicts itself."
        "Publish APIServer, OAuthServer, Konnectivity and Ignition. Give `nodePort` with type `NodePort`, and with no \
         other.";
    WrongName Error "A singleton has a name that its operator ignores." "Use the name that the reason gives.";
    ClusterScoped Warning "A cluster-scoped object has a namespace, which is ignored." "Remove `metadata.namespace`.";
    EngineMissing Warning "The multicluster engine is subscribed to, and there is no MultiClusterEngine."
        "Create one. It brings assisted-service, Hive and HyperShift.";
    UnpinnedCsv Warning "`startingCSV` without manual approval upgrades on to the channel's head."
        "Add `installPlanApproval: Manual`.";
    ObsoleteSetting Warning "A setting that current releases ignore." "Use the one that the reason names.";
    KcliForce Warning "kcli's `force` deletes a cluster of that name first." "Remove it.";
    RepeatedKey Warning "A mapping has a key twice. kubectl takes the last value without a word." "Keep one.";
    PastLimit Error "The file is past a limit, so the rest of it was not checked."
        "Bring it within the limit that the reason gives.";
}
