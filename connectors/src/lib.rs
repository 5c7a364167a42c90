//! Where rows come from and go to: the file plugin, its formats, and the tables Kiri writes.
//!
//! [`Storage::open_table`] lists a path and works out its columns. The optimizer hands the
//! table a projection and filters, and gets a [`ScanSpec`], plain data that a [`ScanExec`] runs.
//! Readers are blocking iterators over one piece of one file, and need a Tokio runtime only to
//! wait on `object_store`.

mod cache;
mod files;
mod format;
mod hbase;
mod json;
mod parquet;
mod plugin;
mod scan;
mod statistics;
mod storage;
mod stored;
mod table;
mod text;
mod view;
mod writes;

pub use files::{Entry, Workspace};
pub use hbase::{HBaseColumn, HBaseScan, HBaseScanExec, HBaseScanSpec, HBaseSource, HBaseTable};
pub use plugin::{FileConfig, HBaseConfig, PluginConfig, PluginSchema, WorkspaceConfig};
pub use scan::{FileScan, ScanColumn, ScanExec, ScanSpec};
pub use statistics::Distribution;
pub use storage::Storage;
pub use stored::{NewTable, WriteSpec, WriterExec};
pub use table::{Source, Table, TableColumn, TableRef};
pub use view::View;
pub use writes::{Mark, Writes};
