//! Turns what a reader decoded into a scan's rows: adds the columns that come from the path, and
//! filters.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExprRef;
use kiri_common::Result;
use kiri_exec::{Settings, cast_scalar, conjunction_mask, make_lenient};

use super::hook::Tally;
use super::run::compile;
use super::wanted::uses;
use super::{Chunk, ScanColumn, ScanSpec, schema_of};
use crate::predicate::true_rows;
use crate::table::{Source, TableFile, constant};

/// The work for files in which bits settle some of the filters, or none.
#[derive(Debug)]
pub(super) struct Finisher {
    /// Those to give out, then those that the other filters need.
    pub columns: Vec<ScanColumn>,
    outputs: usize,
    schema: SchemaRef,
    /// The other filters, and where they stand among all.
    filters: Vec<PhysicalExprRef>,
    positions: Vec<usize>,
}

impl Finisher {
    pub fn new(spec: &ScanSpec, settled: &[usize], settings: &Settings) -> Result<Self> {
        let positions: Vec<_> =
            (0..spec.filters.len()).filter(|at| !settled.contains(at)).collect();
        let terms: Vec<_> = positions.iter().map(|at| spec.filters[*at].clone()).collect();
        let (outputs, others) = spec.columns.split_at(spec.outputs);
        let needed =
            others.iter().filter(|column| terms.iter().any(|term| uses(term, &column.name)));
        let columns: Vec<_> = outputs.iter().chain(needed).cloned().collect();
        let filters = compile(&terms, &columns, settings)?.into_iter().map(make_lenient);
        Ok(Self {
            filters: filters.collect::<Result<_, _>>()?,
            schema: Arc::new(schema_of(&columns)),
            outputs: spec.outputs,
            columns,
            positions,
        })
    }

    /// `first_row` is the chunk's place in `file`.
    pub fn finish(
        &self,
        chunk: Chunk,
        file: &TableFile,
        first_row: usize,
        tally: Option<&Tally>,
    ) -> Result<RecordBatch> {
        let (mut read, rows) = (chunk.columns.into_iter(), chunk.rows);
        let column =
            |column: &ScanColumn| match column.source.is_content().then(|| read.next()).flatten() {
                Some(values) => Ok(values),
                None if column.source == Source::Position => {
                    let index = file.stored.as_ref().map_or(0, |(_, index)| *index);
                    let first = (index << Source::ROW_BITS | first_row) as i64;
                    Ok(Arc::new(Int64Array::from_iter_values(first..first + rows as i64))
                        as ArrayRef)
                }
                None => {
                    let text = ScalarValue::Utf8View(constant(file, &column.source).flatten());
                    Ok(cast_scalar(&text, &column.data_type, &Settings::FIXED)?
                        .to_array_of_size(rows)?)
                }
            };
        let columns = self.columns.iter().map(column).collect::<Result<_>>()?;
        let batch =
            RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &row_count(rows))?;
        let (each, all) = self.test(&batch)?;
        if let Some(tally) = tally {
            let passing = |filter| each.get(self.positions.iter().position(|at| *at == filter)?);
            tally.add(rows, all.as_ref().map_or(rows, BooleanBuffer::count_set_bits), passing);
        }
        let Some(all) = all else { return Ok(batch) };
        let outputs = batch.project(&Vec::from_iter(0..self.outputs))?;
        let kept = filter_record_batch(&outputs, &BooleanArray::new(all, None))?;
        if kept.num_rows() > rows / 4 { Ok(kept) } else { compact(&kept) }
    }

    /// The rows that pass each filter, and those that pass all, if there are any filters.
    fn test(&self, batch: &RecordBatch) -> Result<(Vec<BooleanBuffer>, Option<BooleanBuffer>)> {
        let alone = |filter: &PhysicalExprRef| {
            let values = filter.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?;
            values.as_boolean_opt().map(true_rows)
        };
        Ok(match self.filters.iter().map(alone).collect::<Option<Vec<_>>>() {
            Some(each) => {
                let all = each.iter().cloned().reduce(|a, b| &a & &b);
                (each, all)
            }
            // One has failed, perhaps only on rows that another rejects.
            None => (Vec::new(), Some(true_rows(&conjunction_mask(&self.filters, batch)?))),
        })
    }
}

/// Copies the strings of `batch`, a few of which would otherwise keep all the text that they
/// were picked from alive.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |values: &ArrayRef| {
        values.as_string_view_opt().map_or_else(|| Arc::clone(values), |texts| Arc::new(texts.gc()))
    };
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        batch.columns().iter().map(compact).collect(),
        &row_count(batch.num_rows()),
    )?)
}

fn row_count(rows: usize) -> RecordBatchOptions {
    RecordBatchOptions::new().with_row_count(Some(rows))
}
