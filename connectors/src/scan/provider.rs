//! A table as DataFusion's optimizer sees it, and the planning of its scan.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType, lit,
};
use datafusion::physical_plan::ExecutionPlan;
use kiri_common::{Options, Result, options};
use kiri_exec::{Settings, Term, cast, conjunction_mask};

use super::run::compile;
use super::{Morsel, Pruner, ScanColumn, ScanExec, ScanSpec, schema_of};
use crate::format::Format;
use crate::parquet::Footer;
use crate::table::{Source, Table, TableFile, constant};
use crate::text::Splits;

type Part = (Option<usize>, u64);

/// One reference to a table in one statement.
#[derive(Debug)]
pub struct FileScan {
    pub table: Arc<Table>,
    pub columns: Vec<ScanColumn>,
    options: Options,
    schema: SchemaRef,
}

impl FileScan {
    pub fn new(table: Arc<Table>, columns: Vec<ScanColumn>, options: Options) -> Self {
        Self { table, schema: Arc::new(schema_of(&columns)), columns, options }
    }

    /// The same scan with more columns to choose from.
    pub fn with_columns(&self, more: impl IntoIterator<Item = ScanColumn>) -> Self {
        Self::new(
            Arc::clone(&self.table),
            self.columns.iter().cloned().chain(more).collect(),
            self.options.clone(),
        )
    }

