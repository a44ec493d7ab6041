//! The processes of one pod, with the working folder, the proxy and the placeholders that they share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use bootproof_harness::Component;
use bootproof_harness::files::{Access, write_atomically};
use tokio::process::Command;

use super::launch::Launch;
use super::placeholders::Placeholders;
use super::process::{Ended, Running};
use super::proxy;
use crate::infra::control_plane::command;
use crate::infra::sandbox::{CONTAIN_ARGUMENT, Container, Exposed, Mount, Network, OWN_PROGRAM};
use crate::models::images;
use crate::runtime::Task;
use crate::runtime::serve::Server;

/// Where Kubernetes tells a container its namespace.
const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What a program may do when it uses a service account's name.
pub(crate) enum Rights {
    Administrator,
    /// Only what RBAC grants to the account.
    OfTheAccount,
}

/// The processes of one pod. Dropping this kills them.
pub(crate) struct Processes {
    task: Task,
    component: Component,
    folder: PathBuf,
    values: Placeholders,
    mounts: Vec<Mount>,
    /// The programs' own network namespace, if they have one, with its forwarded ports.
    network: Option<(Network, [Exposed; 2])>,
    running: Vec<Running>,
    proxy: Server,
    _public: Server,
}

impl Processes {
    /// Makes the working folder of a component's pod.
    pub(crate) async fn new(task: &Task, component: Component) -> Result<Self> {
        let attached = task.options.data.join("attached");
        std::fs::create_dir_all(&attached)?;
        let folder = tempfile::Builder::new().prefix(&format!("{component}-")).tempdir_in(attached)?.keep();
        std::fs::create_dir(folder.join("public"))?;
        let (proxy, public) = tokio::try_join!(proxy::serve(task), serve_folder(task, &folder))?;
        let mut processes = Self {
            task: task.clone(),
            component,
            values: Placeholders::new(task, &folder, &public.url)?,
            folder,
            mounts: Vec::new(),
            network: None,
            running: Vec::new(),
            proxy,
            _public: public,
        };
        if task.is_real(component) {
            processes.mount_what_a_container_has()?;
        }
        Ok(processes)
    }

    fn mount_what_a_container_has(&mut self) -> Result<()> {
        let (id, host) = (Container::USER, std::fs::read_to_string("/proc/sys/kernel/hostname")?);
        self.mounts.push(Mount::new(&self.folder, &self.folder));
        for (path, content) in [
            (NAMESPACE_FILE, self.task.namespace().to_owned()),
            ("/etc/passwd", format!("bootproof:x:{id}:{id}::{}:/bin/sh\n", self.folder.display())),
            ("/etc/group", format!("bootproof:x:{id}:\n")),
            ("/etc/hosts", format!("127.0.0.1 localhost {host}")),
            // Nothing listens on this address, so a DNS lookup fails at once.
            ("/etc/resolv.conf", "nameserver 127.0.0.1\n".to_owned()),
        ] {
            self.mount(path, &content)?;
        }
        Ok(())
    }

    /// The working folder, which is `{dir}`. A real program sees it at the same path.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Fills in the placeholders of a text. A port is chosen when its name is first used.
    pub(crate) fn fill(&mut self, text: &str) -> Result<String> {
        self.values.fill(text)
    }

    pub(super) fn port_if_used(&self, name: &str) -> Option<&String> {
        self.values.port_if_used(name)
    }

    /// Writes a file into the working folder, as it is, and returns its path.
    pub(crate) fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let (path, top) = (self.folder.join(name), self.folder.join(name.split('/').next().unwrap_or(name)));
        // A symlink here leads into the user's folder of programs, which must not be written to.
        if top.is_symlink() {
            std::fs::remove_file(top)?;
        }
        write_atomically(&path, content, Access::Owner).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Mounts a file with this content at `path` for the real programs that start from now on.
    pub(crate) fn mount(&mut self, path: &str, content: &str) -> Result<()> {
        let mount = Mount::new(self.write(&format!("mounts{path}"), content)?, path);
        self.mounts.retain(|earlier| earlier.path != mount.path);
        self.mounts.push(mount);
        Ok(())
    }

