//! KubeVirt and the HyperConverged operator.

use super::quantity::Quantity;
use super::{Conditions, Labels, Nothing};

/// On a launcher pod: the UID of its VMI.
pub const CREATED_BY_LABEL: &str = "kubevirt.io/created-by";
/// On a launcher pod: the name of its VMI.
pub const DOMAIN_ANNOTATION: &str = "kubevirt.io/domain";
/// The launcher's container whose log is the serial console.
pub const CONSOLE_CONTAINER: &str = "guest-console-log";
/// The aggregated API that starts and stops VMs.
pub const SUBRESOURCES: &str = "/apis/subresources.kubevirt.io/v1";

kinds! {
    VirtualMachine(VmSpec, VmStatus) = "kubevirt.io"/"v1"
        "VirtualMachine" "virtualmachines" Namespaced Subresource ["vm", "vms"];
    VirtualMachineInstance(VmiSpec, VmiStatus) = "kubevirt.io"/"v1"
        "VirtualMachineInstance" "virtualmachineinstances" Namespaced Inline ["vmi", "vmis"];
    KubeVirt(KubeVirtSpec, KubeVirtStatus) = "kubevirt.io"/"v1" "KubeVirt" "kubevirts" Namespaced Subresource ["kv"];
    HyperConverged(HyperConvergedSpec, HyperConvergedStatus) = "hco.kubevirt.io"/"v1beta1"
        "HyperConverged" "hyperconvergeds" Namespaced Subresource ["hco"];
}

fields! {
    VmSpec { running: Option<bool>, run_strategy: String, template: Template }
    Template { metadata: TemplateMeta, spec: VmiSpec }
    TemplateMeta { labels: Labels }
    VmStatus {
        ready: bool,
        printable_status: String,
        run_strategy: String,
        conditions: Conditions,
        state_change_requests: Vec<StateChangeRequest>,
    }
    StateChangeRequest { action: String, uid: String }

    VmiSpec {
        domain: Domain,
        volumes: Vec<Volume>,
        networks: Vec<Network>,
        termination_grace_period_seconds: Option<u64>,
    }
    Domain {
        cpu: Cpu,
        memory: Memory,
        resources: Resources,
        devices: Devices,
        firmware: Firmware,
        features: Features,
        reboot_policy: String,
    }
    Cpu { cores: u32, sockets: u32, threads: u32 }
    Memory { guest: Quantity }
    Resources { requests: std::collections::BTreeMap<String, Quantity> }
    Devices { disks: Vec<Disk>, interfaces: Vec<Interface>, log_serial_console: Option<bool> }
    Disk { name: String, boot_order: Option<u32>, cdrom: Option<Bus>, disk: Option<Bus> }
    Bus { bus: String }
    Interface { name: String, boot_order: Option<u32>, mac_address: String, masquerade: Option<Nothing> }
    Network { name: String, multus: Option<Nothing> }
    Firmware { uuid: String, bootloader: Bootloader }
    Bootloader { bios: Option<Nothing>, efi: Option<Efi> }
    Efi { secure_boot: Option<bool> }
    Features { smm: Option<Nothing> }
    Volume { name: String, data_volume: Option<DataVolumeSource>, persistent_volume_claim: Option<ClaimSource> }
    DataVolumeSource { name: String, hotpluggable: bool }
    ClaimSource { claim_name: String, hotpluggable: bool }
    VmiStatus { phase: String, conditions: Conditions }

    KubeVirtSpec { configuration: Configuration }
    Configuration { developer_configuration: DeveloperConfiguration }
    DeveloperConfiguration { feature_gates: Vec<String>, disabled_feature_gates: Vec<String> }
    KubeVirtStatus { phase: String, observed_kube_virt_version: String, conditions: Conditions }

    HyperConvergedSpec { feature_gates: HyperConvergedGates, resource_requirements: OperandResources }
    OperandResources { storage_workloads: super::cdi::Limits }
    HyperConvergedGates { declarative_hotplug_volumes: Option<bool> }
    HyperConvergedStatus {
        conditions: Conditions,
        system_health_status: String,
        versions: Vec<super::platform::OperandVersion>,
    }
}

/// Whether KubeVirt is told to emulate, so that no guest gets KVM.
pub fn uses_emulation(kubevirt: &KubeVirt) -> bool {
    kubevirt.json["spec"]["configuration"]["developerConfiguration"]["useEmulation"] == true
}

impl VmSpec {
    /// The run strategy, also when it is given through the deprecated `running`.
    pub fn strategy(&self) -> &str {
        match self.running {
            Some(true) => "Always",
            Some(false) => "Halted",
            None => &self.run_strategy,
        }
    }
}

impl VmiSpec {
    /// The names of the disks that have a `bootOrder`, in that order.
    pub fn boot_disks(&self) -> Vec<&str> {
        let mut disks: Vec<_> = self.domain.devices.disks.iter().filter(|disk| disk.boot_order.is_some()).collect();
        disks.sort_by_key(|disk| disk.boot_order);
        disks.iter().map(|disk| disk.name.as_str()).collect()
    }

    pub fn is_uefi(&self) -> bool {
        self.domain.firmware.bootloader.efi.is_some()
    }

    /// The first CD-ROM drive.
    pub fn cdrom(&self) -> Option<&Disk> {
        self.domain.devices.disks.iter().find(|disk| disk.cdrom.is_some())
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.volumes.iter().find(|volume| volume.name == name)
    }

    /// The names of the DataVolumes behind the disks.
    pub fn data_volumes(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().filter_map(|volume| Some(volume.data_volume.as_ref()?.name.as_str()))
    }
}

impl Volume {
    /// The PersistentVolumeClaim behind the volume. A DataVolume's claim has the same name as the DataVolume.
    pub fn claim(&self) -> Option<&str> {
        let direct = self.persistent_volume_claim.as_ref().map(|source| source.claim_name.as_str());
        self.data_volume.as_ref().map(|source| source.name.as_str()).or(direct)
    }

    pub fn is_hotpluggable(&self) -> bool {
        self.data_volume.as_ref().is_some_and(|source| source.hotpluggable)
            || self.persistent_volume_claim.as_ref().is_some_and(|source| source.hotpluggable)
    }
}

impl VmiStatus {
    pub fn has_ended(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }
}

/// The values of `printableStatus` that mean an error. KubeVirt recomputes the field, so each can clear.
pub(crate) const VM_ERRORS: &[&str] = &[
    "ErrorPvcNotFound",
    "DataVolumeError",
    "ErrorUnschedulable",
    "ErrImagePull",
    "ImagePullBackOff",
    "CrashLoopBackOff",
];
