//! Two machines outside the cluster, behind one small Redfish server. They are x86-64 guests that are reported as
//! ppc64le.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use bootproof_harness::config::{Architecture, ExternalHosts};
use bootproof_harness::redfish::{Auth, Client, Credentials, Reset};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::Fault;
use crate::infra::network::{Trust, http_client};
use crate::infra::qemu::{Drive, Machine, Qemu};
use crate::runtime::Lab;
use crate::runtime::serve::Server;

pub(crate) const OPERATE_ARGUMENT: &str = "--operate-bootproof-rack";
const PASSWORD_VARIABLE: &str = "RACK_PASSWORD";
const MACHINES: usize = 2;

struct Rack {
    lab: Arc<Lab>,
    password: String,
    slots: [Mutex<Slot>; MACHINES],
}

#[derive(Default)]
struct Slot {
    image: Option<String>,
    guest: Option<AbortOnDropHandle<()>>,
}

type Answer<T> = Result<T, (StatusCode, String)>;

fn mac(index: usize) -> String {
    format!("52:54:00:ee:66:{index:02x}")
}

/// Serves the rack for as long as the lab runs, and returns the settings with which a run reaches it.
pub(crate) async fn start(lab: &Arc<Lab>) -> Result<ExternalHosts> {
    let rack = Arc::new(Rack {
        lab: lab.clone(),
        password: uuid::Uuid::new_v4().simple().to_string(),
        slots: Default::default(),
    });
    let routes = Router::new()
        .route("/redfish/v1", get(Json(json!({"Name": "bootproof's model of a rack"}))))
        .route("/redfish/v1/Systems/{index}", get(read).patch(|| async { StatusCode::NO_CONTENT }))
        .route("/redfish/v1/Systems/{index}/Media", get(read))
        .route("/redfish/v1/Systems/{index}/Media/Cd", get(read))
        .route("/redfish/v1/Systems/{index}/Act", post(act));
    let server = Server::http(lab, routes.with_state(rack.clone())).await?;
    let (program, address) = (std::env::current_exe()?, |index| format!("{}/redfish/v1/Systems/{index}", server.url));
    let settings = json!({
        "architecture": "ppc64le",
        "hostedCluster": {
            "releaseImage": "quay.io/openshift-release-dev/ocp-release:4.21.0-multi",
            "publishing": "node-port",
            "apiAddress": lab.address,
        },
        "mirrors": {"registry.redhat.io": ["mirror.bootproof.invalid"]},
        "hosts": [
            {"name": "power-0", "mac": mac(0), "installDisk": "/dev/vda", "env": {PASSWORD_VARIABLE: rack.password},
             "command": [program, OPERATE_ARGUMENT, address(0)], "offCommand": [program, OPERATE_ARGUMENT, address(0)]},
            {"name": "power-1", "mac": mac(1), "installDisk": "/dev/vda",
             "bmc": {"address": address(1), "username": "admin", "password": rack.password}},
        ],
    });
    tokio::spawn(async move {
        let _server = server;
        std::future::pending::<()>().await
    });
    Ok(serde_json::from_value(settings)?)
}

impl Rack {
    fn slot(&self, headers: &HeaderMap, index: usize) -> Answer<&Mutex<Slot>> {
        let expected =
            format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("admin:{}", self.password)));
        headers
            .get("authorization")
            .filter(|given| **given == expected)
            .ok_or((StatusCode::UNAUTHORIZED, "Unauthorized".into()))?;
        self.slots.get(index).ok_or((StatusCode::NOT_FOUND, "no such system".into()))
    }
}

