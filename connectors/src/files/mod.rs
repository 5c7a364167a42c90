//! Finding files and reading their bytes, whatever their format.

mod encoding;
mod guard;
mod listing;
mod reader;
mod skips;
#[cfg(test)]
pub mod testing;
mod window;
mod workspace;

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

pub use guard::{Guard, Seal, max_record_bytes};
pub use listing::{Entry, Found, Sight, is_glob, is_hidden};
pub use reader::{Compression, FileReader};
use serde::{Deserialize, Serialize};
pub use skips::Skips;
pub use window::Window;
pub use workspace::{Place, Workspace};

/// One version of one file, as a listing saw it. Paths are relative to the root.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct DataFile {
    /// The path that the user knows.
    pub path: String,
    /// The same with links resolved.
    pub location: String,
    /// The folders to which a commit or a DROP may move the file while we read, in order.
    pub elsewhere: Arc<[String]>,
    pub identity: Identity,
    /// Of text that is not UTF-8.
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub guard: Guard,
}

impl DataFile {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    /// Whether the content can be read only from its start, and may be longer than the file.
    pub fn is_stream(&self) -> bool {
        self.compression().is_some() || self.encoding.is_some()
    }

    /// The codec that the name implies.
    pub fn compression(&self) -> Option<Compression> {
        Compression::split(self.name()).1
    }
}

/// Differs whenever the content may. The change time catches a rewrite that keeps the size and
/// restores the modification time.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash, Serialize)]
pub struct Identity {
    pub size: u64,
    pub modified_nanos: i64,
    changed_nanos: i64,
    inode: u64,
}

impl Identity {
    pub fn to_bytes(self) -> [[u8; 8]; 4] {
        [
            self.size.to_le_bytes(),
            self.modified_nanos.to_le_bytes(),
            self.changed_nanos.to_le_bytes(),
            self.inode.to_le_bytes(),
        ]
    }

    /// Whether the next change is sure to give another identity. File times come from a clock
    /// that ticks every few milliseconds, so two writes in quick succession may share theirs.
    pub fn is_settled(&self) -> bool {
        const TICK_NANOS: u64 = 20_000_000;
        let now = chrono::Utc::now().timestamp_nanos_opt();
        now.is_none_or(|now| now.abs_diff(self.changed_nanos) > TICK_NANOS)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.size, self.modified_nanos, self.changed_nanos, self.inode)
    }
}

impl From<&Metadata> for Identity {
    fn from(metadata: &Metadata) -> Self {
        let nanos =
            |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            size: metadata.len(),
            modified_nanos: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed_nanos: nanos(metadata.ctime(), metadata.ctime_nsec()),
            inode: metadata.ino(),
        }
    }
}
