//! Redfish programs that we did not write, against the lab's BMC and against our client.

use std::process::Command;

use bootproof::harness::redfish::{Auth, BootOverride, BootTarget, Client, Credentials, Reset};
use serde_json::{Value, json};

use crate::support::{Background, Ended, Sandbox, block_on, python_tool, wait_until};

pub const PROBE_ISO: &str = "http://probe.bootproof.svc.cluster.local/probe.iso";

/// Creates a stopped VM, `host`, whose tray is empty, and its BMC.
pub fn create_host(sandbox: &Sandbox) {
    let domain =
        json!({"memory": {"guest": "128Mi"}, "devices": {"disks": [{"name": "cd", "cdrom": {"bus": "sata"}}]}});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {
            "apiVersion": "kubevirt.io/v1",
            "kind": "VirtualMachine",
            "metadata": {"name": "host"},
            "spec": {"runStrategy": "Halted", "template": {"spec": {"domain": domain}}},
        },
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "login"},
            "stringData": {"username": "admin", "password": "right"},
        },
        {
            "apiVersion": "bmc.kubevirt.io/v1beta1",
            "kind": "VirtualMachineBMC",
            "metadata": {"name": "host"},
            "spec": {"virtualMachineRef": {"name": "host"}, "authSecretRef": {"name": "login"}},
        },
    ]});
    sandbox.write("host.json", &objects.to_string());
    sandbox.kubectl(&format!("create --filename {}", sandbox.path("host.json").display()));
    wait_until("the BMC runs", || sandbox.kubectl("get pods").contains("1/1"));
}

#[track_caller]
pub fn await_boot(sandbox: &Sandbox) {
    let console = || {
        Ended::from(
            sandbox
                .kubectl_command("logs --selector kubevirt.io=virt-launcher --container guest-console-log")
                .output()
                .unwrap(),
        )
        .stdout
    };
    wait_until("the guest boots the inserted ISO", || console().contains("probe: booted source=cd"));
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn sushy_and_redfishtool_do_power_boot_override_and_virtual_media() {
    let (python, redfishtool) = (python_tool("python"), python_tool("redfishtool"));
    let sandbox = Sandbox::new();
    sandbox.run("up --state state").exits(0);
    create_host(&sandbox);
    let (_forward, port) = sandbox.port_forward("service/host-virtbmc :80");
    let stdout = |command: &mut Command| Ended::from(command.output().unwrap()).exits(0).stdout;

    let sushy = |image: &[&str]| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/drive_with_sushy.py");
        serde_json::from_str::<Value>(&stdout(
            Command::new(&python).args([script, &format!("http://127.0.0.1:{port}"), "right"]).args(image),
        ))
        .unwrap()
    };
    assert_eq!(sushy(&[PROBE_ISO]), json!({"inserted": true, "target": "Cd"}));
    await_boot(&sandbox);
    assert_eq!(sushy(&[])["inserted"], false);
    wait_until("the VMI and the medium are gone", || sandbox.kubectl("get vmi,dv,pvc --output name").is_empty());

    let dmtf = |arguments: &str| {
        let login = format!("--rhost 127.0.0.1:{port} --user admin --password right --Secure Never {arguments}");
        stdout(Command::new(&redfishtool).args(login.split(' ')))
    };
    let tray = "/redfish/v1/Managers/BMC/VirtualMedia/CD1";
    dmtf(&format!("--data {} raw POST {tray}/Actions/VirtualMedia.InsertMedia", json!({"Image": PROBE_ISO})));
    dmtf("Systems --Id 1 setBootOverride Once Cd");
    assert!(dmtf("Systems --Id 1 get").contains(r#""BootSourceOverrideEnabled": "Once""#));
    dmtf("Systems --Id 1 reset On");
    await_boot(&sandbox);
    dmtf("Systems --Id 1 reset ForceOff");
    dmtf(&format!("--data {{}} raw POST {tray}/Actions/VirtualMedia.EjectMedia"));
    wait_until("the VMI and the medium are gone", || sandbox.kubectl("get vmi,dv --output name").is_empty());
}

#[test]
#[ignore = "needs BOOTPROOF_TEST_VENV: run ci/test"]
fn our_client_drives_the_emulator_of_sushy_tools() {
    let (python, emulator) = (python_tool("python"), python_tool("sushy-emulator"));
    let sandbox = Sandbox::new();
    let free_port = || std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (bmc_port, image_port) = (free_port(), free_port());
    sandbox.write("a.iso", "an image");
    sandbox.write("emulator.conf", &format!("SUSHY_EMULATOR_STATE_DIR = '{}'", sandbox.path("emulator").display()));
    let start = |program: &std::path::Path, arguments: String| {
        Background::start(
            Command::new(program)
                .args(arguments.split(' '))
                .current_dir(sandbox.path(""))
                .env("TMPDIR", sandbox.path("tmp"))
                .stderr(std::process::Stdio::null()),
        )
    };
    let _images = start(&python, format!("-m http.server --bind 127.0.0.1 {image_port}"));
    let _emulator = start(
        &emulator,
        format!("--fake --interface 127.0.0.1 --port {bmc_port} --config {}", sandbox.path("emulator.conf").display()),
    );
    wait_until("both listen", || {
        [bmc_port, image_port].iter().all(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_ok())
    });

    let account = Credentials { username: "admin".into(), password: "any".into() };
    let client =
        || Client::new(&format!("http://127.0.0.1:{bmc_port}").parse().unwrap(), account.clone(), Auth::Auto).unwrap();
    block_on(async {
        let client = client();
        let system = client.system().await.unwrap();
        assert_eq!((system.power_state.as_str(), system.path.ends_with("/1")), ("Off", false));
        client
            .insert(&client.tray(&system).await.unwrap(), &format!("http://127.0.0.1:{image_port}/a.iso"))
            .await
            .unwrap();
        let tray = client.tray(&system).await.unwrap();
        assert!(tray.inserted);
        client.override_boot(&system, BootTarget::Cd, BootOverride::Continuous).await.unwrap();
        assert_eq!(client.system().await.unwrap().boot_target, "Cd");
        client.eject(&tray).await.unwrap();
        assert!(!client.tray(&system).await.unwrap().inserted);
        client.reset(&system, Reset::On).await.unwrap();
    });
    wait_until("the emulator reports On", || block_on(client().system()).unwrap().power_state == "On");

    // These are the calls that a run makes to an external host's BMC.
    block_on(async {
        let (client, image) = (client().tolerant(), format!("http://127.0.0.1:{image_port}/a.iso"));
        client.switch_off().await.unwrap();
        client.override_boot(&client.system().await.unwrap(), BootTarget::Hdd, BootOverride::Continuous).await.unwrap();
        client.load(&image).await.unwrap();
        client.boot_next_from_cd().await.unwrap();
        client.switch_on().await.unwrap();
        let system = client.system().await.unwrap();
        assert_eq!((system.power_state.as_str(), system.boot_target.as_str()), ("On", "Cd"));
        assert!(client.tray(&system).await.unwrap().inserted);
        client.empty_trays().await.unwrap();
        assert!(!client.tray(&system).await.unwrap().inserted);
        client.log_out().await.unwrap();
    });
}
