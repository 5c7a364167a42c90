//! Runs a plan and hands its batches over, no faster than they are taken.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::{SendableRecordBatchStream, execute_stream};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use kiri_common::{Activity, Error, Result};
use kiri_exec::{Settings, cast};
use kiri_planner::Planned;
use tokio::sync::mpsc;

/// Batches that may wait for a slow client.
const BUFFERED_BATCHES: usize = 2;

/// The batches of `planned`, or an error as soon as the statement is stopped.
pub(super) fn run(
    planned: &Planned,
    activity: &Arc<Activity>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let batches = execute_stream(Arc::clone(&planned.physical), Arc::clone(&planned.task))?;
    let next = |(mut batches, activity): (SendableRecordBatchStream, Arc<Activity>)| async move {
        let batch = tokio::select! {
            biased;
            reason = activity.stopped() => return Err(reason),
            batch = AssertUnwindSafe(batches.try_next()).catch_unwind() => batch.map_err(|panic| Error::from_panic(&*panic))??,
        };
        Ok(batch.map(|batch| (batch, (batches, activity))))
    };
    Ok(futures::stream::try_unfold((batches, Arc::clone(activity)), next).boxed())
}

/// `batch` under the names and exact types of `schema`.
fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(values, field)| cast(values, field.data_type(), &Settings::FIXED));
    let size = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns.collect::<Result<_>>()?,
        &size,
    )?)
}

/// Runs `planned` on a task of its own, which ends when the result is dropped.
pub(super) fn spawn(
    planned: Planned,
    schema: SchemaRef,
    activity: &Arc<Activity>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let (sender, mut receiver) = mpsc::channel(BUFFERED_BATCHES);
    let mut batches = run(&planned, activity)?;
    let task = tokio::spawn(async move {
        // The plan holds the leases on stored tables.
        let _planned = planned;
        loop {
            let batch = tokio::select! {
                () = sender.closed() => return,
                batch = batches.next() => batch,
            };
            let Some(batch) = batch else { return };
            let batch = batch.and_then(|batch| conform(&batch, &schema));
            let failed = batch.is_err();
            if sender.send(batch).await.is_err() || failed {
                return;
            }
        }
    });
    // A task that dies must not look like the end of the rows.
    let death = futures::stream::once(task).filter_map(|ended| {
        std::future::ready(ended.err().map(|error| Err(Error::internal(error))))
    });
    Ok(futures::stream::poll_fn(move |waker| receiver.poll_recv(waker)).chain(death).boxed())
}
