//! The lab's own network namespace, and the ports that are forwarded between it and other namespaces.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// This machine's network namespace, once the lab has left it.
static OUTSIDE: OnceLock<Network> = OnceLock::new();

/// A network namespace other than the lab's, and the one thread that stays in it.
///
/// A socket or a process belongs to the namespace of the thread that made it, whichever thread uses it afterwards.
#[derive(Clone)]
pub(crate) struct Network(mpsc::Sender<Box<dyn FnOnce() + Send>>);

/// A forwarded port, which closes when this is dropped.
pub(crate) struct Exposed {
    _forwarder: Option<AbortOnDropHandle<()>>,
}

/// Moves this thread, and every thread and process that it starts from now on, into a network with only loopback.
pub(crate) fn isolate() -> Result<()> {
    super::enter_user_namespace(0, CloneFlags::empty())?;
    OUTSIDE.get_or_init(Network::of_this_thread);
    enter_new_network()
}

/// Forwards a port of this machine's loopback to the same port in the lab. A lab that is not isolated needs nothing.
pub(crate) fn expose(port: u16) -> std::io::Result<Exposed> {
    OUTSIDE.get().map_or(Ok(Exposed { _forwarder: None }), |outside| outside.forward_to_lab(port))
}

impl Network {
    fn of_this_thread() -> Self {
        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(move || queue.into_iter().for_each(|job| job()));
        Self(jobs)
    }

    /// Creates another network namespace with only loopback, for a program whose fixed port is taken in the lab's
    /// namespace.
    pub(crate) fn new() -> Result<Self> {
        let network = Self::of_this_thread();
        network.run(enter_new_network)??;
        Ok(network)
    }

    /// Runs a short job in the namespace, and waits for it.
    pub(crate) fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> std::io::Result<T> {
        let (answer, answered) = mpsc::channel();
        let _ = self.0.send(Box::new(move || drop(answer.send(job()))));
        answered.recv().map_err(std::io::Error::other)
    }

    /// Makes a port of the lab's loopback reachable under the same number in this namespace.
    pub(crate) fn forward_to_lab(&self, port: u16) -> std::io::Result<Exposed> {
        let listener = self.run(move || TcpListener::bind((Ipv4Addr::LOCALHOST, port)))??;
        forward(listener, move || TcpStream::connect((Ipv4Addr::LOCALHOST, port)))
    }

    /// Makes a port of this namespace reachable in the lab, and returns the number that it has there.
    pub(crate) fn forward_from_lab(&self, port: u16) -> std::io::Result<(u16, Exposed)> {
        let (listener, network) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, self.clone());
        let connect = move || {
            let socket = network.run(tokio::net::TcpSocket::new_v4);
            async move { socket??.connect((Ipv4Addr::LOCALHOST, port).into()).await }
        };
        Ok((listener.local_addr()?.port(), forward(listener, connect)?))
    }
}

fn forward<F>(listener: TcpListener, connect: impl Fn() -> F + Send + 'static) -> std::io::Result<Exposed>
where
    F: Future<Output = std::io::Result<TcpStream>> + Send + 'static,
{
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let forwarder = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((client, _)) => drop(connections.spawn(carry_to(client, connect()))),
                // The process may be short of file descriptors for a moment.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    });
    Ok(Exposed { _forwarder: Some(AbortOnDropHandle::new(forwarder)) })
}

async fn carry_to(
    mut client: TcpStream,
    server: impl Future<Output = std::io::Result<TcpStream>>,
) -> std::io::Result<()> {
    let mut server = server.await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

fn enter_new_network() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET).context("cannot create a network namespace")?;
    set_loopback_up().context("cannot set up loopback in a network namespace")
}

/// Sends the one netlink request of `ip link set lo up`. Loopback is always interface 1.
fn set_loopback_up() -> std::io::Result<()> {
    let (flags, up) = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16, (libc::IFF_UP as u32).to_ne_bytes());
    let header = [&32_u32.to_ne_bytes()[..], &libc::RTM_NEWLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
    let link = [[0; 4], 1_u32.to_ne_bytes(), up, up].concat();
    let mut socket = Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM, None)?;
    socket.send(&[header, link].concat())?;
    // The answer is a header and then an error number, negated.
    let mut answer = [0; 20];
    std::io::Read::read_exact(&mut socket, &mut answer)?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        code => Err(std::io::Error::from_raw_os_error(-code)),
    }
}
