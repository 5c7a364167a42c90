//! A table: the files at a path, and the columns that they have together.

mod folders;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::io::Read;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use kiri_common::{Activity, Error, Options, Result, SqlState, options, same_name};
use kiri_exec::types::{self, Base};
use serde::{Deserialize, Serialize};

pub use self::folders::constant;
use crate::files::{DataFile, FileReader, Found, Identity, Place, Sight};
use crate::format::{Format, Header};
use crate::statistics::Analysis;
use crate::stored::{Snapshot, StoredColumn};
use crate::text::TextLayout;
use crate::{ScanColumn, Storage, Workspace, json, parquet, text};

/// A table as a query names it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TableRef {
    pub workspace: Workspace,
    pub path: String,
    /// The arguments of `table(...)`, their names in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, String>,
    /// Whether the query names `columns`, which asks for Drill's reading of text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub as_columns: bool,
}

/// Where a column's values come from.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// A column of the files, by name.
    Field(String),
    /// All fields of a text record.
    Columns,
    /// One field of a text record.
    Item(usize),
    /// The name of the folder at this depth.
    Folder(usize),
    /// The value of the `key=value` folder with this key.
    Key(String),
    /// `filename` or one of its kin.
    File(String),
    /// Where a row lies in its stored table: see [`Source::position`].
    Position,
}

impl Source {
    pub(crate) const ROW_BITS: u32 = 40;

    /// The file in the manifest, and the row in that file, that a [`Self::Position`] stands for.
    pub fn position(value: i64) -> (usize, usize) {
        ((value >> Self::ROW_BITS) as usize, (value & ((1 << Self::ROW_BITS) - 1)) as usize)
    }

    /// Whether the values are read from inside the file, and not from its path.
    pub fn is_content(&self) -> bool {
        matches!(self, Self::Field(_) | Self::Columns | Self::Item(_))
    }
}

/// As a plan shows it.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) | Self::Key(name) | Self::File(name) => write!(f, "`{name}`"),
            Self::Columns => f.write_str("`columns`"),
            Self::Position => f.write_str("position"),
            Self::Item(index) => write!(f, "`columns`[{index}]"),
            Self::Folder(depth) => write!(f, "`dir{depth}`"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct TableColumn {
    pub name: String,
    pub data_type: DataType,
    pub source: Source,
    /// Left out of `*`.
    pub hidden: bool,
}

/// A file with all that a reader needs to know about it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TableFile {
    pub file: DataFile,
    pub format: Format,
    pub layout: TextLayout,
    /// The folders between the table's root and the file.
    pub folders: Vec<String>,
    /// The manifest that lists the file, and its place there. It is only an aid to pruning,
    /// and holds the lease that keeps the file from being deleted.
    #[serde(skip)]
    pub stored: Option<(Arc<Snapshot>, usize)>,
}

impl TableFile {
    /// The number of rows, if a manifest lists the file.
    pub fn listed_rows(&self) -> Option<u64> {
        self.stored.as_ref().map(|(snapshot, index)| snapshot.manifest.files[*index].rows)
    }
}

/// The columns found in some files.
#[derive(Default)]
pub struct Columns {
    pub types: IndexMap<String, DataType>,
    /// Whether only part of the data was looked at.
    pub sampled: bool,
}

impl Columns {
    pub fn add(&mut self, name: &str, data_type: &DataType) {
        let merged = self
            .types
            .get(name)
            .map_or_else(|| data_type.clone(), |known| parquet::merge_types(known, data_type));
        self.types.insert(name.to_owned(), merged);
    }
}

/// Every column costs memory in each batch and time in each plan, however little it holds.
pub fn check_column_count(count: usize, file: &DataFile) -> Result<()> {
    const MAX_COLUMNS: usize = 20_000;
    if count <= MAX_COLUMNS {
        return Ok(());
    }
    let message = format!("file \"/{}\" has more than {MAX_COLUMNS} columns", file.path);
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
}

