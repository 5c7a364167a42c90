//! Brings a file's values to the types of its table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array, new_null_array};
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Date32Type, FieldRef, Float32Type,
    Float64Type, Int64Type, Time64NanosecondType, TimeUnit, TimestampMicrosecondType,
};
use kiri_common::{Activity, Error, Result, SqlState};
use kiri_exec::{Settings, cast};
use parquet::file::metadata::ParquetMetaData;

use super::meaning::{interpret, strict_cast};
use super::quirks::unshifted;
use crate::files::FileReader;

/// Applies `change` to each leaf of `values`, with the type at the same place in `to`. That is
/// `Null` where `to` has no such place.
fn map_leaves(
    values: &ArrayRef,
    to: &DataType,
    change: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    fn parts(data_type: &DataType) -> &[FieldRef] {
        match data_type {
            DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
            DataType::Struct(members) => members,
            _ => &[],
        }
    }
    let (from, targets) = (values.data_type(), parts(to));
    if parts(from).is_empty() {
        return change(values, to);
    }
    let (data, mut fields, mut children) = (values.to_data(), Vec::new(), Vec::new());
    let mut is_changed = false;
    for (field, child) in parts(from).iter().zip(data.child_data()) {
        let target = match from {
            DataType::Struct(_) => targets.iter().find(|target| target.name() == field.name()),
            _ => targets.first(),
        };
        let (old, target) = (make_array(child.clone()), target.map(|target| target.data_type()));
        let new = map_leaves(&old, target.unwrap_or(&DataType::Null), change)?;
        is_changed |= !Arc::ptr_eq(&old, &new);
        fields.push(Arc::new(field.as_ref().clone().with_data_type(new.data_type().clone())));
        children.push(new.to_data());
    }
    let data_type = match (from, &fields[..]) {
        _ if !is_changed => return Ok(Arc::clone(values)),
        (DataType::List(_), [element]) => DataType::List(Arc::clone(element)),
        (DataType::Map(_, sorted), [entry]) => DataType::Map(Arc::clone(entry), *sorted),
        _ => DataType::Struct(fields.into()),
    };
    Ok(make_array(data.into_builder().data_type(data_type).child_data(children).build()?))
}

/// For one column of one row group.
pub(super) struct Conformer {
    /// The type that the decoded values stand for.
    pub meant: DataType,
    pub to: DataType,
    pub metadata: Arc<ParquetMetaData>,
    pub activity: Arc<Activity>,
    pub file: FileReader,
    pub group: usize,
}

impl Conformer {
    pub fn apply(&self, decoded: &ArrayRef) -> Result<ArrayRef> {
        let (mended, path) = (unshifted(decoded, &self.metadata), &self.file.file().path);
        conform(mended.as_ref().unwrap_or(decoded), &self.meant, &self.to, &self.activity).map_err(
            |error| error.context(format_args!("file \"/{path}\", row group {}", self.group)),
        )
    }

    pub fn nulls(&self, rows: usize) -> ArrayRef {
        new_null_array(&self.to, rows)
    }
}

/// `values` as they were decoded, which are `meant` as one type, as the type `to`.
fn conform(
    values: &ArrayRef,
    meant: &DataType,
    to: &DataType,
    activity: &Activity,
) -> Result<ArrayRef> {
    let values = match values.data_type() == meant {
        true => values,
        false => &map_leaves(values, meant, &interpret)?,
    };
    let values = map_leaves(values, to, &|leaf, to| prepare(leaf, to, activity))?;
    cast(&values, to, &Settings::FIXED).map(with_one_nan).map_err(|error| match to {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => error
            .detail(
                "Other files hold this column in nanoseconds, which reach only from 1677 to 2262.",
            )
            .hint("Read the files separately."),
        _ => error,
    })
}

/// Sees to it that the cast of a leaf to `to` loses nothing unnoticed.
fn prepare(values: &ArrayRef, to: &DataType, activity: &Activity) -> Result<ArrayRef> {
    if let (Some(integers), DataType::Float64) = (values.as_primitive_opt::<Int64Type>(), to)
        && let Some(long) = integers
            .iter()
            .flatten()
            .find(|integer| i128::from(*integer) != *integer as f64 as i128)
    {
        let message = format!(
            "value {long} would be rounded, since other files hold this column as double precision"
        );
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message)
            .hint("Read the files separately."));
    }
    if let Some(times) = values.as_primitive_opt::<Time64NanosecondType>()
        && times.iter().flatten().any(|nanos| nanos % 1000 != 0)
    {
        activity.notice("times of day with nanoseconds are cut to microseconds");
    }
    if has_infinity(values) {
        activity.notice(
            "infinite dates and timestamps are read as the earliest and the latest there are",
        );
    }
    match (values.data_type(), to) {
        // Some text columns are merely unannotated bytes in older files.
        (DataType::Binary, DataType::Utf8View) => strict_cast(values, to),
        _ => Ok(Arc::clone(values)),
    }
}

/// DuckDB writes them as the largest number and its negative.
fn has_infinity(values: &ArrayRef) -> bool {
    fn has<T: ArrowPrimitiveType>(values: &ArrayRef, most: T::Native) -> bool {
        let is_one =
            |any, value: &T::Native| any | (*value == most) | (*value == most.neg_wrapping());
        values.as_primitive_opt::<T>().is_some_and(|own| own.values().iter().fold(false, is_one))
    }
    has::<Date32Type>(values, i32::MAX) || has::<TimestampMicrosecondType>(values, i64::MAX)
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
