//! Parquet, a row group at a time.

mod footer;
mod quirks;
mod reader;
mod statistics;

pub use footer::{Footer, describe, merge_types};
pub use reader::{read, with_one_nan};
pub use statistics::row_group_bounds;
