//! A proxy to a lab's API server that can drop, stall, cut and refuse requests. `kubectl proxy` behind it does the TLS.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{Background, Sandbox};

pub struct Proxy {
    state: Arc<Mutex<State>>,
    _kubectl: Background,
}

/// What the proxy does to a request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The proxy answers with a Status object.
    Status(u16),
    /// The proxy answers with a gateway's page.
    Page(u16),
    /// The proxy closes the connection, and the API server gets nothing.
    Reset,
    /// The proxy says nothing, and the API server gets nothing.
    Stall,
    /// The proxy passes this many pieces of the answer and half of the next, and closes the connection.
    CutAfter(usize),
    /// The proxy passes this many pieces of the answer, and then says nothing.
    SilentAfter(usize),
    /// The proxy closes every connection.
    DropAll,
    /// The proxy replaces one text in the answer with another of the same length.
    Replace(&'static str, &'static str),
}

/// A fault for the requests whose first line has `words`. The first `spare` of them pass, and the next `times` get it.
#[derive(Clone, Debug)]
pub struct Rule {
    pub words: &'static str,
    pub spare: usize,
    pub times: usize,
    pub fault: Fault,
}

#[derive(Default)]
struct State {
    connections: Vec<Arc<Connection>>,
    rules: Vec<Rule>,
    /// Each fault that has been injected, with its request.
    hits: Vec<String>,
}

struct Connection {
    client: TcpStream,
    /// The first line of the connection's latest request, and the fault that was injected into that request.
    current: Mutex<(String, Option<Fault>)>,
}

