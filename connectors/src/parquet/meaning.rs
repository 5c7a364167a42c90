//! What a file's columns mean, where the decoder gives only their bytes or numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, StringViewArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, IntervalMonthDayNano, TimeUnit};
use kiri_common::{Error, Result, SqlState};
use kiri_exec::types::{INTERVAL, TEXT};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::FileMetaData;
use uuid::Uuid;

pub(super) const UUID_BYTES: DataType = DataType::FixedSizeBinary(16);

/// `fields` with the type of each leaf replaced, in the order of the file's columns.
fn with_leaves(fields: &Fields, replace: &mut dyn FnMut(&DataType) -> DataType) -> Fields {
    fn walk(field: &Field, replace: &mut dyn FnMut(&DataType) -> DataType) -> Field {
        let mut inner = |field| Arc::new(walk(field, replace));
        field.clone().with_data_type(match field.data_type() {
            DataType::List(element) => DataType::List(inner(element)),
            DataType::LargeList(element) => DataType::LargeList(inner(element)),
            DataType::FixedSizeList(element, size) => {
                DataType::FixedSizeList(inner(element), *size)
            }
            DataType::Map(entry, sorted) => DataType::Map(inner(entry), *sorted),
            DataType::Struct(members) => DataType::Struct(with_leaves(members, replace)),
            leaf => replace(leaf),
        })
    }
    fields.iter().map(|field| walk(field, replace)).collect()
}

/// What to ask the decoder for in place of its own `fields`: strings as views, and INT96 in
/// microseconds, since nanoseconds would overflow outside the years 1677 to 2262.
pub(super) fn decoded_fields(fields: &Fields, file: &FileMetaData) -> Fields {
    let mut columns = file.schema_descr().columns().iter();
    with_leaves(fields, &mut |leaf| match columns.next().map(|column| column.physical_type()) {
        Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ if *leaf == DataType::Utf8 => TEXT,
        _ => leaf.clone(),
    })
}

/// The types that the `decoded` ones stand for. Parquet has no annotation for a duration, so that
/// alone is taken from the notes of an Arrow writer.
pub(super) fn meant_fields(decoded: &Fields, file: &FileMetaData) -> Fields {
    let mut noted = Vec::new();
    if let Ok(schema) = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()) {
        with_leaves(schema.fields(), &mut |leaf| {
            noted.push(leaf.clone());
            DataType::Null
        });
    }
    if noted.len() != file.schema_descr().num_columns() {
        noted.clear();
    }
    let (mut columns, mut noted) = (file.schema_descr().columns().iter(), noted.into_iter());
    with_leaves(decoded, &mut |leaf| {
        let (Some(column), noted) = (columns.next(), noted.next()) else { return leaf.clone() };
        match (column.converted_type(), column.logical_type_ref(), noted) {
            (ConvertedType::INTERVAL, ..) => INTERVAL,
            (ConvertedType::ENUM, ..) => TEXT,
            (_, Some(LogicalType::Uuid), _) if *leaf == UUID_BYTES => TEXT,
            (.., Some(duration @ DataType::Duration(_))) if *leaf == DataType::Int64 => duration,
            _ => leaf.clone(),
        }
    })
}

/// A decoded leaf as the type that it is `meant` as.
pub(super) fn interpret(values: &ArrayRef, meant: &DataType) -> Result<ArrayRef> {
    Ok(match (values.as_fixed_size_binary_opt(), meant) {
        _ if values.data_type() == meant => Arc::clone(values),
        (Some(uuids), DataType::Utf8View) => {
            let text = |bytes| Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string());
            Arc::new(uuids.iter().map(|bytes| text(bytes?)).collect::<StringViewArray>())
        }
        (Some(intervals), DataType::Interval(_)) => Arc::new(
            intervals.iter().map(|bytes| interval(bytes?)).collect::<IntervalMonthDayNanoArray>(),
        ),
        _ => strict_cast(values, meant)?,
    })
}

/// Months, days and milliseconds. The format calls them unsigned, but Drill and DuckDB write
/// negative intervals too.
fn interval(bytes: &[u8]) -> Option<IntervalMonthDayNano> {
    let &[months, days, millis] = bytes.as_chunks().0 else { return None };
    let [months, days, millis] = [months, days, millis].map(i32::from_le_bytes);
    Some(IntervalMonthDayNano::new(months, days, i64::from(millis) * 1_000_000))
}

/// For bytes that are text, and numbers that are durations.
pub(super) fn strict_cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(
        |_| {
            let message = "invalid byte sequence for encoding \"UTF8\" in a column of text";
            Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message)
        },
    )
}