    pub fn plan(
        &self,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<ScanSpec> {
        let settings = Settings::from_options(&self.options)?;
        let prune = self.options.flag(options::PRUNING);
        let mut files = self.table.files.clone();
        let mut undecided = Vec::new();
        for filter in filters {
            if !(prune && self.prune_by_constants(&mut files, filter, &settings)) {
                undecided.push(filter);
            }
        }
        let mut columns = projection.map_or_else(
            || self.columns.clone(),
            |picked| picked.iter().map(|index| self.columns[*index].clone()).collect(),
        );
        let outputs = columns.len();
        for column in self.used_by(&undecided) {
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        let is_read = |source: &Source| {
            !source.is_content() || columns.iter().any(|column| column.source == *source)
        };
        let mut spec = ScanSpec {
            table: self.table.reference.clone(),
            files: Vec::new(),
            morsels: Vec::new(),
            every_column: self.table.columns.iter().all(|column| is_read(&column.source)),
            outputs,
            filters: undecided.into_iter().map(Term::from_expr).collect::<Result<_>>()?,
            columns,
            limit,
            is_parquet: self.table.files.first().is_some_and(|file| file.format == Format::Parquet),
            skipped_files: 0,
            skipped_bytes: self.table.bytes(),
            sampled: self.table.sampled,
            prune,
            split_size: self.options.number(options::SPLIT_SIZE),
        };
        let pruner = if prune {
            Pruner::new(compile(&spec.filters, &spec.columns, &settings)?, &spec.columns)
        } else {
            None
        };
        if let Some(pruner) = &pruner {
            let mut kept =
                pruner.keep_files(&files.iter().map(AsRef::as_ref).collect::<Vec<_>>()).into_iter();
            files.retain(|_| kept.next() != Some(false));
        }
        for file in files {
            let (parts, skipped) = self.parts(&file, pruner.as_ref(), spec.split_size)?;
            if !parts.is_empty() {
                spec.skipped_bytes -= file.file.identity.size.saturating_sub(skipped);
                spec.morsels.extend(parts.into_iter().map(|(part, bytes)| Morsel {
                    file: spec.files.len(),
                    part,
                    bytes,
                }));
                spec.files.push(file);
            }
        }
        spec.skipped_files = self.table.files.len() - spec.files.len();
        Ok(spec)
    }

    fn used_by(&self, filters: &[&Expr]) -> Vec<ScanColumn> {
        let names: Vec<_> = filters
            .iter()
            .flat_map(|filter| filter.column_refs())
            .map(|column| column.name())
            .collect();
        self.columns
            .iter()
            .filter(|column| names.contains(&column.name.as_str()))
            .cloned()
            .collect()
    }

    /// Drops the files that `filter` rules out by the columns that have one value in each file,
    /// whatever expression it is. True if that settles the filter for the rest.
    fn prune_by_constants(
        &self,
        files: &mut Vec<Arc<TableFile>>,
        filter: &Expr,
        settings: &Settings,
    ) -> bool {
        let values = |column: &ScanColumn| {
            let texts = files
                .iter()
                .map(|file| constant(file, &column.source))
                .collect::<Option<StringViewArray>>()?;
            cast(&(Arc::new(texts) as ArrayRef), &column.data_type, &Settings::FIXED).ok()
        };
        let (columns, arrays): (Vec<_>, Vec<_>) = self
            .used_by(&[filter])
            .into_iter()
            .filter_map(|column| values(&column).map(|array| (column, array)))
            .unzip();
        let implied = weaken(filter, &columns);
        let evaluate = || {
            let size = RecordBatchOptions::new().with_row_count(Some(files.len()));
            let batch =
                RecordBatch::try_new_with_options(Arc::new(schema_of(&columns)), arrays, &size)?;
            Result::<_>::Ok(conjunction_mask(
                &compile(&[Term::from_expr(&implied)?], &columns, settings)?,
                &batch,
            )?)
        };
        // An error is left for the rows to raise, if any that matter do.
        let Some(matches) = (!columns.is_empty()).then(evaluate).and_then(Result::ok) else {
            return false;
        };
        let mut matches = matches.iter();
        files.retain(|_| matches.next() == Some(Some(true)));
        implied == *filter
    }

    /// The parts of a file that are worth reading with their sizes, and the size of the others.
    fn parts(
        &self,
        file: &TableFile,
        pruner: Option<&Pruner>,
        split_size: u64,
    ) -> Result<(Vec<Part>, u64)> {
        let size = file.file.identity.size;
        Ok(match file.format {
            Format::Parquet => {
                let footer = Footer::load(&self.table.storage, &file.file)?;
                let groups = footer.metadata().row_groups();
                let kept =
                    pruner.map(|pruner| pruner.keep_row_groups(file, &footer, 0..groups.len()));
                let wanted = |index: &usize| {
                    groups[*index].num_rows() > 0 && kept.as_ref().is_none_or(|kept| kept[*index])
                };
                let size = |index: usize| groups[index].compressed_size().unsigned_abs();
                let (read, skipped): (Vec<_>, Vec<_>) = (0..groups.len()).partition(wanted);
                let read = read.into_iter().map(|index| (Some(index), size(index)));
                (read.collect(), skipped.into_iter().map(size).sum())
            }
            Format::Text(_) if size > split_size && file.file.compression().is_none() => {
                let count = Splits::count(file.layout.body, size, split_size);
                ((0..count).map(|index| (Some(index), size / count as u64)).collect(), 0)
            }
            _ => (vec![(None, size)], 0),
        })
    }
}

/// A condition on `columns` alone that holds wherever `filter` does.
fn weaken(filter: &Expr, columns: &[ScanColumn]) -> Expr {
    match filter {
        _ if filter
            .column_refs()
            .iter()
            .all(|used| columns.iter().any(|column| column.name == used.name)) =>
        {
            filter.clone()
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            weaken(left, columns).and(weaken(right, columns))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            weaken(left, columns).or(weaken(right, columns))
        }
        _ => lit(true),
    }
}

#[async_trait]
impl TableProvider for FileScan {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The scan applies every filter that it can carry, on the threads that read.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support =
            |filter: &&Expr| match !filter.is_volatile() && Term::from_expr(filter).is_ok() {
                true => TableProviderFilterPushDown::Exact,
                false => TableProviderFilterPushDown::Unsupported,
            };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let spec = self.plan(projection, filters, limit)?;
        let partitions = state.config().target_partitions();

        let rows = if partitions > 1 {
            self.table.estimated_rows() * spec.bytes() as f64 / self.table.bytes().max(1) as f64
        } else {
            0.0
        };
        let is_large = rows.ceil() > self.options.number(options::SLICE_TARGET) as f64;
        Ok(Arc::new(ScanExec::new(spec, &self.table.storage, &self.options, partitions, is_large)?))
    }
}
