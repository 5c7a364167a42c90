//! Writes one data file, as Parquet, JSON or text.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{SortOptions, sort_limit};
use arrow::datatypes::{Field, Schema, SchemaRef, UInt64Type};
use kiri_common::{Error, Options, Result, options};
use kiri_exec::calendar::Zone;
use kiri_exec::json::{JsonWriter, write_string};
use kiri_exec::text::{TextWriter, value_to_text};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use serde::{Deserialize, Serialize};

use super::destination::Unsynced;
use super::manifest::{StoredBits, StoredBounds, StoredColumn, StoredFile};
use super::{WriteSpec, fault};
use crate::format::{Format, Header, TextFormat};
use crate::parquet::row_group_bounds;
use crate::{Storage, bitmaps};

/// Small enough that a file gives several threads work, and a filter something to skip.
const ROW_GROUP_ROWS: usize = 1 << 17;

/// Past this, Snappy on plain values is about as small, and spares a cache miss for each.
const MAX_DICTIONARY_VALUES: usize = 8192;

/// The options that shape written files.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Style {
    compression: String,
    block_size: usize,
    page_size: usize,
    /// Sorted tables get shorter pages, so that a filter can skip more.
    pub page_rows: Option<usize>,
    force_quotes: bool,
    bare_nan: bool,
    skip_nulls: bool,
    one_line: bool,
}

impl Style {
    pub fn new(options: &Options) -> Self {
        Self {
            compression: options.text(options::PARQUET_COMPRESSION).to_owned(),
            block_size: options.number(options::PARQUET_BLOCK_SIZE) as usize,
            page_size: options.number(options::PARQUET_PAGE_SIZE) as usize,
            page_rows: None,
            force_quotes: options.flag(options::TEXT_FORCE_QUOTES),
            bare_nan: options.flag(options::JSON_WRITE_NAN),
            skip_nulls: options.flag(options::JSON_SKIP_NULLS),
            one_line: options.flag(options::JSON_UGLIFY),
        }
    }
}

pub fn file_schema(columns: &[StoredColumn]) -> SchemaRef {
    let field = |column: &StoredColumn| {
        let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), column.id.to_string())]);
        Field::new(&column.name, column.data_type.clone(), true).with_metadata(id)
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

pub struct FileWriter {
    spec: Arc<WriteSpec>,
    name: String,
    rows: u64,
    /// The bytes of the lines so far.
    printed: usize,
    output: Output,
    unsynced: Unsynced,
    bits: Option<bitmaps::Builder>,
}

enum Output {
    Parquet(Box<ArrowWriter<File>>),
    Lines(BufWriter<File>),
}

fn write_failed(error: &io::Error) -> Error {
    Error::io("write a file of the table", error)
}

fn encode_failed(error: ParquetError) -> Error {
    match &error {
        ParquetError::External(cause) if let Some(error) = cause.downcast_ref() => {
            write_failed(error)
        }
        other => Error::unsupported("storing these columns in Parquet").detail(other.to_string()),
    }
}

/// Whether a dictionary would only add work and bytes, going by a column's first values.
fn is_mostly_distinct(values: &ArrayRef) -> bool {
    let sample = values.slice(0, values.len().min(2048));
    let data = sample.to_data();
    let mut counts = datafusion::common::HashMap::<&[u8], usize>::new();
    let mut count = |value| *counts.entry(value).or_default() += 1;
    match (sample.as_string_view_opt(), sample.data_type().primitive_width(), data.buffers()) {
        (Some(texts), ..) => texts.iter().flatten().map(str::as_bytes).for_each(&mut count),
        (None, Some(width), [bytes]) => bytes.chunks(width).take(sample.len()).for_each(&mut count),
        _ => {}
    }
    // Chao's estimate of the values not seen yet, which a few very common ones do not sway.
    let seen = |times| counts.values().filter(|count| **count == times).count();
    seen(1).pow(2) / (2 * seen(2).max(1)) > MAX_DICTIONARY_VALUES
}

