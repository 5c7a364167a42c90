//! Mends what some old writers got wrong.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Date32Type;
use parquet::basic::ConvertedType;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataBuilder, RowGroupMetaData,
};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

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

/// A footer that the decoder will read rightly.
pub(super) fn mended(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let (file, groups) = (metadata.file_metadata(), metadata.row_groups());
    // Some writers say "no dictionary" with an offset of zero, where the file's magic number is.
    let is_zero = |column: &ColumnChunkMetaData| column.dictionary_page_offset() == Some(0);
    // Some leave the total at zero, and the decoder makes no batch larger than that.
    let rows = groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    let is_interval = |column: &ColumnDescPtr| column.converted_type() == ConvertedType::INTERVAL;
    if rows == file.num_rows()
        && !file.schema_descr().columns().iter().any(is_interval)
        && !groups.iter().flat_map(RowGroupMetaData::columns).any(is_zero)
    {
        return Ok(metadata);
    }
    let column = |column: &ColumnChunkMetaData| {
        let offset = column.dictionary_page_offset().filter(|_| !is_zero(column));
        column.clone().into_builder().set_dictionary_page_offset(offset).build()
    };
    let group = |group: &RowGroupMetaData| {
        let columns = group.columns().iter().map(column).collect::<Result<_>>()?;
        group.clone().into_builder().set_column_metadata(columns).build()
    };
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(with_bare_intervals(
            &file.schema_descr().root_schema_ptr(),
        )?)),
        file.column_orders().cloned(),
    );
    let mended = ParquetMetaDataBuilder::new(file)
        .set_row_groups(groups.iter().map(group).collect::<Result<_>>()?)
        .set_column_index(metadata.column_index().cloned())
        .set_offset_index(metadata.offset_index().cloned());
    Ok(mended.build())
}

/// The decoder drops an interval's months, so it is told of nothing but twelve bytes.
fn with_bare_intervals(schema: &TypePtr) -> Result<TypePtr> {
    let info = schema.get_basic_info();
    Ok(Arc::new(match &**schema {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(with_bare_intervals).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { physical_type, type_length, .. }
            if info.converted_type() == ConvertedType::INTERVAL =>
        {
            let bytes = Type::primitive_type_builder(info.name(), *physical_type);
            bytes.with_length(*type_length).with_repetition(info.repetition()).build()?
        }
        _ => return Ok(Arc::clone(schema)),
    }))
}