    /// Makes `{kubeconfig}` log in under the name of a service account of the pod's namespace.
    pub(crate) fn use_service_account(&self, account: &str, rights: Rights) -> Result<()> {
        let user = format!("system:serviceaccount:{}:{account}", self.task.namespace());
        let kubeconfig = match rights {
            Rights::Administrator => self.task.kubeconfig_as(&user)?,
            Rights::OfTheAccount => {
                let mut kubeconfig: serde_json::Value = serde_json::from_str(&self.task.kubeconfig)?;
                kubeconfig["users"][0]["user"]["as"] = user.into();
                kubeconfig.to_string()
            }
        };
        self.write("kubeconfig", &kubeconfig).map(drop)
    }

    /// Starts the programs in their own network namespace, from which they reach only the API server, so that a port
    /// that they cannot change is free. Returns the port on which the lab reaches `fixed_port`.
    pub(crate) fn use_own_network(&mut self, fixed_port: u16) -> Result<u16> {
        let network = Network::new()?;
        let (port, inward) = network.forward_from_lab(fixed_port)?;
        let outward = network.forward_to_lab(self.task.api_port()?)?;
        self.network = Some((network, [inward, outward]));
        Ok(port)
    }

    /// Starts a program, and waits until it is ready.
    pub(crate) async fn start(&mut self, launch: Launch) -> Result<()> {
        let process = self.spawn(&launch, None)?;
        self.running.push(process);
        let Some(url) = &launch.ready else { return Ok(()) };
        let url = self.fill(url)?;
        let ended = tokio::select! {
            ended = wait_for_first_end(&mut self.running) => ended,
            answered = wait_until_it_answers(&url) => return answered,
        };
        Err(self.failure_to_start(ended))
    }

    /// Runs a program, and fails unless it exits successfully. Its output goes to the log.
    pub(crate) async fn run(&mut self, launch: Launch) -> Result<()> {
        let process = self.spawn(&launch, None)?;
        process.succeeds().await.map_err(|ended| self.failure_to_start(ended))
    }

    /// Runs a program, fails unless it exits successfully, and returns its standard output.
    pub(crate) async fn output(&mut self, launch: Launch) -> Result<String> {
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        let process = self.spawn(&launch, Some(file.reopen()?))?;
        process.succeeds().await.map_err(|ended| self.failure_to_start(ended))?;
        Ok(String::from_utf8_lossy(&std::fs::read(file)?).into_owned())
    }

    /// Waits until one of the started programs ends, which is always a failure.
    pub(crate) async fn wait_for_first_end(&mut self) -> anyhow::Error {
        wait_for_first_end(&mut self.running).await.into()
    }

    /// With `local.attach` the user writes the command, so the lab cannot tell a bad start from a crash.
    fn failure_to_start(&self, ended: Ended) -> anyhow::Error {
        Ended { is_start_error: self.task.is_real(self.component), ..ended }.into()
    }

    fn spawn(&mut self, launch: &Launch, stdout: Option<std::fs::File>) -> Result<Running> {
        let mut env = proxy::environment(&self.task, &self.proxy, launch.path.is_none());
        env.insert("KUBECONFIG".into(), self.fill("{kubeconfig}")?);
        for (name, value) in &launch.env {
            env.insert(name.clone(), self.fill(value)?);
        }
        env.extend(launch.literal_env.clone());
        let arguments: Vec<_> = launch.arguments.iter().map(|word| self.fill(word)).collect::<Result<_>>()?;
        let mut command = match &launch.path {
            Some(path) => {
                let mut command = command(Path::new(&self.fill(path)?))?;
                command.args(arguments).envs(env);
                command
            }
            None => self.contained(&launch.name, arguments, env)?,
        };
        command.current_dir(&self.folder);
        let (task, name, runtime) = (self.task.clone(), launch.name.clone(), tokio::runtime::Handle::current());
        let start = move || {
            let _runtime = runtime.enter();
            Running::start(&task, &name, command, stdout)
        };
        match &self.network {
            Some((network, _)) => network.run(start)?,
            None => start(),
        }
    }

