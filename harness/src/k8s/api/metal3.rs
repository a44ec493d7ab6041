//! Metal3: the baremetal-operator and OpenShift's Provisioning.

use super::{Conditions, Kind, Nothing, Object, ObjectMeta, Resource, Scope, Status, StatusWrite};

/// While present, Metal3 leaves the host's power alone.
pub const DETACHED_ANNOTATION: &str = "baremetalhost.metal3.io/detached";

/// Asks for one reboot of a provisioned host.
pub const REBOOT_ANNOTATION: &str = "reboot.metal3.io";

kinds! {
    BareMetalHost(HostSpec, HostStatus) = "metal3.io"/"v1alpha1"
        "BareMetalHost" "baremetalhosts" Namespaced Subresource ["bmh"];
    PreprovisioningImage(Nothing, ImageStatus) = "metal3.io"/"v1alpha1"
        "PreprovisioningImage" "preprovisioningimages" Namespaced Subresource ["ppimg"];
    Provisioning(ProvisioningSpec, Status) = "metal3.io"/"v1alpha1"
        "Provisioning" "provisionings" Cluster Subresource [];
}

fields! {
    HostSpec {
        online: bool,
        bmc: Bmc,
        #[serde(rename = "bootMACAddress")] boot_mac_address: String,
        boot_mode: String,
        automated_cleaning_mode: String,
        image: Option<Image>,
        custom_deploy: Option<CustomDeploy>,
    }
    Bmc { address: String, credentials_name: String }
    Image { url: String, format: String }
    CustomDeploy { method: String }
    HostStatus {
        provisioning: HostProvisioning,
        operational_status: String,
        error_type: String,
        error_message: String,
        error_count: u32,
        powered_on: bool,
    }
    HostProvisioning { state: String, boot_mode: String, image: Image, custom_deploy: Option<CustomDeploy> }
    IronicSpec { tls: IronicTls }
    IronicTls {
        #[serde(rename = "trustedCA")] trusted_ca: KeyReference,
        #[serde(rename = "trustedCAName")] trusted_ca_name: String,
    }
    KeyReference { kind: String, name: String, key: String }
    ImageStatus { image_url: String, conditions: Conditions }
    ProvisioningSpec {
        watch_all_namespaces: bool,
        #[serde(rename = "disableVirtualMediaTLS")] disable_virtual_media_tls: bool,
    }
}

/// The resource from which ironic-standalone-operator deploys Ironic. OpenShift has no such kind, so it is not among
/// the definitions.
pub type Ironic = Object<IronicSpec, Status>;

impl Kind for Ironic {
    const RESOURCE: &'static Resource = &Resource {
        group: "ironic.metal3.io",
        version: "v1alpha1",
        kind: "Ironic",
        plural: "ironics",
        scope: Scope::Namespaced,
        status: StatusWrite::Subresource,
    };

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn from_json(json: &std::sync::Arc<serde_json::Value>) -> serde_json::Result<Self> {
        Self::read(json)
    }
}
