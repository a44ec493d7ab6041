//! A way to a lab's API server that can drop, stall and refuse. `kubectl proxy` behind it does the TLS.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{Background, Sandbox};

pub struct Proxy {
    state: Arc<State>,
    _kubectl: Background,
}

/// A client, whether it is watching, and whether its answers are held back.
type Connection = (TcpStream, Arc<AtomicBool>, Arc<AtomicBool>);

#[derive(Default)]
struct State {
    connections: Mutex<Vec<Connection>>,
    /// The status for the next so many requests.
    refusal: Mutex<(u16, usize)>,
    refused: AtomicUsize,
}

impl Proxy {
    /// Writes `proxy.kubeconfig`, which leads through it.
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut kubectl = Background::start(
            sandbox.kubectl_command("proxy --address 127.0.0.1 --port 0").stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let mut banner = String::new();
        BufReader::new(kubectl.0.stdout.as_mut().unwrap()).read_line(&mut banner).unwrap();
        let (upstream, listener) =
            (banner.split_whitespace().last().unwrap().to_owned(), TcpListener::bind("127.0.0.1:0").unwrap());
        let cluster = json!({"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
        let kubeconfig = json!({"current-context": "a", "clusters": [cluster], "users": [{"name": "a", "user": {}}], "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}]});
        sandbox.write("proxy.kubeconfig", &kubeconfig.to_string());
        let state = Arc::new(State::default());
        let shared = state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Ok(server) = TcpStream::connect(&upstream) {
                    carry(shared.clone(), client, server);
                }
            }
        });
        Self { state, _kubectl: kubectl }
    }

    pub fn drop_connections(&self) {
        self.state.connections.lock().unwrap().drain(..).for_each(|(client, ..)| drop(client.shutdown(Shutdown::Both)));
    }

    /// The watches that are open stay open, and never deliver again.
    pub fn stall_watches(&self) {
        self.state
            .connections
            .lock()
            .unwrap()
            .iter()
            .for_each(|(_, is_watch, is_stalled)| is_stalled.store(is_watch.load(SeqCst), SeqCst));
    }

    /// Drops every connection, and answers the next `count` requests with `status`.
    pub fn refuse(&self, status: u16, count: usize) {
        self.state.refused.store(0, SeqCst);
        *self.state.refusal.lock().unwrap() = (status, count);
        self.drop_connections();
    }

    pub fn refused(&self) -> usize {
        self.state.refused.load(SeqCst)
    }
}

fn carry(state: Arc<State>, client: TcpStream, server: TcpStream) {
    let (is_watch, is_stalled) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    let copy = |stream: &TcpStream| {
        stream.set_nodelay(true).unwrap();
        stream.try_clone().unwrap()
    };
    state.connections.lock().unwrap().push((copy(&client), is_watch.clone(), is_stalled.clone()));
    pump(copy(&server), copy(&client), move |_| !is_stalled.load(SeqCst));
    let answers = copy(&client);
    pump(client, server, move |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let Some(request) = text.lines().next().filter(|line| line.ends_with(" HTTP/1.1")) else { return true };
        is_watch.store(request.contains("watch=true"), SeqCst);
        let (status, left) = &mut *state.refusal.lock().unwrap();
        if *left == 0 {
            return true;
        }
        *left -= 1;
        let body =
            json!({"kind": "Status", "status": "Failure", "code": *status, "message": format!("staged {status}")})
                .to_string();
        let _ = write!(
            &answers,
            "HTTP/1.1 {status} Staged\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        );
        state.refused.fetch_add(1, SeqCst);
        false
    });
}

/// Copies what `passes`, until either end closes.
fn pump(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    std::thread::spawn(move || {
        let (mut buffer, mut is_open) = (vec![0; 1 << 16], true);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            is_open = passes(&buffer[..length]);
            if is_open && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if is_open {
            let _ = to.shutdown(Shutdown::Both);
        }
    });
}
