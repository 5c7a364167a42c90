//! Parquet, a row group at a time.

mod column;
mod conform;
mod footer;
mod meaning;
mod pages;
mod plain;
mod quirks;
mod ranges;
mod reader;
mod runs;
mod statistics;
mod thrift;

pub use conform::with_one_nan;
pub use footer::{Footer, describe, merge_types};
pub use reader::read;
pub use statistics::row_group_bounds;
