//! The baseline: etcd and kube-apiserver by themselves.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bootproof_lab::assets::Programs;

const TOKEN: &str = "benchmark";

/// The seconds until `/readyz` answers, with only the flags that the two cannot start without.
pub async fn start(programs: &Programs) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let key = rcgen::KeyPair::generate()?;
    for (name, content) in [
        ("key", key.serialize_pem()),
        ("public", key.public_key_pem()),
        ("tokens", format!("{TOKEN},admin,1,system:masters\n")),
    ] {
        std::fs::write(folder.path().join(name), content)?;
    }
    let listeners =
        [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let [etcd, peer, api] = listeners.map(|listener| listener.local_addr().map_or(0, |address| address.port()));
    let start = |program: &Path, flags: String| {
        let child = Command::new(program)
            .args(flags.split_whitespace())
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        child.map(Server).with_context(|| format!("cannot start {}", program.display()))
    };
    bootproof::harness::client::use_ring_for_tls();
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?;

    let started = Instant::now();
    let _etcd = start(
        &programs.etcd,
        format!(
            "--listen-client-urls=http://127.0.0.1:{etcd} --advertise-client-urls=http://127.0.0.1:{etcd} \
             --listen-peer-urls=http://127.0.0.1:{peer}"
        ),
    )?;
    let flags = format!(
        "--etcd-servers=http://127.0.0.1:{etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
         --secure-port={api} --endpoint-reconciler-type=none \
         --cert-dir=. --token-auth-file=tokens --authorization-mode=RBAC --service-cluster-ip-range=127.96.0.0/16 \
         --service-account-issuer=benchmark --service-account-key-file=public --service-account-signing-key-file=key"
    );
    let _apiserver = start(&programs.apiserver, flags)?;
    let ready = || client.get(format!("https://127.0.0.1:{api}/readyz")).bearer_auth(TOKEN).send();
    while !ready().await.is_ok_and(|answer| answer.status().is_success()) {
        ensure!(started.elapsed() < Duration::from_secs(60), "the bare API server did not become ready");
        tokio::time::sleep(Duration::from_millis(15)).await;
    }
    Ok(started.elapsed().as_secs_f64())
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
