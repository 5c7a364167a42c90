//! Reads one morsel: decodes it, adds the columns that come from the path, and filters.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExprRef, create_physical_expr};
use datafusion::physical_expr_common::physical_expr::{
    snapshot_generation, snapshot_physical_expr,
};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};
use kiri_common::{Activity, Result};
use kiri_exec::{Settings, Term, cast_scalar, conjunction_mask, make_lenient};
use parking_lot::Mutex;

use super::{Chunk, Chunks, Morsel, Pruner, Request, ScanColumn, ScanSpec, schema_of};
use crate::files::FileReader;
use crate::format::Format;
use crate::parquet::Footer;
use crate::table::{TableFile, constant};
use crate::text::Splits;
use crate::{Storage, json, parquet, text};

/// A query with a small LIMIT is likely done after this many rows.
const LIMITED_BATCH_ROWS: usize = 1024;

pub(super) fn compile(
    filters: &[Term],
    columns: &[ScanColumn],
    settings: &Settings,
) -> Result<Vec<PhysicalExprRef>> {
    let schema = DFSchema::try_from(schema_of(columns))?;
    let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
    filters
        .iter()
        .map(|filter| {
            Ok(create_physical_expr(
                &filter.to_expr(&schema, settings)?,
                &schema,
                &props,
                &context,
            )?)
        })
        .collect()
}

/// What the partitions of a scan share.
#[derive(Debug)]
pub(super) struct Shared {
    pub spec: ScanSpec,
    storage: Arc<Storage>,
    schema: SchemaRef,
    filters: Vec<PhysicalExprRef>,
    lenient: Vec<PhysicalExprRef>,
    splits: Vec<OnceLock<Splits>>,
}

impl Shared {
    pub fn new(spec: ScanSpec, storage: &Arc<Storage>, settings: &Settings) -> Result<Self> {
        let filters = compile(&spec.filters, &spec.columns, settings)?;
        Ok(Self {
            storage: Arc::clone(storage),
            schema: Arc::new(schema_of(&spec.columns)),
            lenient: filters.iter().cloned().map(make_lenient).collect::<Result<_, _>>()?,
            filters,
            splits: spec.files.iter().map(|_| OnceLock::new()).collect(),
            spec,
        })
    }
}

/// One partition's reader.
pub(super) struct Run {
    shared: Arc<Shared>,
    request: Request,
    /// Filters that a join or a top-N above tightens while the scan runs. They only prune.
    dynamic: Vec<PhysicalExprRef>,
    /// The pruner, with the generation of the dynamic filters that it was made from.
    pruner: Mutex<Option<(u64, Option<Arc<Pruner>>)>>,
    /// The file of the last morsel, which is likely that of the next.
    open: Mutex<Option<(usize, FileReader)>>,
    pruned_morsels: Count,
    bytes: Count,
    files_read: Count,
    bytes_read: Count,
    rows_read: Count,
    bytes_skipped: Count,
    time: Time,
}

impl Run {
    pub fn new(
        shared: &Arc<Shared>,
        dynamic: &[PhysicalExprRef],
        activity: Arc<Activity>,
        batch_rows: usize,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        let spec = &shared.spec;
        let counter = |name| MetricBuilder::new(metrics).counter(name, partition);
        let (files_read, bytes_read) = (counter("files_read"), counter("bytes_read"));
        let (files_skipped, bytes_skipped) = (counter("files_skipped"), counter("bytes_skipped"));
        if partition == 0 {
            files_skipped.add(spec.skipped_files);
            bytes_skipped.add(spec.skipped_bytes as usize);
        }
        let request = Request {
            columns: spec
                .columns
                .iter()
                .filter(|column| column.source.is_content())
                .cloned()
                .collect(),
            sampled: spec.sampled,
            every_column: spec.every_column,
            block_size: spec.split_size as usize,
            batch_rows: spec
                .limit
                .map_or(batch_rows, |limit| limit.max(LIMITED_BATCH_ROWS).min(batch_rows)),
            activity,
            pruned_rows: counter("rows_skipped"),
        };
        Self {
            shared: Arc::clone(shared),
            request,
            dynamic: dynamic.to_vec(),
            pruner: Mutex::default(),
            open: Mutex::default(),
            pruned_morsels: counter("morsels_skipped"),
            bytes: counter("bytes_scanned"),
            files_read,
            bytes_read,
            rows_read: counter("rows_read"),
            bytes_skipped,
            time: MetricBuilder::new(metrics).elapsed_compute(partition),
        }
    }

