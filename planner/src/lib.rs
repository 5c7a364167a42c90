//! From SQL text to a plan that runs.
//!
//! [`parse`] gives statements. A [`Binder`] resolves a query's names and types into a logical
//! plan, and [`plan`] optimizes that and makes it physical. [`explain`] describes the result.

mod bind;
pub mod catalog;
mod context;
mod explain;
mod optimize;
mod physical;
pub mod syntax;

pub use bind::{Binder, Bound};
pub use context::{Context, Parameters};
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::TableScan;
pub use explain::{explain, explain_schema};
use kiri_connectors::FileScan;
pub use physical::{Planned, plan};
pub use syntax::{is_complete, parse};

/// The files that `scan` reads, if it reads files.
fn file_scan(scan: &TableScan) -> Option<&FileScan> {
    scan.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
}
