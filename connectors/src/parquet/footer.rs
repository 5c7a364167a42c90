//! Footers, and the one schema that the files of a table merge into.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use indexmap::IndexMap;
use kiri_common::{Activity, Error, Result, SqlState, same_name};
use kiri_exec::types::{self, Base, Family};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::schema::types::ColumnDescPtr;

use super::quirks::without_zero_offsets;
use crate::Storage;
use crate::cache::Cached;
use crate::files::{DataFile, FileReader};
use crate::table::{Columns, TableFile, respell};

pub struct Footer(pub(super) ArrowReaderMetadata);

impl Cached for Footer {
    fn bytes(&self) -> usize {
        self.metadata().memory_size()
    }
}

/// Runs a step of the Parquet decoder, which panics on some damage, and makes any failure name
/// the file and `place` in it.
pub(super) fn decoding<T, E: std::error::Error + 'static>(
    file: &DataFile,
    place: std::fmt::Arguments,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let damaged = |reason: &str| {
        let reason = reason.rsplit("Parquet error: ").next().unwrap_or(reason);
        Error::new(
            SqlState::BAD_FILE_FORMAT,
            format!("file \"/{}\", {place}: invalid Parquet: {reason}", file.path),
        )
    };
    match catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => result
            .map_err(|error| Error::find_in(&error).unwrap_or_else(|| damaged(&error.to_string()))),
        Err(_) => Err(damaged("the data is damaged")),
    }
}

impl Footer {
    pub fn load(storage: &Storage, file: &DataFile) -> Result<Arc<Self>> {
        storage.cache.get(file, String::new(), || {
            let reader = FileReader::open(storage, file)?;
            decoding(file, format_args!("footer"), || {
                // Types come from Parquet's own annotations, not from an Arrow writer's notes.
                let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
                let load = |options| ArrowReaderMetadata::load(&reader, options);
                // The rows can be read without a page index, so a bad one is passed over.
                let plain = load(options.clone().with_page_index_policy(PageIndexPolicy::Optional))
                    .or_else(|_| load(options.clone()))?;
                let fields = preferred_fields(
                    plain.schema().fields(),
                    &mut plain.parquet_schema().columns().iter(),
                );
                let options = options.with_schema(Arc::new(Schema::new(fields)));
                ArrowReaderMetadata::try_new(without_zero_offsets(plain.metadata())?, options)
                    .map(Self)
            })
        })
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.0.metadata()
    }

    /// The number of rows in each row group.
    pub fn group_rows(&self) -> Vec<usize> {
        self.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as usize).collect()
    }

    /// The position of a table's column among this file's, and the file's spelling of it.
    pub(super) fn find(&self, name: &str) -> Option<(usize, &str)> {
        let names =
            || self.0.schema().fields().iter().map(|field| field.name().as_str()).enumerate();
        names()
            .find(|(_, own)| *own == name)
            .or_else(|| names().find(|(_, own)| same_name(own, name)))
    }
}

/// Asks the decoder for strings as views, and for INT96 in microseconds, since nanoseconds
/// would overflow outside the years 1677 to 2262.
fn preferred_fields<'a>(
    fields: &Fields,
    leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>,
) -> Fields {
    fields.iter().map(|field| preferred(field, leaves)).collect()
}

fn preferred<'a>(field: &Field, leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Struct(members) => DataType::Struct(preferred_fields(members, leaves)),
        DataType::List(element) => DataType::List(Arc::new(preferred(element, leaves))),
        DataType::Map(entry, sorted) => DataType::Map(Arc::new(preferred(entry, leaves)), *sorted),
        leaf => match leaves.next().map(|column| column.physical_type()) {
            Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ if *leaf == DataType::Utf8 => types::TEXT,
            _ => leaf.clone(),
        },
    })
}

/// The type that holds the values of both without loss, which at worst is text.
pub fn merge_types(a: &DataType, b: &DataType) -> DataType {
    let families = (Family::of(a), Family::of(b));
    let exact_in_double = |side: &DataType| {
        side.is_floating() || types::digits(side).is_some_and(|(whole, scale)| whole + scale <= 15)
    };
    let merged = match (types::array_parts(a), types::array_parts(b), families) {
        _ if a == b => Some(a.clone()),
        (Some((a, base_a)), Some((b, base_b)), _) => Some(types::array_of(
            merge_types(a, b),
            if base_a == base_b { base_a } else { Base::Zero },
        )),
        (.., (Family::Struct, Family::Struct)) => {
            types::merge_structs(a, b, |a, b| Some(merge_types(a, b)))
        }
        // A file that happened to hold only whole numbers, beside files of doubles, is common.
        // The reader refuses a value that the double would round.
        _ if (a.is_floating() && (*b == DataType::Int64 || exact_in_double(b)))
            || (b.is_floating() && (*a == DataType::Int64 || exact_in_double(a))) =>
        {
            Some(DataType::Float64)
        }
        _ if a.is_floating() != b.is_floating()
            && families.0 != Family::Null
            && families.1 != Family::Null =>
        {
            None
        }
        _ => types::common_type(a, b),
    };
    merged.unwrap_or(types::TEXT)
}

/// The columns of all files, matched by name in any case.
pub fn describe(
    storage: &Storage,
    files: &[&mut TableFile],
    activity: &Activity,
) -> Result<Columns> {
    let mut columns = Columns { types: IndexMap::new(), sampled: false };
    let mut previous: Option<Arc<Footer>> = None;
    for TableFile { file, .. } in files.iter().map(|file| &**file) {
        activity.check()?;
        let footer = Footer::load(storage, file)?;
        let fields = footer.0.schema().fields();
        if previous.is_none_or(|previous| previous.0.schema().fields() != fields) {
            let mut names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
            respell(&mut names, &columns.types);
            for (name, field) in names.iter().zip(fields) {
                columns.add(name, &types::canonical_from_file(field.data_type()));
            }
        }
        previous = Some(footer);
    }
    Ok(columns)
}
