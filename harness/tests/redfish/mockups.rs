//! DMTF's mockups, from the folder in `BOOTPROOF_TEST_MOCKUPS`. The documents are DMTF's, and our mock handles writes.

use std::path::{Path, PathBuf};

use bootproof_harness::redfish::Error;
use serde_json::Value;

use crate::mock::*;

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

fn load(folder: &Path, path: &str, bmc: &mut Bmc) {
    if let Ok(text) = std::fs::read(folder.join("index.json")) {
        bmc.documents.insert(path.to_owned(), serde_json::from_slice(&text).unwrap());
    }
    for inner in folders_in(folder) {
        load(&inner, &format!("{path}/{}", inner.file_name().unwrap().display()), bmc);
    }
}

fn paths(links: &Value) -> impl Iterator<Item = &str> {
    links.as_array().into_iter().flatten().filter_map(|link| link["@odata.id"].as_str())
}

/// What the documents say that a system can do. Trays are found by their paths here, and by links in the client.
fn abilities(bmc: &Bmc, path: &str) -> (bool, bool) {
    let system = &bmc.documents[path];
    let reset = &system["Actions"]["#ComputerSystem.Reset"];
    let lacks = |list: &Value, value: &str| list.as_array().is_some_and(|list| !list.contains(&value.into()));
    let switches = reset["target"].is_string() && !lacks(&reset["ResetType@Redfish.AllowableValues"], "ForceOff");
    let has_tray = paths(&system["Links"]["ManagedBy"]).chain([path]).any(|owner| {
        let mut trays = bmc.documents.iter().filter(|(path, _)| path.starts_with(&format!("{owner}/VirtualMedia/")));
        trays.any(|(_, tray)| tray["MediaTypes"][0] == "CD")
    });
    (
        switches,
        switches && has_tray && !lacks(&system["Boot"]["BootSourceOverrideTarget@Redfish.AllowableValues"], "Cd"),
    )
}

#[tokio::test]
#[ignore = "needs DMTF's mockups in BOOTPROOF_TEST_MOCKUPS"]
async fn each_system_of_dmtfs_mockups_boots_or_is_told_what_it_lacks() {
    let folder = std::env::var_os("BOOTPROOF_TEST_MOCKUPS").expect("this test needs BOOTPROOF_TEST_MOCKUPS");
    let (mut services, mut systems, mut switched, mut booted) = (0, 0, 0, 0);
    for folder in folders_in(Path::new(&folder)).iter().filter(|folder| folder.join("Systems/index.json").exists()) {
        let mut mockup = Bmc::default();
        load(folder, ROOT, &mut mockup);
        if !mockup.documents.get(ROOT).is_some_and(|root| root["Systems"].is_object()) {
            continue;
        }
        services += 1;
        for (index, path) in paths(&mockup.documents[SYSTEMS]["Members"]).enumerate() {
            let served = Bmc { documents: mockup.documents.clone(), ..Bmc::default() }.serve().await;
            let client = served.client_as("right", if index == 0 { "" } else { path }).tolerant();
            let (name, (switches, boots)) = (format!("{} {path}", folder.display()), abilities(&mockup, path));
            assert_eq!(client.system().await.expect(&name).path, path);
            let result = boot(&client).await;
            client.log_out().await.unwrap();
            let bmc = served.bmc();
            match result {
                Ok(()) => assert!(boots && bmc.booted.as_deref() == Some(ISO), "{name}"),
                Err(error) => assert!(!boots && matches!(error, Error::Missing { .. }), "{name}: {error}"),
            }
            assert!(!switches || boots || bmc.documents[path]["PowerState"] == "Off", "{name}");
            assert_eq!(bmc.sessions.len(), 0, "{name}");
            systems += 1;
            switched += u32::from(switches);
            booted += u32::from(boots);
        }
    }
    assert!(booted > 0, "no mockup in that folder has a system with a CD tray");
    println!("{services} services, {systems} systems read, {switched} switched off, {booted} booted");
}
