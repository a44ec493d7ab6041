//! A BareMetalHost's BMC address.

use anyhow::{Result, bail};

pub(super) struct Address {
    pub(super) driver: String,
    pub(super) url: String,
}

/// HTTPS is the default, and only `+http` selects plain HTTP.
pub(super) fn parse(address: &str) -> Result<Address> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("ipmi", address));
    let (driver, transport) = scheme.split_once('+').unwrap_or((scheme, "https"));
    if !matches!(driver, "redfish" | "redfish-virtualmedia" | "ipmi") || !matches!(transport, "http" | "https") {
        bail!("Unknown BMC type '{scheme}' for address {address}");
    }
    Ok(Address { driver: driver.to_owned(), url: format!("{transport}://{rest}") })
}
