//! Mends what some old writers got wrong.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Date32Type;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

/// Drill before 1.9 added the Julian day of 1970 where it should have subtracted it.
const DRILL_SHIFT: i32 = 2 * 2_440_588;
/// Where that puts the year 1. It is the year 13365, so no date that anyone means is taken for one.
const FIRST_SHIFTED_DAY: i32 = DRILL_SHIFT - 719_162;

/// Whether Drill may have written the file before its dates were right. The first releases left
/// no mark beyond that of the library that they wrote with.
fn may_shift_dates(metadata: &ParquetMetaData) -> bool {
    let file = metadata.file_metadata();
    let has = |key: &str| {
        file.key_value_metadata().is_some_and(|pairs| pairs.iter().any(|pair| pair.key == key))
    };
    let is_right = has("is.date.correct") || has("drill-writer.version");
    !is_right
        && (has("drill.version")
            || file.created_by().is_none_or(|writer| writer.starts_with("parquet-mr")))
}

/// `values` with their dates set right, if any are shifted.
pub(super) fn unshifted(values: &ArrayRef, metadata: &ParquetMetaData) -> Option<ArrayRef> {
    let days = values.as_primitive_opt::<Date32Type>().filter(|_| may_shift_dates(metadata))?;
    let is_shifted = |day: i32| day >= FIRST_SHIFTED_DAY;
    let mend =
        || days.unary::<_, Date32Type>(|day| if is_shifted(day) { day - DRILL_SHIFT } else { day });
    days.iter().flatten().any(is_shifted).then(|| Arc::new(mend()) as _)
}

/// Some writers say "no dictionary" with an offset of zero, where the file's magic number is.
pub(super) fn without_zero_offsets(
    metadata: &Arc<ParquetMetaData>,
) -> Result<Arc<ParquetMetaData>> {
    let is_zero = |column: &ColumnChunkMetaData| column.dictionary_page_offset() == Some(0);
    if !metadata.row_groups().iter().flat_map(RowGroupMetaData::columns).any(is_zero) {
        return Ok(Arc::clone(metadata));
    }
    let column = |column: &ColumnChunkMetaData| {
        let offset = column.dictionary_page_offset().filter(|_| !is_zero(column));
        column.clone().into_builder().set_dictionary_page_offset(offset).build()
    };
    let group = |group: &RowGroupMetaData| {
        let columns = group.columns().iter().map(column).collect::<Result<_>>()?;
        group.clone().into_builder().set_column_metadata(columns).build()
    };
    let groups = metadata.row_groups().iter().map(group).collect::<Result<_>>()?;
    Ok(Arc::new(ParquetMetaData::clone(metadata).into_builder().set_row_groups(groups).build()))
}
