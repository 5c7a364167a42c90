//! The statements that change stored tables.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::sql::sqlparser::ast::Ident;
use futures::stream::BoxStream;
use kiri_common::{Error, Result};
use kiri_planner::Context;
use kiri_planner::syntax::Name;

pub(super) fn copy_target(
    _name: &Name,
    _columns: &[Ident],
    _context: &Context,
) -> Result<SchemaRef> {
    Err(Error::unsupported("COPY FROM"))
}

pub(super) async fn copy_in(
    _name: &Name,
    _columns: &[Ident],
    _rows: BoxStream<'static, Result<RecordBatch>>,
    _context: &Context,
) -> Result<u64> {
    Err(Error::unsupported("COPY FROM"))
}
