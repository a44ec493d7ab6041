//! A real registry on loopback, images that umoci builds and skopeo pushes, and relays in front of the registry.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Background, Ended, Sandbox, wait_until};

pub const LOGIN: &str = "tester:correct-horse";
/// [`LOGIN`] as the registry stores it, hashed with bcrypt at its lowest cost.
const HTPASSWD: &str = "tester:$2b$04$YjRIQtvhOKqwnlp6OYGR5.UOO4UIJ6191ZnP.tdFx2NfK2FuyjUzK";
/// A name in the registry's certificate, which only a [`Relay::proxy`] can reach.
pub const PUBLIC_NAME: &str = "registry.example.test";

/// Runs a tool with `arguments` split at spaces, and returns what it printed.
#[track_caller]
pub fn tool(folder: &Path, name: &str, arguments: &str) -> String {
    let output = Command::new(name).args(arguments.split_whitespace()).current_dir(folder).output();
    Ended::from(output.unwrap_or_else(|error| panic!("{name}: {error}; run the tests with ci/test"))).exits(0).stdout
}

#[derive(PartialEq)]
pub enum Access {
    /// Plain HTTP, with no login.
    Open,
    /// TLS with a certificate of its own, and [`LOGIN`].
    Private,
}

pub struct Registry {
    pub address: String,
    _process: Background,
    files: Sandbox,
}

impl Registry {
    pub fn start(access: Access) -> Self {
        let files = Sandbox::new();
        let storage = json!({"filesystem": {"rootdirectory": files.path("storage")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}});
        if access == Access::Private {
            let identity = rcgen::generate_simple_self_signed([PUBLIC_NAME, "127.0.0.1"].map(String::from)).unwrap();
            files.write("tls.crt", &identity.cert.pem());
            files.write("tls.key", &identity.signing_key.serialize_pem());
            files.write("htpasswd", HTPASSWD);
            config["http"]["tls"] = json!({"certificate": files.path("tls.crt"), "key": files.path("tls.key")});
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": files.path("htpasswd")}});
        }
        files.write("config.json", &config.to_string());
        let log = std::fs::File::create(files.path("log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(files.path("config.json")).stdout(log.try_clone().unwrap()).stderr(log);
        let process = Background(command.spawn().expect("docker-registry is missing; run the tests with ci/test"));
        let address = || Some(files.read("log").split_once("listening on ")?.1.split_once([',', '"'])?.0.to_owned());
        wait_until("the registry listens", || address().is_some());
        Self { address: address().unwrap(), _process: process, files }
    }

    pub fn certificate(&self) -> PathBuf {
        self.files.path("tls.crt")
    }

    /// Pushes an image as `name`, with further `options` for skopeo, and returns its digest.
    pub fn push(&self, image: &Image, name: &str, options: &str) -> String {
        let options = format!("--dest-tls-verify=false --dest-creds {LOGIN} --digestfile digest {options}");
        let arguments = format!("--insecure-policy copy {options} oci:layout:image docker://{}/{name}", self.address);
        tool(&image.0.path(""), "skopeo", &arguments);
        image.0.read("digest")
    }

    /// The file in which the registry keeps a manifest, a config or a layer.
    pub fn blob(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.files.path(&format!("storage/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    pub fn manifest(&self, digest: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.blob(digest)).unwrap()).unwrap()
    }
}

/// An image that is being built, in an OCI layout.
pub struct Image(Sandbox);

impl Image {
    /// Starts an image with no layers. `options` go to `umoci config`.
    pub fn new(options: &str) -> Self {
        let image = Self(Sandbox::new());
        image.umoci("init --layout layout");
        image.umoci("new --image layout:image");
        image.umoci(&format!("config --image layout:image {options}"));
        image
    }

    /// Adds a layer of executable files, each given by its path and content.
    pub fn with_layer(self, files: &[(String, Vec<u8>)]) -> Self {
        use std::os::unix::fs::PermissionsExt;

        let layer = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = layer.path().join(path.trim_start_matches('/'));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, content).unwrap();
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        self.umoci(&format!("insert --rootless --image layout:image {} /", layer.path().display()));
        self
    }

    /// Adds a layer that deletes a file.
    pub fn without(self, path: &str) -> Self {
        self.umoci(&format!("insert --rootless --image layout:image --whiteout {path}"));
        self
    }

    fn umoci(&self, arguments: &str) {
        tool(&self.0.path(""), "umoci", arguments);
    }
}

/// Carries every connection to one registry.
pub struct Relay {
    pub address: String,
    /// The first line of each request to a proxy.
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// An HTTP proxy that answers each CONNECT with a tunnel to the registry.
    pub fn proxy(registry: &Registry) -> Self {
        Self::start(registry, true, u64::MAX)
    }

    /// A relay to the registry that closes each connection after the given number of bytes of the answer.
    pub fn cutting(registry: &Registry, bytes: u64) -> Self {
        Self::start(registry, false, bytes)
    }

    fn start(registry: &Registry, is_proxy: bool, limit: u64) -> Self {
        let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").unwrap(), registry.address.clone());
        let relay = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = relay.requests.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                if is_proxy {
                    let lines = BufReader::new(&client).lines().map_while(Result::ok);
                    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                    requests.lock().unwrap().extend(head.into_iter().next());
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                }
                let server = TcpStream::connect(&upstream).unwrap();
                copy(client.try_clone().unwrap(), server.try_clone().unwrap(), u64::MAX);
                copy(server, client, limit);
            }
        });
        relay
    }
}

fn copy(from: TcpStream, mut to: TcpStream, limit: u64) {
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from.take(limit), &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