fn properties(spec: &WriteSpec, sample: Option<&RecordBatch>) -> WriterProperties {
    let compression = match spec.style.compression.as_str() {
        "snappy" => Compression::SNAPPY,
        "zstd" => Compression::ZSTD(Default::default()),
        "gzip" => Compression::GZIP(Default::default()),
        "brotli" => Compression::BROTLI(Default::default()),
        "lz4" => Compression::LZ4_RAW,
        _ => Compression::UNCOMPRESSED,
    };
    let mut builder = WriterProperties::builder()
        .set_created_by(format!("kiri version {}", env!("CARGO_PKG_VERSION")))
        .set_compression(compression)
        .set_coerce_types(true)
        .set_data_page_size_limit(spec.style.page_size)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    if let Some(rows) = spec.style.page_rows {
        builder = builder.set_data_page_row_count_limit(rows).set_write_batch_size(rows.min(1024));
    }
    for (column, values) in
        spec.columns.iter().zip(sample.iter().flat_map(|sample| sample.columns()))
    {
        if is_mostly_distinct(values) {
            builder = builder
                .set_column_dictionary_enabled(ColumnPath::from(column.name.as_str()), false);
        }
    }
    builder.build()
}

impl FileWriter {
    /// `sample` holds the first rows to come, by which encodings are chosen.
    pub fn create(spec: &Arc<WriteSpec>, name: &str, sample: Option<&RecordBatch>) -> Result<Self> {
        let mut unsynced = Unsynced::default();
        let file =
            spec.destination.create(name, &mut unsynced).map_err(|error| write_failed(&error))?;
        let output = if spec.format == Format::Parquet {
            let options = ArrowWriterOptions::new()
                .with_properties(properties(spec, sample))
                .with_skip_arrow_metadata(true);
            Output::Parquet(Box::new(
                ArrowWriter::try_new_with_options(file, file_schema(&spec.columns), options)
                    .map_err(encode_failed)?,
            ))
        } else {
            let mut lines = BufWriter::with_capacity(1 << 16, file);
            if let Format::Text(format @ TextFormat { header: Header::Skip, .. }) = &spec.format {
                let mut line = String::new();
                text_record(
                    &mut line,
                    format,
                    spec.style.force_quotes,
                    spec.columns.iter().map(|column| Some(column.name.clone())),
                );
                lines.write_all(line.as_bytes()).map_err(|error| write_failed(&error))?;
            }
            Output::Lines(lines)
        };
        let predicates = spec.layout.key.active();
        let bits =
            (!predicates.is_empty()).then(|| bitmaps::Builder::new(spec.layout.id, &predicates));
        Ok(Self {
            spec: Arc::clone(spec),
            name: name.to_owned(),
            rows: 0,
            printed: 0,
            output,
            unsynced,
            bits,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        self.bits.iter_mut().for_each(|bits| bits.add(batch));
        match &mut self.output {
            Output::Parquet(writer) => writer.write(batch).map_err(encode_failed),
            Output::Lines(lines) => {
                let text = print(&self.spec, batch)?;
                self.printed += text.len();
                lines.write_all(text.as_bytes()).map_err(|error| write_failed(&error))
            }
        }
    }

    /// The memory that [`Self::flush`] would free.
    pub fn buffered_bytes(&self) -> usize {
        match &self.output {
            Output::Parquet(writer) => writer.memory_size(),
            Output::Lines(_) => 0,
        }
    }

    /// Ends the row group early.
    pub fn flush(&mut self) -> Result<()> {
        match &mut self.output {
            Output::Parquet(writer) => writer.flush().map_err(encode_failed),
            Output::Lines(_) => Ok(()),
        }
    }

    pub fn is_full(&self) -> bool {
        let most = self.spec.destination.max_file_bytes().unwrap_or(usize::MAX);
        match &self.output {
            Output::Parquet(writer) => {
                writer.bytes_written() + writer.in_progress_size()
                    >= self.spec.style.block_size.min(most)
            }
            Output::Lines(_) => self.printed >= most,
        }
    }

    /// Gives the file's entry for the manifest, and what the caller must sync.
    pub fn finish(mut self, key: Vec<Option<String>>) -> Result<(StoredFile, Unsynced)> {
        fault::step().map_err(|error| write_failed(&error))?;
        let mut bits = None;
        let (metadata, bounds) = match self.output {
            Output::Parquet(mut writer) => {
                let metadata = writer.finish().map_err(encode_failed)?;
                if let Some(builder) = self.bits {
                    let groups =
                        metadata.row_groups().iter().map(|group| group.num_rows() as usize);
                    let bitmaps = builder.finish(groups.collect(), String::new());
                    let (name, layout) = (format!("{}.bits", self.name), self.spec.layout.id);
                    let bytes = bitmaps.encode()?;
                    (self.spec.destination.create(&name, &mut self.unsynced))
                        .and_then(|mut file| fault::step().and_then(|()| file.write_all(&bytes)))
                        .map_err(|error| write_failed(&error))?;
                    bits =
                        Some(StoredBits { layout, name, matches: bitmaps.matches(), staged: None });
                }
                let schema = file_schema(&self.spec.columns);
                (
                    writer.inner().metadata(),
                    self.spec
                        .columns
                        .iter()
                        .filter_map(|column| file_bounds(&metadata, &schema, column))
                        .collect(),
                )
            }
            Output::Lines(mut lines) => {
                (lines.flush().and_then(|()| lines.get_ref().metadata()), Vec::new())
            }
        };
        let bytes = metadata.map_err(|error| write_failed(&error))?.len();
        let (name, rows) = (self.name, self.rows);
        Ok((
            StoredFile { name, rows, bytes, key, bounds, run: None, bits, staged: None },
            self.unsynced,
        ))
    }

    pub fn finish_synced(self, key: Vec<Option<String>>, storage: &Storage) -> Result<StoredFile> {
        let (file, unsynced) = self.finish(key)?;
        unsynced.sync(storage).map(|()| file)
    }
}

fn file_bounds(
    metadata: &ParquetMetaData,
    schema: &Schema,
    column: &StoredColumn,
) -> Option<StoredBounds> {
    let groups =
        row_group_bounds(metadata, schema, metadata.row_groups(), &column.name, &column.data_type)?;
    // NULLs sort first, so one row group without a bound leaves the file without one.
    let extreme = |bounds: &ArrayRef, descending| {
        let first =
            sort_limit(bounds, Some(SortOptions { descending, nulls_first: true }), Some(1))
                .ok()
                .filter(|first| !first.is_empty())?;
        value_to_text(&first, 0, Zone::UTC).ok()?
    };
    let nulls = groups.nulls.as_primitive_opt::<UInt64Type>()?.iter().sum();
    Some(StoredBounds {
        column: column.id,
        min: extreme(&groups.min, false),
        max: extreme(&groups.max, true),
        nulls,
    })
}

/// The rows of `batch` as JSON or text.
fn print(spec: &WriteSpec, batch: &RecordBatch) -> Result<String> {
    let (style, mut out) = (&spec.style, String::new());
    if let Format::Text(format) = &spec.format {
        let columns = batch
            .columns()
            .iter()
            .map(|values| TextWriter::new(values, Zone::UTC))
            .collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            text_record(
                &mut out,
                format,
                style.force_quotes,
                columns.iter().map(|column| column.get(row)),
            );
        }
        return Ok(out);
    }
    let columns = batch
        .columns()
        .iter()
        .map(|values| JsonWriter::new(values, Zone::UTC, style.bare_nan))
        .collect::<Result<Vec<_>>>()?;
    let (indent, colon, close) =
        if style.one_line { ("", ":", "}\n") } else { ("\n  ", ": ", "\n}\n") };
    for row in 0..batch.num_rows() {
        out.push('{');
        let members = spec
            .columns
            .iter()
            .zip(&columns)
            .filter(|(_, values)| !(style.skip_nulls && values.is_null(row)));
        for (position, (column, values)) in members.enumerate() {
            out.extend([if position > 0 { "," } else { "" }, indent]);
            write_string(&mut out, &column.name);
            out.push_str(colon);
            values.write(row, &mut out);
        }
        out.push_str(close);
    }
    Ok(out)
}

/// Empty text is quoted, so that it reads back apart from NULL.
fn text_record(
    out: &mut String,
    format: &TextFormat,
    force_quotes: bool,
    values: impl Iterator<Item = Option<String>>,
) {
    let delimiter = char::from(format.dialect.delimiter);
    for (position, value) in values.enumerate() {
        if position > 0 {
            out.push(delimiter);
        }
        match value {
            None => out.push_str(format.null_value.as_deref().unwrap_or_default()),
            Some(text)
                if force_quotes
                    || text.is_empty()
                    || text.contains([delimiter, '"', '\n', '\r', '\u{feff}'])
                    || Some(&text) == format.null_value.as_ref() =>
            {
                out.extend(["\"", &text.replace('"', "\"\""), "\""]);
            }
            Some(text) => out.push_str(&text),
        }
    }
    out.push('\n');
}
