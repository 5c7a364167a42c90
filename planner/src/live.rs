//! The tables of `pg_catalog` that show the running server: sessions, settings and users.

use arrow::array::RecordBatch;
use kiri_common::Result;

use crate::Context;

pub fn table(_name: &str, _context: &Context) -> Result<Option<RecordBatch>> {
    Ok(None)
}
