//! The tables that Kiri writes: a folder of ordinary files, and manifests in `_kiri/`.
//!
//! Every change begins as a [`Draft`]: a manifest in memory whose new files lie in a hidden
//! stage. A session's [`Writes`] hold its drafts until they are committed. A new table is then
//! renamed into its place, and an existing one gets its next manifest.
//!
//! A lease is a lock on a file or folder, so a killed process holds none, and `tidy` and `sweep`
//! clear away what it left.

mod commit;
mod define;
mod draft;
mod fault;
mod file_writer;
mod layout;
mod lock;
mod manifest;
mod merge;
mod partitioner;
mod remove;
mod rewrite;
mod snapshot;
mod stage;
mod tidy;
mod writer;
mod writes;

pub use define::{ColumnChange, NewColumn};
pub use draft::{Draft, Intent, Target, Write};
pub use layout::{Layout, LayoutPredicate, SortKey};
pub use manifest::{Manifest, StoredColumn, StoredFile};
pub use snapshot::Snapshot;
pub use writer::{WriteSpec, WriterExec};
pub(crate) use writes::Seen;
pub use writes::{Mark, TEMPORARY_PREFIX, Writes};

const META_FOLDER: &str = "_kiri";
/// Below [`META_FOLDER`]: bitmaps, and data files that are about to be published or were replaced.
const SIDE_FOLDER: &str = "files";
const STAGE_PREFIX: &str = ".kiri-stage-";
const TRASH_PREFIX: &str = ".kiri-trash-";
/// Below the data directory.
const TEMPORARY_FOLDER: &str = "temporary";

/// Microseconds since 1970.
fn now() -> i64 {
    chrono::Utc::now().timestamp_micros()
}

fn ignore_missing(result: std::io::Result<()>) -> std::io::Result<()> {
    match result {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
