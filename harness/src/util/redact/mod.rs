//! Keeps credentials out of everything that bootproof prints or publishes.
//!
//! There is one masking step, and it works on bytes. It finds the secrets that were registered, and secrets that are
//! recognisable by their position, such as the login in a URL.

mod given;
mod places;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use parking_lot::RwLock;

pub(crate) const MASK: &str = "REDACTED";
/// The shortest secret that is masked. Masking anything shorter would damage ordinary text.
const SHORTEST_SECRET: usize = 8;
/// A stream is masked in blocks of this size.
const BLOCK: usize = if cfg!(test) { 64 << 10 } else { 4 << 20 };
/// Each block is searched together with at least this much of its neighbours.
const OVERLAP: usize = 16 << 10;

/// `text` without any secret that this process knows. Whatever is printed or logged goes through here.
pub fn mask(text: &str) -> String {
    Redactor::of_process().apply(text)
}

/// The secrets of a run. Clones share them.
#[derive(Clone, Default)]
pub struct Redactor(Arc<RwLock<Secrets>>);

#[derive(Default)]
struct Secrets {
    spellings: BTreeSet<String>,
    finder: OnceLock<AhoCorasick>,
}

impl Redactor {
    /// The secrets of the whole process: those in its environment, in the files it has read, and of its runs.
    pub(crate) fn of_process() -> &'static Self {
        static SHARED: LazyLock<Redactor> = LazyLock::new(|| {
            let redactor = Redactor::default();
            for (name, value) in std::env::vars_os() {
                redactor.hide_setting(&name.to_string_lossy(), &value.to_string_lossy());
            }
            redactor
        });
        &SHARED
    }

    /// Hides `secret` from now on: plain, escaped for JSON, and anywhere within base64.
    pub fn hide(&self, secret: &str) {
        if secret.len() < SHORTEST_SECRET {
            return;
        }
        let quoted = serde_json::Value::from(secret).to_string();
        let whole = [secret.to_owned(), quoted[1..quoted.len() - 1].to_owned(), STANDARD_NO_PAD.encode(secret)];
        let mut secrets = self.0.write();
        let known = secrets.spellings.len();
        secrets.spellings.extend(whole.into_iter().chain((0..3).map(|offset| within_base64(secret, offset))));
        if secrets.spellings.len() > known {
            secrets.finder.take();
        }
    }

    /// Hides a value that may be base64, and what that holds: each line of a key, or the password of `user:password`.
    pub fn hide_with_decoded(&self, secret: &str) {
        self.hide(secret);
        for line in decoded(secret).lines().filter(|line| !line.starts_with("-----")) {
            self.hide(line.split_once(':').map_or(line, |(_, password)| password));
        }
    }

    /// `text` without the secrets.
    pub fn apply(&self, text: &str) -> String {
        let mut masked = Vec::with_capacity(text.len());
        self.copy(text.as_bytes(), &mut masked).expect("memory can be read and written");
        String::from_utf8_lossy(&masked).into_owned()
    }

    /// Copies bytes of any kind and length, with the secrets masked and every other byte unchanged.
    pub(crate) fn copy(&self, mut from: impl Read, mut to: impl Write) -> io::Result<()> {
        let overlap = self.0.read().spellings.iter().map(String::len).fold(OVERLAP, usize::max);
        // The bytes before `done` have been written or masked, and are kept as the context of the next ones.
        let (mut window, mut done) = (Vec::new(), 0);
        loop {
            let is_last = from.by_ref().take((BLOCK + overlap) as u64).read_to_end(&mut window)? < BLOCK + overlap;
            let end = if is_last { window.len() } else { window.len() - overlap };
            // Overlapping secrets get one mask, since masking only the first would expose the rest of the second.
            for secret in self.find(&window).into_iter().take_while(|secret| secret.start < end) {
                if secret.start >= done {
                    to.write_all(&window[done..secret.start])?;
                    to.write_all(MASK.as_bytes())?;
                }
                done = done.max(secret.end);
            }
            to.write_all(&window[done.min(end)..end])?;
            if is_last {
                return Ok(());
            }
            let forgotten = end.saturating_sub(overlap);
            window.drain(..forgotten);
            done = done.max(end) - forgotten;
        }
    }

    /// Where the secrets are, in order.
    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let secrets = self.0.read();
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&secrets.spellings);
        let finder = secrets.finder.get_or_init(|| build().expect("secrets come from files of limited size"));
        let known = finder.find_overlapping_iter(bytes).map(|found| found.range());
        let mut found: Vec<_> = known.chain(places::find(bytes)).collect();
        found.sort_unstable_by_key(|secret| secret.start);
        found
    }
}

/// The text that `base64` holds, or nothing.
fn decoded(base64: &str) -> String {
    STANDARD.decode(base64).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default()
}

/// The characters of base64 that depend on `secret` alone, when `offset` bytes of a group come before it.
fn within_base64(secret: &str, offset: usize) -> String {
    let encoded = STANDARD_NO_PAD.encode(" ".repeat(offset) + secret);
    encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6].to_owned()
}
