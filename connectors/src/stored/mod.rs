//! The tables that Kiri writes: a folder of ordinary files, and a manifest in `_kiri/`.
//!
//! A new table is written into a hidden folder beside its place and renamed there when whole.
//! A dropped one is renamed to a hidden folder and deleted when its last reader is done. A
//! lease is a lock on a folder, so a killed process holds none, and `sweep` clears what it left.

mod create;
mod file_writer;
mod manifest;
mod partitioner;
mod remove;
mod writer;

pub use create::NewTable;
pub use manifest::Snapshot;
pub use writer::{WriteSpec, WriterExec};

const META_FOLDER: &str = "_kiri";
const STAGE_PREFIX: &str = ".kiri-stage-";
const TRASH_PREFIX: &str = ".kiri-trash-";
