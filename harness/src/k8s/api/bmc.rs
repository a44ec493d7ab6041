//! KubeVirtBMC.

use std::collections::BTreeMap;

use super::{Conditions, Named};

/// On a BMC's Pod and Service: the name of its VirtualMachineBMC.
pub const NAME_LABEL: &str = "kubevirt.io/virtualmachinebmc-name";
/// The name of the Redfish port, which is not always the first.
pub const REDFISH_PORT: &str = "redfish";

/// The name of a BMC's Service, which follows the VM and not the VirtualMachineBMC.
pub fn service_name(vm: &str) -> String {
    format!("{vm}-virtbmc")
}

kinds! {
    VirtualMachineBmc(BmcSpec, BmcStatus) = "bmc.kubevirt.io"/"v1beta1"
        "VirtualMachineBMC" "virtualmachinebmcs" Namespaced Subresource ["vmbmc", "vmbmcs"];
}

fields! {
    BmcSpec { virtual_machine_ref: Named, auth_secret_ref: Named }
    BmcStatus {
        #[serde(rename = "clusterIP")] cluster_ip: String,
        conditions: Conditions,
        boot_override: Option<BootOverride>,
    }
    BootOverride { mode: String, #[serde(rename = "vmiUID")] vmi_uid: String, boot_orders: BTreeMap<String, u32> }
}