    /// The batches of one morsel. A batch may be empty, so that the caller regains control
    /// even while a filter rejects everything.
    pub fn batches(
        self: &Arc<Self>,
        morsel: Morsel,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let (run, mut chunks) = (Arc::clone(self), None);
        let mut next = move || {
            let _timer = run.time.timer();
            run.request.activity.check()?;
            let (file, before) = (&run.shared.spec.files[morsel.file], FileReader::bytes_read());
            let chunks = match &mut chunks {
                Some(chunks) => chunks,
                None => chunks.insert(run.open(morsel, file)?),
            };
            let chunk = chunks.next().transpose()?;
            run.bytes_read.add((FileReader::bytes_read() - before) as usize);
            run.rows_read.add(chunk.as_ref().map_or(0, |chunk| chunk.rows));
            if chunk.is_none() {
                run.request.activity.read_bytes(morsel.bytes);
            }
            chunk.map(|chunk| run.finish(chunk, file)).transpose()
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn pruner(&self) -> Option<Arc<Pruner>> {
        let spec = Some(&self.shared.spec).filter(|spec| spec.prune)?;
        let generation = self.dynamic.iter().map(snapshot_generation).fold(0, u64::wrapping_add);
        let mut cached = self.pruner.lock();
        if cached.as_ref().is_none_or(|(made_from, _)| *made_from != generation) {
            let dynamic = self
                .dynamic
                .iter()
                .filter_map(|filter| snapshot_physical_expr(Arc::clone(filter)).ok());
            let conjuncts = self.shared.filters.iter().cloned().chain(dynamic).collect();
            *cached = Some((generation, Pruner::new(conjuncts, &spec.columns).map(Arc::new)));
        }
        cached.as_ref()?.1.clone()
    }

    fn reader(&self, index: usize, file: &TableFile) -> Result<FileReader> {
        let mut open = self.open.lock();
        if let Some((_, reader)) = open.as_ref().filter(|(open, _)| *open == index) {
            return Ok(reader.clone());
        }
        let reader = FileReader::open(&self.shared.storage, &file.file)?;
        self.files_read.add(1);
        *open = Some((index, reader.clone()));
        Ok(reader)
    }

    fn open(&self, morsel: Morsel, file: &TableFile) -> Result<Chunks> {
        let Shared { spec, storage, splits, .. } = &*self.shared;
        let is_parquet = file.format == Format::Parquet;
        let footer = is_parquet.then(|| Footer::load(storage, &file.file)).transpose()?;
        let pruner = (is_parquet || !self.dynamic.is_empty()).then(|| self.pruner()).flatten();
        let part = morsel.part.unwrap_or(0);
        if let Some(pruner) = pruner.as_ref().filter(|_| !self.dynamic.is_empty()) {
            let kept = match &footer {
                Some(footer) => pruner.keep_row_groups(file, footer, part..part + 1),
                None => pruner.keep_files(&[file]),
            };
            if kept == [false] {
                self.pruned_morsels.add(1);
                self.bytes_skipped.add(morsel.bytes as usize);
                return Ok(Box::new(std::iter::empty()));
            }
        }
        self.bytes.add(morsel.bytes as usize);
        let reader = self.reader(morsel.file, file)?;
        match (&file.format, footer) {
            (Format::Text(format), _) => {
                let splits = || {
                    splits[morsel.file].get_or_init(|| {
                        Splits::new(file.layout.body, reader.size(), spec.split_size)
                    })
                };
                text::read(
                    &reader,
                    format,
                    &file.layout,
                    morsel.part.map(|index| (splits(), index)),
                    &self.request,
                )
            }
            (Format::Json(format), _) => json::read(&reader, *format, &self.request),
            (Format::Parquet, footer) => {
                let footer = footer.map_or_else(|| Footer::load(storage, &file.file), Ok)?;
                parquet::read(&reader, &footer, part, pruner.as_deref(), &self.request)
            }
        }
    }

    fn finish(&self, chunk: Chunk, file: &TableFile) -> Result<RecordBatch> {
        let Shared { spec, schema, lenient, .. } = &*self.shared;
        let mut read = chunk.columns.into_iter();
        let column =
            |column: &ScanColumn| match column.source.is_content().then(|| read.next()).flatten() {
                Some(values) => Ok(values),
                None => {
                    let text = ScalarValue::Utf8View(constant(file, &column.source).flatten());
                    Ok(cast_scalar(&text, &column.data_type, &Settings::FIXED)?
                        .to_array_of_size(chunk.rows)?)
                }
            };
        let columns = spec.columns.iter().map(column).collect::<Result<_>>()?;
        let batch =
            RecordBatch::try_new_with_options(Arc::clone(schema), columns, &row_count(chunk.rows))?;
        if lenient.is_empty() {
            return Ok(batch);
        }
        let kept = filter_record_batch(
            &batch.project(&Vec::from_iter(0..spec.outputs))?,
            &conjunction_mask(lenient, &batch)?,
        )?;
        if kept.num_rows() > chunk.rows / 4 { Ok(kept) } else { compact(&kept) }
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

/// The batches of each morsel of `spec`, read on the calling thread.
pub fn read_morsels(
    spec: ScanSpec,
    storage: &Arc<Storage>,
    activity: Arc<Activity>,
) -> Result<impl Iterator<Item = (Morsel, impl Iterator<Item = Result<RecordBatch>> + use<>)> + use<>>
{
    let (morsels, shared) =
        (spec.morsels.clone(), Arc::new(Shared::new(spec, storage, &Settings::FIXED)?));
    let run = Arc::new(Run::new(
        &shared,
        &[],
        activity,
        8 * LIMITED_BATCH_ROWS,
        &ExecutionPlanMetricsSet::new(),
        0,
    ));
    Ok(morsels.into_iter().map(move |morsel| (morsel, run.batches(morsel))))
}

fn row_count(rows: usize) -> RecordBatchOptions {
    RecordBatchOptions::new().with_row_count(Some(rows))
}
