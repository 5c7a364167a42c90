//! Stops a read whose file is rewritten under it, or holds more than the server should take.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use kiri_common::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

use super::{DataFile, Identity};
use crate::stable_hash;

/// What a text or JSON file is held to, as settled when its table was opened.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Guard {
    pub seal: Seal,
    /// The most bytes that it may decompress to.
    pub most_bytes: Option<u64>,
}

/// Tells a file that has been appended to from one that has been rewritten longer.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Seal {
    /// The file may not grow.
    #[default]
    None,
    /// It is being sealed, and any growth is taken on trust.
    Open,
    /// A hash of the first and last bytes that were listed.
    Ends(u64),
}

impl Seal {
    const END_BYTES: u64 = 4096;

    pub(super) fn of(handle: &File, size: u64) -> io::Result<Self> {
        let (length, mut hash) = (size.min(Self::END_BYTES), 0);
        let mut end = vec![0; length as usize];
        for offset in [0, size - length] {
            handle.read_exact_at(&mut end, offset)?;
            hash = stable_hash(hash, &end);
        }
        Ok(Self::Ends(hash))
    }
}

impl DataFile {
    /// Whether `handle` still holds the bytes that were listed. Asked after a read, it vouches for
    /// that read, since a write marks the file before it changes any byte.
    pub(super) fn is_intact(&self, handle: &File) -> io::Result<bool> {
        let (now, then) = (Identity::from(&handle.metadata()?), self.identity);
        let looks_untouched = (now.size, now.modified_nanos) == (then.size, then.modified_nanos);
        Ok(match self.guard.seal {
            _ if now == then => true,
            // The change time alone moves when a file is renamed, as a commit does.
            Seal::None => looks_untouched,
            _ if !looks_untouched && now.size <= then.size => false,
            Seal::Open => true,
            sealed => Seal::of(handle, then.size)? == sealed,
        })
    }

    /// Fails if the file may not have `bytes` of content.
    pub(super) fn check_content_size(&self, bytes: u64) -> Result<()> {
        let Some(most) = self.guard.most_bytes.filter(|most| bytes > *most) else { return Ok(()) };
        let message = format!("file \"/{}\" decompresses to more than {most} bytes", self.path);
        Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
            .hint("If that is as it should be, raise `store.max_decompressed_size`."))
    }
}

/// The longest record of text or JSON. Reading one takes several times its size, outside the pool.
pub fn max_record_bytes() -> usize {
    // Positions within a record are 32 bits wide.
    (kiri_exec::memory_limit() / 8).clamp(1 << 20, 1 << 28)
}
