//! Reads the needed columns of one row group, page by page, as the table's types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type, Time64NanosecondType};
use kiri_common::{Error, Result, SqlState};
use kiri_exec::{Settings, cast};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};

use super::Footer;
use super::footer::decoding;
use super::quirks::unshifted;
use crate::files::FileReader;
use crate::scan::{Chunk, Chunks, Request};
use crate::table::Source;

pub fn read(
    reader: &FileReader,
    footer: &Footer,
    group: usize,
    selection: Option<RowSelection>,
    request: &Request,
) -> Result<Chunks> {
    let (file, metadata) = (reader.file().clone(), Arc::clone(footer.0.metadata()));
    let field = |source: &Source| {
        if let Source::Field(name) = source {
            footer.find(name).map(|(at, own)| (at, own.to_owned()))
        } else {
            None
        }
    };
    let columns: Vec<_> = request
        .columns
        .iter()
        .map(|column| (field(&column.source), column.data_type.clone()))
        .collect();
    let mut batches = decoding(&file, format_args!("row group {group}"), || {
        let roots =
            columns.iter().filter_map(|(field, _)| field.as_ref().map(|(position, _)| *position));
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(reader.clone(), footer.0.clone())
                .with_projection(ProjectionMask::roots(footer.0.parquet_schema(), roots))
                .with_row_groups(vec![group])
                .with_batch_size(request.batch_rows);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }
        builder.build()
    })?;
    let mut next = move || {
        let Some(batch): Option<RecordBatch> =
            decoding(&file, format_args!("row group {group}"), || batches.next().transpose())?
        else {
            return Ok(None);
        };
        let column = |(field, to): &(Option<(usize, String)>, DataType)| match field
            .as_ref()
            .and_then(|(_, name)| batch.column_by_name(name))
        {
            Some(values) => conform(unshifted(values, &metadata).as_ref().unwrap_or(values), to)
                .map_err(|error| {
                    error.context(format_args!("file \"/{}\", row group {group}", file.path))
                }),
            None => Ok(new_null_array(to, batch.num_rows())),
        };
        Ok(Some(Chunk {
            columns: columns.iter().map(column).collect::<Result<_>>()?,
            rows: batch.num_rows(),
        }))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// An integer in `values`, at any depth, that would be rounded on its way to the type `to`.
fn rounded(values: &ArrayRef, to: &DataType) -> Option<i64> {
    match to {
        DataType::Float64 => {
            let mut integers = values.as_primitive_opt::<Int64Type>()?.iter().flatten();
            integers.find(|integer| i128::from(*integer) != *integer as f64 as i128)
        }
        DataType::List(element) => {
            rounded(values.as_list_opt::<i32>()?.values(), element.data_type())
        }
        DataType::Struct(members) => members.iter().find_map(|member| {
            rounded(values.as_struct_opt()?.column_by_name(member.name())?, member.data_type())
        }),
        _ => None,
    }
}

fn conform(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if let Some(long) = rounded(values, to) {
        let message = format!(
            "value {long} would be rounded, since other files hold this column as double precision"
        );
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message)
            .hint("Read the files separately."));
    }
    if let Some(times) = values.as_primitive_opt::<Time64NanosecondType>()
        && times.iter().flatten().any(|nanos| nanos % 1000 != 0)
    {
        return Err(Error::unsupported("a time of day with nanoseconds")
            .hint("Leave the column out of the query."));
    }
    // Some text columns are merely unannotated bytes in older files.
    let values = match (values.data_type(), to) {
        (DataType::Binary, DataType::Utf8View) => {
            &arrow::compute::cast_with_options(values, to, &STRICT)?
        }
        _ => values,
    };
    cast(values, to, &Settings::FIXED).map(with_one_nan)
}

/// Arrow sorts a NaN with its sign bit set below every number, and apart from other NaNs.
pub fn with_one_nan(values: ArrayRef) -> ArrayRef {
    macro_rules! one_nan {
        ($arrow:ty, $nan:expr) => {
            if let Some(floats) = values.as_primitive_opt::<$arrow>()
                && floats.values().iter().fold(false, |any, value| any | value.is_nan())
            {
                return Arc::new(
                    floats.unary::<_, $arrow>(|value| if value.is_nan() { $nan } else { value }),
                );
            }
        };
    }
    one_nan!(Float32Type, f32::NAN);
    one_nan!(Float64Type, f64::NAN);
    values
}

const STRICT: arrow::compute::CastOptions = arrow::compute::CastOptions {
    safe: false,
    format_options: arrow::util::display::FormatOptions::new(),
};