/// Files may spell a column in different cases. Gives one file's `names` the spellings that are
/// `known` from the files before it.
pub fn respell<T>(names: &mut [String], known: &IndexMap<String, T>) {
    for index in 0..names.len() {
        if !known.contains_key(&names[index])
            && let Some(first) =
                known.keys().find(|first| same_name(first, &names[index]) && !names.contains(first))
        {
            names[index].clone_from(first);
        }
    }
}

/// How much of each file to read for its columns.
#[derive(Clone, Copy)]
pub struct Sampling {
    /// `None` when everything is read.
    per_file: Option<u64>,
    limit: u64,
}

impl Sampling {
    fn new(files: &[&mut TableFile], options: &Options) -> Self {
        let limit = options.number(options::INFERENCE_SIZE);
        let total: u64 = files.iter().map(|file| file.file.identity.size).sum();
        // A power of two, so that adding a file seldom changes what is cached for the others.
        let share = (limit / 4 / files.len().max(1) as u64).max(1);
        Self { per_file: (total > limit).then(|| 1 << share.ilog2()), limit }
    }

    /// In bytes of content, of which a compressed file has many times its size.
    pub fn budget(self, file: &DataFile) -> u64 {
        let whole = if file.compression().is_some() { self.limit } else { u64::MAX };
        self.per_file.unwrap_or(whole)
    }
}

#[derive(Debug)]
pub struct Table {
    pub reference: TableRef,
    pub columns: Vec<TableColumn>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) files: Vec<Arc<TableFile>>,
    pub(crate) sampled: bool,
    pub(crate) fingerprint: OnceLock<u64>,
    pub(crate) analysis: OnceLock<Option<Arc<Analysis>>>,
}

impl Storage {
    /// Lists a table's files and works out its columns. `None` if nothing is at the path.
    pub fn open_table(
        self: &Arc<Self>,
        reference: &TableRef,
        options: &Options,
        activity: &Activity,
    ) -> Result<Option<Table>> {
        self.open_seen(reference, &|folder| Snapshot::see(self, folder), options, activity)
    }

    pub(crate) fn open_seen(
        self: &Arc<Self>,
        reference: &TableRef,
        sight: Sight,
        options: &Options,
        activity: &Activity,
    ) -> Result<Option<Table>> {
        let found = self.list(reference.workspace, &reference.path, sight, activity)?;
        found.map(|found| self.table_of(found, reference, options, activity)).transpose()
    }

    /// The files that a snapshot lists, of which there may be none yet.
    pub(crate) fn table_at(
        self: &Arc<Self>,
        snapshot: &Arc<Snapshot>,
        reference: &TableRef,
        options: &Options,
        activity: &Activity,
    ) -> Result<Table> {
        let manifest = &snapshot.manifest;
        if manifest.files.is_empty() {
            let column = |column: &StoredColumn| {
                let ScanColumn { name, data_type, source } = column.scanned();
                TableColumn { name, data_type, source, hidden: false }
            };
            return Ok(self.table(
                reference,
                manifest.columns.iter().map(column).collect(),
                Vec::new(),
            ));
        }
        let found = manifest.files.iter().enumerate().map(|(index, listed)| {
            let (file, stored) =
                (snapshot.data_file(self, listed, None)?, Some((Arc::clone(snapshot), index)));
            Ok(Found { file, folders: Vec::new(), stored, named: false })
        });
        self.table_of(found.collect::<Result<_>>()?, reference, options, activity)
    }

    fn table(
        self: &Arc<Self>,
        reference: &TableRef,
        columns: Vec<TableColumn>,
        files: Vec<TableFile>,
    ) -> Table {
        Table {
            reference: reference.clone(),
            columns,
            storage: Arc::clone(self),
            files: files.into_iter().map(Arc::new).collect(),
            sampled: false,
            fingerprint: OnceLock::new(),
            analysis: OnceLock::new(),
        }
    }