/// Answers a GET. One document serves as the system, its collection of media and its tray.
async fn read(State(rack): State<Arc<Rack>>, Path(index): Path<usize>, headers: HeaderMap) -> Answer<Json<Value>> {
    let (slot, system) = (rack.slot(&headers, index)?.lock(), format!("/redfish/v1/Systems/{index}"));
    let target = json!({"target": format!("{system}/Act")});
    Ok(Json(json!({
        "PowerState": if slot.guest.is_some() { "On" } else { "Off" },
        "VirtualMedia": {"@odata.id": format!("{system}/Media")},
        "Members": [{"@odata.id": format!("{system}/Media/Cd")}],
        "MediaTypes": ["CD"],
        "Inserted": slot.image.is_some(),
        "Actions": {
            "#ComputerSystem.Reset": target,
            "#VirtualMedia.InsertMedia": target,
            "#VirtualMedia.EjectMedia": target,
        },
    })))
}

async fn act(
    State(rack): State<Arc<Rack>>,
    Path(index): Path<usize>,
    headers: HeaderMap,
    Json(order): Json<Value>,
) -> Answer<StatusCode> {
    let mut slot = rack.slot(&headers, index)?.lock();
    match order["ResetType"].as_str() {
        None => slot.image = order["Image"].as_str().map(str::to_owned),
        Some("On") => {
            let (lab, image) = (
                rack.lab.clone(),
                slot.image.clone().ok_or((StatusCode::CONFLICT, "there is nothing to boot".into()))?,
            );
            let run = async move {
                run(&lab, index, &image)
                    .await
                    .unwrap_or_else(|error| eprintln!("machine {index} of the rack: {error:#}"))
            };
            slot.guest = Some(AbortOnDropHandle::new(tokio::spawn(run)));
        }
        Some(_) => slot.guest = None,
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Runs one machine. Each start is on a blank disk, so the machine boots the ISO once and then what was installed.
async fn run(lab: &Lab, index: usize, image: &str) -> Result<()> {
    let (url, folder) = (lab.reachable(image).await?, tempfile::tempdir_in(&lab.options.data)?);
    let iso = http_client(&url, Trust::Anything)?.get(url).send().await?.error_for_status()?.bytes().await?;
    std::fs::write(folder.path().join("cd"), iso)?;
    std::fs::File::create(folder.path().join("disk"))?.set_len(120 << 30)?;
    let drive = |(name, place): (&str, u32)| Drive {
        name: name.into(),
        is_cdrom: name == "cd",
        is_read_only: name == "cd",
        image: Some(folder.path().join(name)),
        boot_index: Some(place),
    };
    let machine = Machine {
        cpus: 2,
        memory_mib: 8192,
        uuid: uuid::Uuid::new_v4().to_string(),
        drives: [("disk", 1), ("cd", 2)].map(drive).into(),
        cards: vec![(mac(index), None)],
        exits_on_reboot: false,
        ovmf: None,
    };
    lab.guest_network.declare_architecture(
        &mac(index),
        if lab.has(Fault::WrongArchitecture) { Architecture::X86_64 } else { Architecture::Ppc64le },
    );
    let Qemu { process: _process, mut console, link, monitor: _monitor } = machine.start(&lab.options).await?;
    let (never_reset, mut nowhere) = (tokio::sync::Notify::new(), tokio::io::sink());
    Ok(tokio::join!(
        crate::infra::link::connect(&lab.guest_network, link, &never_reset),
        tokio::io::copy(&mut console, &mut nowhere)
    )
    .1
    .map(drop)?)
}

/// The stand-in for a user's boot command: boots the machine at `address` from the ISO, or switches it off if no ISO is
/// given.
pub(crate) fn operate(address: &str) -> Result<ExitCode> {
    let variable = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let (iso, account) = (
        variable("BOOTPROOF_ISO_URL")?,
        Credentials { username: "admin".into(), password: variable(PASSWORD_VARIABLE)? },
    );
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::new(&address.parse()?, account, Auth::Basic)?;
        let system = client.system().await?;
        if !iso.is_empty() {
            client.insert(&client.tray(&system).await?, &iso).await?;
        }
        client.reset(&system, if iso.is_empty() { Reset::ForceOff } else { Reset::On }).await?;
        Ok(ExitCode::SUCCESS)
    })
}
