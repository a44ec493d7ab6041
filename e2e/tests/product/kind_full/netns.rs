//! Network namespaces with no way out, inside one user namespace.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Background, Ended};

/// Where Debian's package has the CNI plugins.
const PLUGINS: &str = "/usr/lib/cni";

/// A network and a mount namespace, which last as long as the process that holds them.
pub struct Netns(Background);

/// Starts a program, and returns once it has printed a line with `words`.
pub fn start_until(command: &mut Command, words: &str) -> Background {
    let mut process = Background::start(command.stdout(Stdio::piped()));
    let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    assert!(
        lines.any(|line| line.contains(words)),
        "{command:?} ended early: ci/install-network installs what it needs"
    );
    std::thread::spawn(|| lines.count());
    process
}

impl Netns {
    /// The first namespace, which also makes the user namespace.
    pub fn new() -> Self {
        Self::hold(Command::new("unshare").args(["--user", "--map-root-user"]))
    }

    /// Another namespace of the same user.
    pub fn sibling(&self) -> Self {
        Self::hold(&mut self.command("unshare"))
    }

    fn hold(unshare: &mut Command) -> Self {
        // iptables keeps its lock in /run, which belongs to the real root.
        let script = "mount -t tmpfs none /run && ip link set lo up && echo held && exec sleep 600";
        Self(start_until(unshare.args(["--net", "--mount", "sh", "-c", script]), "held"))
    }

    pub fn pid(&self) -> u32 {
        self.0.0.id()
    }

    /// The command that runs a program in this namespace.
    pub fn entry(&self) -> String {
        format!("nsenter --target {} --user --net --mount --preserve-credentials", self.pid())
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(self.entry().split(' ').skip(1)).arg(program);
        command
    }

    /// Runs shell lines, each of which must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) {
        Ended::from(self.command("sh").args(["-ec", script]).output().unwrap()).exits(0);
    }

    /// Has the CNI plugin that `config` names give `pod` an `eth0`, and returns the plugin's result.
    #[track_caller]
    pub fn attach(&self, pod: &Self, config: &Value) -> Value {
        let mut plugin = self.command(&format!("{PLUGINS}/{}", config["type"].as_str().unwrap()));
        plugin.envs([("CNI_COMMAND", "ADD"), ("CNI_IFNAME", "eth0"), ("CNI_PATH", PLUGINS)]);
        plugin.env("CNI_CONTAINERID", pod.pid().to_string()).env("CNI_NETNS", format!("/proc/{}/ns/net", pod.pid()));
        let mut plugin = plugin.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        plugin.stdin.take().unwrap().write_all(config.to_string().as_bytes()).unwrap();
        serde_json::from_str(&Ended::from(plugin.wait_with_output().unwrap()).exits(0).stdout).unwrap()
    }

    /// Makes `server` the DNS resolver of this namespace.
    pub fn use_resolver(&self, server: &str) {
        // Where /etc/resolv.conf is a link into /run, its target has to be made anew.
        self.run(&format!(
            r#"echo 'nameserver {server}' >/run/resolver
            target=$(readlink -m /etc/resolv.conf)
            test -e "$target" || install -D /dev/null "$target"
            mount --bind /run/resolver "$target""#
        ));
    }

    /// Serves `NAME saw ADDRESS` over HTTP.
    pub fn serve(&self, name: &str, port: u16) -> Background {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/answer_with_peer.py");
        start_until(self.command("python3").args([script, name, &port.to_string()]), "listening")
    }

    /// What a server answers over plain HTTP, or else curl's error.
    pub fn fetch(&self, host: &str, port: u16) -> String {
        let mut curl = self.command("curl");
        curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--max-time", "30"]);
        let ended = Ended::from(curl.arg(format!("http://{host}:{port}/")).output().unwrap());
        ended.stdout + &ended.stderr
    }
}
