//! Builds a scan's columns from text records. Fields that it does not use are never copied.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StringViewBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use kiri_common::{Error, Result, SqlState};
use kiri_exec::types::{self, Base};
use kiri_exec::{Settings, cast};

use super::guess::Guess;
use super::records::{Field, Record, Records};
use super::{Splits, TextLayout};
use crate::files::{FileReader, Window};
use crate::format::{Header, TextFormat};
use crate::scan::{Chunk, Chunks, Request, misfit};
use crate::table::Source;

/// `typed` is whether the field is a column under a detected header, where unquoted empty
/// text is NULL. A `nullValue` adds to that, and does not replace it.
pub(super) fn is_null(field: Field, format: &TextFormat, typed: bool) -> bool {
    !field.quoted
        && ((typed && field.text.is_empty()) || format.null_value.as_deref() == Some(field.text))
}

/// Reads one range of a file, or with no `part`, all of it.
pub fn read(
    reader: &FileReader,
    format: &TextFormat,
    layout: &TextLayout,
    part: Option<(&Splits, usize)>,
    request: &Request,
) -> Result<Chunks> {
    let mut records = match part {
        Some((splits, index)) => {
            splits.records(index, reader, format.dialect, &request.activity)?
        }
        None => {
            let mut window = Window::new(reader, layout.body)?;
            window.extend(request.block_size)?;
            window.skip_byte_order_mark()?;
            Records::new(window, format.dialect, u64::MAX, request.block_size)
        }
    };
    let mut builder = Builder::new(format, layout, request);
    Ok(Box::new(std::iter::from_fn(move || {
        (!records.is_finished()).then(|| builder.block(&mut records))
    })))
}

/// A builder that takes a typical morsel's values without growing.
fn strings() -> StringViewBuilder {
    StringViewBuilder::with_capacity(4096).with_fixed_block_size(1 << 15)
}

struct Column {
    name: String,
    data_type: DataType,
    /// The field that fills it, or `None` for the array of all fields.
    field: Option<usize>,
    /// Whether values must be checked against a type that was guessed from a sample.
    check: bool,
    values: StringViewBuilder,
    lengths: Vec<usize>,
}

struct Builder {
    format: TextFormat,
    /// The number of fields that the header names, if there is one.
    width: Option<usize>,
    columns: Vec<Column>,
}

impl Builder {
    fn new(format: &TextFormat, layout: &TextLayout, request: &Request) -> Self {
        let columns = request.columns.iter().map(|column| {
            let (name, field) = match &column.source {
                Source::Field(name) => (
                    name.as_str(),
                    Some(layout.names.iter().position(|own| own == name).unwrap_or(ABSENT)),
                ),
                Source::Item(index) => ("columns", Some(*index)),
                _ => ("columns", None),
            };
            let check = request.sampled && field.is_some() && column.data_type != types::TEXT;
            Column {
                name: name.to_owned(),
                data_type: column.data_type.clone(),
                field,
                check,
                values: strings(),
                lengths: Vec::new(),
            }
        });
        Self {
            format: format.clone(),
            width: Some(layout.names.len()).filter(|width| *width > 0),
            columns: columns.collect(),
        }
    }

    fn block(&mut self, records: &mut Records) -> Result<Chunk> {
        let last_wanted = self
            .columns
            .iter()
            .map(|column| column.field.map_or(usize::MAX, |field| field + 1))
            .max()
            .unwrap_or(0);
        let wanted = if self.width.is_some() { usize::MAX } else { last_wanted };
        let (mut scratch, mut padding, width) = (String::new(), 0, self.width.unwrap_or(0));
        let lines = records.read(wanted, usize::MAX, |record| {
            if record.is_padding(width) {
                padding += 1;
                return Ok(());
            }
            self.append(record, &mut scratch)
        })?;
        let rows = lines - padding;
        let finish = |column: &mut Column| {
            let values: ArrayRef = Arc::new(column.values.finish());
            column.values = strings();
            if column.field.is_some() {
                return cast(&values, &column.data_type, &Settings::FIXED);
            }
            let offsets = OffsetBuffer::from_lengths(column.lengths.drain(..));
            Ok(Arc::new(ListArray::try_new(
                types::element_field(types::TEXT, Base::Zero),
                offsets,
                values,
                None,
            )?) as ArrayRef)
        };
        let columns = self.columns.iter_mut().map(finish).collect::<Result<_>>();
        let path = &records.window.reader.file().path;
        Ok(Chunk {
            columns: columns.map_err(|error| error.context(format_args!("file \"/{path}\"")))?,
            rows,
        })
    }

    #[inline]
    fn append(&mut self, record: &Record, scratch: &mut String) -> Result<()> {
        if let Some(width) = self.width
            && (width..record.len()).any(|index| {
                record.field(index, scratch).is_some_and(|field| !field.text.is_empty())
            })
        {
            let message =
                format!("the record has {} fields, but the header has {width}", record.len());
            return Err(Error::new(SqlState::BAD_FILE_FORMAT, message)
                .hint("Quote the values that hold the delimiter, or read the lines as they are through columns[0], columns[1] and so on."));
        }
        let pads = self.format.header == Header::Extract;
        let typed = self.width.is_some() && !pads;
        for column in &mut self.columns {
            let Some(index) = column.field else {
                column.lengths.push(record.len());
                for index in 0..record.len() {
                    let field = record
                        .field(index, scratch)
                        .filter(|field| !is_null(*field, &self.format, false));
                    column.values.append_option(field.map(|field| field.text));
                }
                continue;
            };
            match record.field(index, scratch) {
                Some(field) if is_null(field, &self.format, typed) => column.values.append_null(),
                Some(field) if column.check && !Guess::of(field.text).fits(&column.data_type) => {
                    let way_out = "read every column as text with table(dfs.`path`(type => 'text', extractHeader => true))";
                    return Err(misfit(
                        &format!("value \"{}\"", field.text),
                        &column.name,
                        &column.data_type,
                        way_out,
                    ));
                }
                Some(field) => column.values.append_value(field.text),
                None if pads && index != ABSENT => column.values.append_value(""),
                None => column.values.append_null(),
            }
        }
        Ok(())
    }
}

/// The field of a column that this file does not have.
const ABSENT: usize = usize::MAX - 1;
