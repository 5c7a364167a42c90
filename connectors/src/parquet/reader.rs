//! Reads the needed columns of one row group, page by page, as the table's types.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, FieldRef};
use kiri_common::Result;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::file::metadata::RowGroupMetaData;

use super::Footer;
use super::conform::conform;
use super::footer::decoding;
use super::pages::{Failure, Pages};
use super::quirks::unshifted;
use super::ranges::byte_ranges;
use crate::files::FileReader;
use crate::scan::{Chunk, Chunks, Request};
use crate::table::{BATCH_VALUES, Source};

/// Rows that are long or very wide come in smaller batches.
fn batch_rows(group: &RowGroupMetaData, mask: &ProjectionMask, request: &Request) -> usize {
    const BATCH_BYTES: f64 = 32e6;
    let read = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
    let bytes: f64 = read.map(|(_, column)| column.uncompressed_size() as f64).sum();
    let by_length = (BATCH_BYTES / bytes.max(1.0) * group.num_rows() as f64) as usize;
    request.batch_rows.min(by_length).min(BATCH_VALUES / request.columns.len().max(1)).max(1)
}

pub fn read(
    reader: &FileReader,
    footer: &Footer,
    group: usize,
    selection: Option<RowSelection>,
    request: &Request,
) -> Result<Chunks> {
    let (file, metadata) = (reader.file().clone(), Arc::clone(footer.decoder.metadata()));
    let position = |source: &Source| match source {
        Source::Field(name) if !request.lacks.contains(name) => {
            footer.find(name).map(|(position, _)| position)
        }
        _ => None,
    };
    let positions: Vec<_> = request.columns.iter().map(|column| position(&column.source)).collect();
    let failure = Failure::default();
    let mut batches = decoding(&file, format_args!("row group {group}"), || {
        let roots = positions.iter().flatten().copied();
        let mask = ProjectionMask::roots(footer.decoder.parquet_schema(), roots);
        let index = metadata.offset_index().and_then(|groups| groups.get(group));
        let is_indexed = index.is_some_and(|columns| !columns.is_empty());
        let reader = reader.expecting(|| byte_ranges(&metadata, group, &mask, selection.as_ref()));
        let pages = Pages { reader, is_indexed, failure: failure.clone() };
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(pages, footer.decoder.clone())
                .with_batch_size(batch_rows(metadata.row_group(group), &mask, request))
                .with_projection(mask)
                .with_row_groups(vec![group]);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }
        builder.build()
    })?;
    let fields = positions.into_iter().map(|position| footer.meant.get(position?).cloned());
    let columns: Vec<_> =
        fields.zip(request.columns.iter().map(|column| column.data_type.clone())).collect();
    let activity = Arc::clone(&request.activity);
    let mut next = move || {
        let Some(batch): Option<RecordBatch> =
            decoding(&file, format_args!("row group {group}"), || batches.next().transpose())
                .map_err(|error| failure.or(error))?
        else {
            return Ok(None);
        };
        let column = |(field, to): &(Option<FieldRef>, DataType)| {
            let found =
                field.as_ref().and_then(|own| Some((own, batch.column_by_name(own.name())?)));
            let Some((field, values)) = found else {
                return Ok(new_null_array(to, batch.num_rows()));
            };
            let mended = unshifted(values, &metadata);
            conform(mended.as_ref().unwrap_or(values), field.data_type(), to, &activity).map_err(
                |error| error.context(format_args!("file \"/{}\", row group {group}", file.path)),
            )
        };
        Ok(Some(Chunk {
            columns: columns.iter().map(column).collect::<Result<_>>()?,
            rows: batch.num_rows(),
        }))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}