impl Proxy {
    /// Writes `proxy.kubeconfig`, which leads through the proxy.
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut kubectl = Background::start(
            sandbox.kubectl_command("proxy --address 127.0.0.1 --port 0").stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let mut banner = String::new();
        BufReader::new(kubectl.0.stdout.as_mut().unwrap()).read_line(&mut banner).unwrap();
        let (upstream, listener) =
            (banner.split_whitespace().last().unwrap().to_owned(), TcpListener::bind("127.0.0.1:0").unwrap());
        let cluster = json!({"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
        let kubeconfig = json!({
            "current-context": "a",
            "clusters": [cluster],
            "users": [{"name": "a", "user": {}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        });
        sandbox.write("proxy.kubeconfig", &kubeconfig.to_string());
        let state = Arc::<Mutex<State>>::default();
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
        self.state.lock().unwrap().drop_connections();
    }

    /// Silences the open watches: they stay open, and never deliver again.
    pub fn stall_watches(&self) {
        for connection in &self.state.lock().unwrap().connections {
            let (request, fault) = &mut *connection.current.lock().unwrap();
            *fault = request.contains("watch=true").then_some(Fault::SilentAfter(0));
        }
    }

    /// Drops every connection, and answers the next `count` requests with `status`.
    pub fn refuse(&self, status: u16, count: usize) {
        self.follow(vec![Rule { words: "", spare: 0, times: count, fault: Fault::Status(status) }]);
        self.drop_connections();
    }

    /// Replaces the rules, and forgets the hits so far.
    pub fn follow(&self, rules: Vec<Rule>) {
        let mut state = self.state.lock().unwrap();
        (state.rules, state.hits) = (rules, Vec::new());
        // Only its two copying threads own a connection. Otherwise a long soak would run out of file descriptors.
        state.connections.retain(|connection| Arc::strong_count(connection) > 1);
    }

    pub fn hits(&self) -> Vec<String> {
        self.state.lock().unwrap().hits.clone()
    }

    pub fn refused(&self) -> usize {
        self.hits().len()
    }
}

impl State {
    fn drop_connections(&mut self) {
        self.connections.drain(..).for_each(|connection| drop(connection.client.shutdown(Shutdown::Both)));
    }

    fn fault_for(&mut self, request: &str) -> Option<Fault> {
        let rules = self.rules.iter_mut().filter(|rule| rule.times > 0 && request.contains(rule.words));
        let mut due = rules.filter_map(|rule| match rule.spare.checked_sub(1) {
            Some(left) => {
                rule.spare = left;
                None
            }
            None => Some(rule),
        });
        let rule = due.next()?;
        rule.times -= 1;
        let fault = rule.fault;
        self.hits.push(format!("{fault:?} at {request}"));
        if matches!(fault, Fault::DropAll) {
            self.drop_connections();
        }
        Some(fault)
    }
}

impl Connection {
    /// Passes on a piece that the client sent, unless a fault keeps it back. `None` closes the connection.
    fn pass_request(&self, state: &Mutex<State>, bytes: &[u8]) -> Option<Vec<u8>> {
        if let Some(request) = String::from_utf8_lossy(bytes).lines().next().filter(|line| line.ends_with(" HTTP/1.1"))
        {
            let fault = state.lock().unwrap().fault_for(request);
            *self.current.lock().unwrap() = (request.to_owned(), fault);
            match fault {
                Some(Fault::Status(code)) => {
                    let body = json!({
                        "kind": "Status",
                        "status": "Failure",
                        "code": code,
                        "message": format!("staged {code}"),
                    });
                    self.answer(code, "application/json", &body.to_string());
                }
                Some(Fault::Page(code)) => self.answer(code, "text/html", "<h1>A gateway's page</h1>\n"),
                _ => {}
            }
        }
        match self.current.lock().unwrap().1 {
            Some(Fault::Reset | Fault::DropAll) => None,
            Some(Fault::Status(_) | Fault::Page(_) | Fault::Stall) => Some(Vec::new()),
            _ => Some(bytes.to_vec()),
        }
    }

    /// Passes on a piece of the API server's answer, unless a fault keeps it back. `None` closes the connection.
    fn pass_answer(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        match &mut self.current.lock().unwrap().1 {
            Some(Fault::CutAfter(0)) => {
                let _ = (&self.client).write_all(&bytes[..bytes.len() / 2]);
                return None;
            }
            Some(Fault::SilentAfter(0)) => return Some(Vec::new()),
            Some(Fault::CutAfter(pieces) | Fault::SilentAfter(pieces)) => *pieces -= 1,
            Some(Fault::Replace(old, new)) => return Some(String::from_utf8_lossy(bytes).replace(*old, new).into()),
            _ => {}
        }
        Some(bytes.to_vec())
    }

    fn answer(&self, code: u16, kind: &str, body: &str) {
        let head = format!("content-type: {kind}\r\ncontent-length: {}\r\nconnection: close", body.len());
        let _ = (&self.client).write_all(format!("HTTP/1.1 {code} Staged\r\n{head}\r\n\r\n{body}").as_bytes());
    }
}

fn carry(state: Arc<Mutex<State>>, client: TcpStream, server: TcpStream) {
    let copy = |stream: &TcpStream| {
        stream.set_nodelay(true).unwrap();
        stream.try_clone().unwrap()
    };
    let connection = Arc::new(Connection { client: copy(&client), current: Mutex::default() });
    state.lock().unwrap().connections.push(connection.clone());
    let answering = connection.clone();
    pump(copy(&server), copy(&client), move |bytes| answering.pass_answer(bytes));
    pump(client, server, move |bytes| connection.pass_request(&state, bytes));
}

/// Copies what `pass` returns, until either end closes or `pass` returns `None`. A connection that a fault has silenced
/// does not pass on the close.
fn pump(mut from: TcpStream, mut to: TcpStream, pass: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static) {
    std::thread::spawn(move || {
        let (mut buffer, mut is_silent) = (vec![0; 1 << 16], false);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let passed = pass(&buffer[..length]);
            is_silent = passed.as_ref().is_some_and(Vec::is_empty);
            if passed.is_none_or(|bytes| to.write_all(&bytes).is_err()) {
                break;
            }
        }
        let _ = from.shutdown(Shutdown::Both);
        if !is_silent {
            let _ = to.shutdown(Shutdown::Both);
        }
    });
}
