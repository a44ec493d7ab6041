//! The limits of one YAML or JSON file, beside its size. An alias counts as a copy of what it names.

use super::Error;

/// The deepest nesting allowed. serde_json reads 128 levels, and lists and the timeline add a few to each object.
pub(super) const DEPTH: usize = 100;
const NODES: u64 = 5_000_000;
const TEXT_BYTES: u64 = 128 << 20;

/// How much of a file has been read.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// The number of keys and values.
    pub(super) nodes: u64,
    pub(super) text_bytes: u64,
}

impl Size {
    /// Adds what was found on `line`, and fails if the sum is past a limit.
    pub(super) fn add(&mut self, more: Self, line: u64) -> Result<(), Error> {
        self.nodes += more.nodes;
        self.text_bytes += more.text_bytes;
        let limit = if self.nodes > NODES {
            format!("{} million keys and values", NODES / 1_000_000)
        } else if self.text_bytes > TEXT_BYTES {
            format!("{} MiB of text", TEXT_BYTES >> 20)
        } else {
            return Ok(());
        };
        let reason =
            format!("with its aliases expanded, the file is past the limit of {limit}: split it, or use fewer aliases");
        Err(Error { line, reason, is_limit: true })
    }

    /// What was read after `earlier`.
    pub(super) fn since(self, earlier: Self) -> Self {
        Self { nodes: self.nodes - earlier.nodes, text_bytes: self.text_bytes - earlier.text_bytes }
    }
}

pub(super) fn too_deep(line: u64) -> Error {
    let reason = format!("the nesting is past the limit of {DEPTH} levels: check that it is the right file");
    Error { line, reason, is_limit: true }
}
