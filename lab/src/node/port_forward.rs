//! Port-forward, in the two forms that reach a kubelet: a websocket from most libraries, and SPDY from kubectl.

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequestParts, Query, Request};
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::spdy;
use super::spdy::connect;
use crate::runtime::Task;

const DATA_CHANNEL: u8 = 0;
const ERROR_CHANNEL: u8 = 1;

#[derive(serde::Deserialize)]
struct Wanted {
    port: u16,
}

pub(super) async fn accept(task: Task, request: Request) -> Response {
    if request
        .headers()
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"SPDY/3.1"))
    {
        let upgrade = hyper::upgrade::on(request);
        tokio::spawn(async move {
            if let Ok(connection) = upgrade.await {
                let _ = spdy::serve(hyper_util::rt::TokioIo::new(connection), task).await;
            }
        });
        let headers =
            [("connection", "Upgrade"), ("upgrade", "SPDY/3.1"), ("x-stream-protocol-version", "portforward.k8s.io")];
        return (StatusCode::SWITCHING_PROTOCOLS, headers).into_response();
    }
    let (mut parts, _) = request.into_parts();
    match (Query::<Wanted>::try_from_uri(&parts.uri), WebSocketUpgrade::from_request_parts(&mut parts, &()).await) {
        (Ok(Query(Wanted { port })), Ok(upgrade)) => {
            upgrade.protocols(["v4.channel.k8s.io"]).on_upgrade(move |socket| async move {
                let _ = carry(socket, &task, port).await;
            })
        }
        _ => (StatusCode::BAD_REQUEST, "the lab forwards one port on a websocket, or any number over SPDY")
            .into_response(),
    }
}

/// Forwards a port over a websocket. Each message begins with its channel, and each channel with the port's number.
async fn carry(mut socket: WebSocket, task: &Task, port: u16) -> anyhow::Result<()> {
    let message = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA_CHANNEL, ERROR_CHANNEL] {
        socket.send(message(channel, &port.to_le_bytes())).await?;
    }
    match connect(task, port).await {
        Err(error) => socket.send(message(ERROR_CHANNEL, error.as_bytes())).await?,
        Ok(mut pod) => {
            let mut buffer = vec![0; 16 << 10];
            loop {
                tokio::select! {
                    read = pod.read(&mut buffer) => match read? {
                        0 => break,
                        length => socket.send(message(DATA_CHANNEL, &buffer[..length])).await?,
                    },
                    received = socket.recv() => match received.transpose()? {
                        Some(Message::Binary(bytes)) if bytes.first() == Some(&DATA_CHANNEL) => {
                            pod.write_all(&bytes[1..]).await?;
                        }
                        None | Some(Message::Close(_)) => return Ok(()),
                        Some(_) => {}
                    },
                }
            }
        }
    }
    Ok(socket.send(Message::Close(None)).await?)
}