    /// The table with `paths`, relative to the root, in place of the files that it has. They need
    /// not be among those, but must be ones that SQL could read.
    pub fn open_files(
        self: &Arc<Self>,
        reference: &TableRef,
        paths: &[String],
        options: &Options,
        activity: &Activity,
    ) -> Result<Table> {
        let sight = |folder: &Place| Snapshot::see(self, folder);
        let mut found =
            self.list(reference.workspace, &reference.path, &sight, activity)?.unwrap_or_default();
        let own: HashSet<_> = found.iter().map(|found| found.file.path.clone()).collect();
        let mut wanted = HashSet::new();
        for path in paths.iter().map(|path| path.trim_start_matches('/')) {
            if own.contains(path) {
                wanted.insert(path.to_owned());
                continue;
            }
            for other in self
                .list(Workspace::Root, path, &sight, activity)?
                .ok_or_else(|| self.not_found(Workspace::Root, path))?
            {
                if wanted.insert(other.file.path.clone()) && !own.contains(&other.file.path) {
                    found.push(other);
                }
            }
        }
        // The files that are left out still have their say in the columns and types.
        let mut table = self.table_of(found, reference, options, activity)?;
        table.files.retain(|file| wanted.contains(&file.file.path));
        Ok(table)
    }

    fn table_of(
        self: &Arc<Self>,
        found: Vec<Found>,
        reference: &TableRef,
        options: &Options,
        activity: &Activity,
    ) -> Result<Table> {
        let mut files = Vec::with_capacity(found.len());
        for found in found {
            files.extend(self.table_file(found, reference, options, activity)?);
        }
        let Some(first) = files.first() else {
            return Err(Error::new(
                SqlState::UNDEFINED_TABLE,
                format!("\"{}\" holds no data files", reference.path),
            )
            .hint(NAME_A_FORMAT));
        };
        if let Some(other) = files.iter().find(|file| file.format.kind() != first.format.kind()) {
            let message = format!(
                "\"{}\" holds both {} and {} files",
                reference.path,
                first.format.kind(),
                other.format.kind()
            );
            return Err(Error::new(SqlState::BAD_FILE_FORMAT, message)
                .detail(format!(
                    "Two of them are \"/{}\" and \"/{}\".",
                    first.file.path, other.file.path
                ))
                .hint("Pick one kind with a glob, such as `folder/*.csv`."));
        }
        let found = self.describe(&mut files, options, activity)?;
        let sampled = found.as_ref().is_some_and(|found| found.sampled);
        let column =
            |name, data_type, source| TableColumn { name, data_type, source, hidden: false };
        let mut columns = match found {
            None => vec![column(
                "columns".into(),
                types::array_of(types::TEXT, Base::Zero),
                Source::Columns,
            )],
            Some(found) => found
                .types
                .into_iter()
                .map(|(name, data_type)| column(name.clone(), data_type, Source::Field(name)))
                .collect(),
        };
        for extra in folders::path_columns(&files) {
            // What the files themselves hold is never hidden.
            if !columns.iter().any(|column| same_name(&column.name, &extra.name)) {
                columns.push(extra);
            }
        }
        Ok(Table { sampled, ..self.table(reference, columns, files) })
    }

    /// Settles a file's format. `None` for a file in a folder that is not data.
    fn table_file(
        &self,
        found: Found,
        reference: &TableRef,
        options: &Options,
        activity: &Activity,
    ) -> Result<Option<TableFile>> {
        let Found { mut file, folders, mut stored, named } = found;
        let format = match &stored {
            Some((snapshot, _)) if reference.arguments.is_empty() => {
                Some(snapshot.manifest.format.clone())
            }
            _ => Format::resolve(file.name(), &reference.arguments, options)?,
        };
        let mut format = match format {
            Some(format) => format,
            None if self.has_parquet_mark(&file)? => Format::Parquet,
            None if named => {
                return Err(Error::new(
                    SqlState::WRONG_OBJECT_TYPE,
                    format!("the format of \"/{}\" is not known", file.path),
                )
                .hint(NAME_A_FORMAT));
            }
            None => {
                activity.notice(format!(
                    "\"/{}\" is not read, since its format is not known",
                    file.path
                ));
                return Ok(None);
            }
        };
        if let Format::Text(text) = &mut format
            && reference.as_columns
            && (text.header == Header::Detect
                || (stored.is_some() && text.header != Header::Extract))
        {
            (text.header, stored) = (Header::Absent, None);
        }
        let stored = stored.filter(|(snapshot, _)| snapshot.manifest.format == format);
        if stored.is_none() && format != Format::Parquet {
            file.encoding = self.encoding_of(&file, reference.arguments.get("encoding"))?;
        }
        Ok(Some(TableFile { file, format, layout: TextLayout::default(), folders, stored }))
    }

