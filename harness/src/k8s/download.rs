//! Downloads that retry after a transient failure, and that have a size limit.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use http::StatusCode;
use sha2::{Digest, Sha256};

use crate::client::{error_chain, use_ring_for_tls};

const CONNECT_WITHIN: Duration = Duration::from_secs(20);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// The pause before the first retry. Each later pause is twice the one before.
const FIRST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 500 });
const TRIES: usize = 6;

enum Failed {
    /// Another try may work.
    Transient(String),
    Permanent(String),
}

impl From<reqwest::Error> for Failed {
    fn from(error: reqwest::Error) -> Self {
        let is_transient = match error.status() {
            Some(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => true,
            Some(status) => status.is_server_error(),
            None => !error.is_builder() && !error.is_redirect(),
        };
        let cause = error_chain(&error.without_url());
        if is_transient { Self::Transient(cause) } else { Self::Permanent(cause) }
    }
}

/// The body at `url`, of up to `limit` bytes. `progress` is told how many have come, and how many there will be.
pub async fn bytes(url: &str, limit: u64, progress: impl Fn(u64, Option<u64>)) -> Result<Vec<u8>, String> {
    use_ring_for_tls();
    let once = || async {
        let client =
            super::trust::client_builder().connect_timeout(CONNECT_WITHIN).read_timeout(SILENCE_LIMIT).build()?;
        let mut response = client.get(url).send().await?.error_for_status()?;
        let too_large = || Failed::Permanent(format!("it is larger than the limit of {} MiB", limit >> 20));
        read_body(&mut response, limit, &progress).await?.ok_or_else(too_large)
    };
    retry(once, |failed| matches!(failed, Failed::Transient(_))).await.map_err(|failed| match failed {
        Failed::Transient(cause) => format!("{cause}, at the last of {TRIES} tries"),
        Failed::Permanent(cause) => cause,
    })
}

/// Reads a response's body, or returns `None` as soon as it exceeds `limit` bytes. `progress` is as for [`bytes`].
pub(crate) async fn read_body(
    response: &mut reqwest::Response,
    limit: u64,
    progress: impl Fn(u64, Option<u64>),
) -> reqwest::Result<Option<Vec<u8>>> {
    let (mut body, length) = (Vec::new(), response.content_length());
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > limit {
            return Ok(None);
        }
        progress(body.len() as u64, length);
    }
    Ok(Some(body))
}

/// The text at `url`, of up to `limit` bytes.
pub async fn text(url: &str, limit: u64) -> Result<String, String> {
    crate::files::decode(&bytes(url, limit, |_, _| ()).await?).map_err(|cause| format!("it {cause}"))
}

/// Fails unless `content` has the SHA-256 that `pinned` gives in hex.
pub fn check_sha256(content: &[u8], pinned: &str) -> Result<(), String> {
    match hex::encode(Sha256::digest(content)) {
        found if found.eq_ignore_ascii_case(pinned) => Ok(()),
        found => Err(format!("it has SHA-256 {found}, and not the pinned {pinned}")),
    }
}

/// Repeats `attempt`, with growing pauses, for as long as its error `is_transient`.
pub(crate) async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    attempt: impl FnMut() -> F,
    is_transient: impl FnMut(&E) -> bool,
) -> Result<T, E> {
    attempt
        .retry(ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(TRIES - 1))
        .when(is_transient)
        .await
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn answer(status: u16, length: usize, body: &str) -> String {
        format!("HTTP/1.1 {status} -\r\ncontent-length: {length}\r\n\r\n{body}")
    }

    /// Downloads from a server that gives `answers` in turn, over and over. Also returns the number of requests.
    async fn download(answers: &[String]) -> (Result<String, String>, usize) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, requests) = (format!("http://{}/", listener.local_addr().unwrap()), AtomicUsize::new(0));
        let serve = async {
            for answer in answers.iter().cycle() {
                let (mut connection, _) = listener.accept().await.unwrap();
                assert_ne!(connection.read(&mut [0; 4096]).await.unwrap(), 0);
                requests.fetch_add(1, Ordering::Relaxed);
                let _ = connection.write_all(answer.as_bytes()).await;
            }
        };
        tokio::select! {
            downloaded = text(&url, 1 << 20) => (downloaded, requests.load(Ordering::Relaxed)),
            () = serve => unreachable!(),
        }
    }

    #[tokio::test]
    async fn a_download_outlasts_errors_resets_and_cut_bodies() {
        let answers =
            [answer(503, 0, ""), String::new(), answer(429, 0, ""), answer(200, 9, "cut"), answer(200, 5, "whole")];
        assert_eq!(download(&answers).await, (Ok("whole".into()), 5));
    }

    #[tokio::test]
    async fn a_download_gives_up_at_once_where_another_try_cannot_help() {
        for (answer, cause, tries) in [
            (answer(404, 0, ""), "404", 1),
            (answer(200, 2 << 20, &"x".repeat(2 << 20)), "larger than the limit of 1 MiB", 1),
            (answer(500, 0, ""), "at the last of 6 tries", 6),
        ] {
            let (downloaded, requests) = download(&[answer]).await;
            let error = downloaded.unwrap_err();
            assert!(error.contains(cause) && requests == tries, "{requests}: {error}");
        }
    }
}
