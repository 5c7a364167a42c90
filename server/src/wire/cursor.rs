//! Sends a statement's rows at the pace at which the client takes them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use bytes::BytesMut;
use futures::stream::{self, BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt};
use kiri_common::{Error, Result, SqlState};
use kiri_exec::calendar::Zone;
use pgwire::messages::extendedquery::PortalSuspended;

use super::encode::encode_rows;
use super::output::Output;
use super::types::Format;
use crate::session::{Engine, Response, Tag};
use crate::watch::Watch;

/// Up to here, encoding a batch costs less than handing it to another thread.
const INLINE_VALUES: usize = 2048;
const INLINE_BYTES: usize = 256 << 10;

pub struct Cursor {
    tag: Tag,
    zone: Zone,
    formats: Arc<[Format]>,
    batches: Fuse<BoxStream<'static, Result<RecordBatch>>>,
    /// The unsent end of the last batch.
    rest: Option<RecordBatch>,
}

/// The protocol counts a row's values in 16 bits.
pub fn check_width(schema: &Schema) -> Result<()> {
    if i16::try_from(schema.fields().len()).is_ok() {
        return Ok(());
    }
    Err(Error::new(
        SqlState::PROGRAM_LIMIT_EXCEEDED,
        format!("a result can have at most {} columns", i16::MAX),
    ))
}

impl Cursor {
    pub fn new(response: Response, formats: Arc<[Format]>) -> Self {
        let (zone, batches) = match response.rows {
            Some(rows) => (rows.zone, rows.batches),
            None => (Zone::UTC, stream::empty().boxed()),
        };
        Self { tag: response.tag, zone, formats, batches: batches.fuse(), rest: None }
    }

    /// Sends rows and then either PortalSuspended, on reaching `max_rows`, or CommandComplete.
    pub async fn send(
        &mut self,
        max_rows: Option<usize>,
        watch: &Watch,
        engine: &Engine,
        output: &mut Output,
    ) -> Result<()> {
        let (max_rows, mut sent) = (max_rows.unwrap_or(usize::MAX), 0);
        while sent < max_rows {
            let batch = match self.rest.take() {
                Some(rest) => Some(rest),
                None => watch.unless_stopped(self.batches.try_next()).await?,
            };
            output.notices(watch.take_notices());
            let Some(batch) = batch else {
                match &self.tag {
                    Tag::Select => output.complete(&format!("SELECT {sent}")),
                    Tag::Fixed(tag) => output.complete(tag),
                }
                return Ok(());
            };
            watch.activity().check()?;
            let wanted = batch.slice(0, batch.num_rows().min(max_rows - sent));
            let (messages, rows) = self.encode(wanted, engine).await?;
            self.rest =
                (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            sent += rows;
            output.append(messages);
            watch.unless_stopped(output.flush_if_full()).await?;
        }
        output.send(PortalSuspended::new());
        Ok(())
    }

    async fn encode(&mut self, batch: RecordBatch, engine: &Engine) -> Result<(BytesMut, usize)> {
        let values = batch.num_rows() * batch.num_columns();
        if values <= INLINE_VALUES && batch.get_array_memory_size() <= INLINE_BYTES {
            return encode_rows(&batch, &self.formats, self.zone);
        }
        let (formats, zone) = (Arc::clone(&self.formats), self.zone);
        let task = engine.runtime().spawn_blocking(move || encode_rows(&batch, &formats, zone));
        task.await.map_err(Error::internal)?
    }
}