    fn has_parquet_mark(&self, file: &DataFile) -> Result<bool> {
        let mut mark = [0; 4];
        Ok(FileReader::open(self, file)?.content(0)?.read_exact(&mut mark).is_ok()
            && mark == *b"PAR1")
    }

    /// `None` for text that is read as `columns`.
    fn describe(
        &self,
        files: &mut [TableFile],
        options: &Options,
        activity: &Activity,
    ) -> Result<Option<Columns>> {
        let (stored, mut foreign): (Vec<_>, Vec<_>) =
            files.iter_mut().partition(|file| file.stored.is_some());
        let sampling = Sampling::new(&foreign, options);
        let mut columns = match foreign.first().map(|file| &file.format) {
            None => Some(Columns::default()),
            Some(Format::Text(_)) => text::describe(self, &mut foreign, sampling, activity)?,
            Some(Format::Json(_)) => Some(json::describe(self, &foreign, sampling, activity)?),
            Some(Format::Parquet) => Some(parquet::describe(self, &foreign, activity)?),
        };
        let mut previous = None;
        for file in stored {
            let Some((snapshot, _)) = &file.stored else { continue };
            let manifest = &snapshot.manifest;
            if let Format::Text(format) = &mut file.format {
                if format.header != Header::Absent {
                    file.layout.body =
                        text::header_end(&FileReader::open(self, &file.file)?, format)?;
                }
                if columns.is_some() {
                    file.layout.names =
                        manifest.columns.iter().map(|column| column.name.clone()).collect();
                }
            }
            if let Some(columns) =
                columns.as_mut().filter(|_| previous.replace(manifest.id) != Some(manifest.id))
            {
                manifest
                    .columns
                    .iter()
                    .for_each(|column| columns.add(&column.name, &column.data_type));
            }
        }
        // Parquet's annotation for a column of nothing but NULL.
        for data_type in columns
            .iter_mut()
            .flat_map(|columns| columns.types.values_mut())
            .filter(|data_type| data_type.is_null())
        {
            *data_type = types::TEXT;
        }
        Ok(columns)
    }
}

const NAME_A_FORMAT: &str = "Kiri knows .csv, .csvh, .tsv, .tbl, .psv, .json, .jsonl and .parquet. \
    For another name, say what it holds: table(dfs.`path`(type => 'text')).";

impl Table {
    pub fn files(&self) -> &[Arc<TableFile>] {
        &self.files
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    /// Whether `file` is still the version that was listed.
    pub fn is_unchanged(&self, file: &TableFile) -> bool {
        let now = self.storage.root().join(&file.file.location).metadata();
        now.is_ok_and(|now| Identity::from(&now) == file.file.identity)
    }

    pub fn is_parquet(&self) -> bool {
        self.files.first().is_some_and(|file| file.format == Format::Parquet)
    }

    /// The stored table that this is, if it is all of one and nothing else.
    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        let (snapshot, _) = self.files.first()?.stored.as_ref()?;
        let is_own = |file: &Arc<TableFile>| {
            file.stored.as_ref().is_some_and(|(other, _)| Arc::ptr_eq(other, snapshot))
        };
        (self.files.len() == snapshot.manifest.files.len() && self.files.iter().all(is_own))
            .then_some(snapshot)
    }

    /// The files' paths, relative to the root.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.file.path.as_str())
    }
}