    /// The command that starts one of a preset's programs in its own root.
    fn contained(&self, name: &str, arguments: Vec<String>, own_env: BTreeMap<String, String>) -> Result<Command> {
        let component = self.task.real(self.component)?;
        let program = component.program(name).with_context(|| format!("{} has no {name}", self.component))?;
        if program.has_changed() {
            let message = format!("{} has changed since the lab booted: boot another lab", program.path.display());
            return Err(Ended { message, is_start_error: true }.into());
        }
        // A program may read data files beside it by a relative path. The preset's own files come first.
        for entry in component.folder.iter().flat_map(std::fs::read_dir).flatten().flatten() {
            let _ = std::os::unix::fs::symlink(entry.path(), self.folder.join(entry.file_name()));
        }
        let mut env = match (&program.image, &component.folder) {
            (Some(image), _) => image.env.clone(),
            (None, folder) => {
                let libraries = folder.iter().map(|folder| folder.join("lib"));
                let inherited = std::env::var_os("LD_LIBRARY_PATH");
                let libraries =
                    std::env::join_paths(libraries.chain(inherited.iter().flat_map(std::env::split_paths)))?;
                let paths = [("PATH", std::env::var_os("PATH").unwrap_or_default()), ("LD_LIBRARY_PATH", libraries)];
                paths.map(|(name, value)| (name.to_owned(), value.to_string_lossy().into_owned())).into()
            }
        };
        let folder = self.folder.display();
        let path = env.get("PATH").map_or(DEFAULT_PATH, String::as_str).to_owned();
        let common = [("PATH", path), ("HOME", folder.to_string()), ("SSL_CERT_FILE", format!("{folder}/ca.pem"))];
        env.extend(common.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(own_env));
        let container = Container {
            root: program.image.as_ref().map_or("/".into(), |image| image.root.clone()),
            mounts: self.mounts.clone(),
            hidden: self.task.options.data.clone(),
            working_folder: self.folder.clone(),
            program: program.path.clone(),
            arguments,
            env,
        };
        let file = self.write(&format!("containers/{name}.json"), &serde_json::to_string(&container)?)?;
        let mut command = command(Path::new(OWN_PROGRAM))?;
        command.arg(CONTAIN_ARGUMENT).arg(file);
        Ok(command)
    }
}

async fn wait_for_first_end(running: &mut [Running]) -> Ended {
    futures::future::select_all(running.iter_mut().map(|process| Box::pin(process.wait_for_end()))).await.0
}

async fn wait_until_it_answers(url: &str) -> Result<()> {
    let url = url::Url::parse(url).with_context(|| format!("`ready` is {url:?}, which is not a URL"))?;
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?;
    let answers = async || match url.scheme() {
        "tcp" => tokio::net::TcpStream::connect(url.authority()).await.is_ok(),
        _ => client.get(url.clone()).send().await.is_ok_and(|answer| answer.status().is_success()),
    };
    while !answers().await {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Serves the folder `public`, as the web server beside Ironic does.
async fn serve_folder(task: &Task, folder: &Path) -> Result<Server> {
    let public = folder.join("public");
    let serve = move |axum::extract::Path(path): axum::extract::Path<String>| async move {
        let is_inside = Path::new(&path).components().all(|part| matches!(part, std::path::Component::Normal(_)));
        images::respond(if is_inside { tokio::fs::read(public.join(path)).await.ok() } else { None }, 0)
    };
    Server::http(task, Router::new().route("/{*path}", get(serve))).await
}
