//! `CREATE TABLE AS`: stages a table out of sight, and commits it with one rename.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use kiri_common::{
    Error, Options, Result, SqlState, encode_document, options, replace_file, sync_directory,
};
use kiri_exec::types::{self, Family};
use uuid::Uuid;

use super::file_writer::{FileWriter, Style};
use super::manifest::{Manifest, StoredColumn, StoredFile};
use super::remove::sweep;
use super::writer::Report;
use super::{META_FOLDER, STAGE_PREFIX, WriteSpec};
use crate::files::{Place, is_glob, is_hidden};
use crate::format::{Format, Header};
use crate::view::already_exists;
use crate::{Distribution, Storage, Workspace};

/// A table that is being written. Dropping it before [`Self::commit`] removes what was written.
#[derive(Debug)]
pub struct NewTable {
    name: String,
    place: Place,
    spec: Arc<WriteSpec>,
    lease: Option<File>,
}

impl Storage {
    /// Plans a table of `columns`, partitioned by the ones at `partition_by`. Writes nothing yet.
    pub fn new_table(
        &self,
        workspace: Workspace,
        name: &str,
        columns: Vec<(String, DataType)>,
        partition_by: Vec<usize>,
        options: &Options,
    ) -> Result<NewTable> {
        let segments = workspace.segments(name)?;
        if segments.is_empty()
            || segments.iter().any(|segment| is_hidden(segment) || is_glob(segment))
        {
            return Err(Error::new(
                SqlState::INVALID_NAME,
                format!("\"{name}\" is not a name for a table"),
            )
            .detail("A name cannot be empty, begin with a dot or an underscore, or hold a glob."));
        }
        if self.is_taken(workspace, name)? {
            return Err(already_exists(name));
        }
        let place = self.place(workspace, name)?;
        if self.place(Workspace::Tmp, "").is_ok_and(|tmp| tmp.real == place.real) {
            return Err(already_exists(name).detail("It is the folder of the workspace dfs.tmp."));
        }
        let mut above =
            place.real.ancestors().skip(1).take_while(|folder| folder.starts_with(self.root()));
        if above.clone().any(|folder| folder.join(META_FOLDER).exists()) {
            return Err(Error::new(
                SqlState::INVALID_NAME,
                format!("\"{name}\" would lie inside another table"),
            ));
        }
        let parent = above.find(|folder| folder.exists()).unwrap_or(self.root());

        let extension = options.text(options::STORE_FORMAT);
        let mut format =
            Format::named(extension).ok_or_else(|| Error::internal("unknown store.format"))?;
        if let Format::Text(text) = &mut format {
            let has_header =
                options.flag(options::TEXT_ADD_HEADER) || text.header == Header::Extract;
            (text.header, text.detect_delimiter) =
                (if has_header { Header::Skip } else { Header::Absent }, false);
            // A lone NULL would be a blank line, which readers skip.
            text.null_value = (columns.len() == 1).then(|| "\\N".to_owned());
        }
        if let Some((name, _)) = partition_by
            .iter()
            .map(|key| &columns[*key])
            .find(|(_, key)| Family::of(key).is_nested())
        {
            return Err(Error::unsupported(format_args!(
                "partitioning by the nested column \"{name}\""
            )));
        }
        let column = |((name, data_type), id)| {
            Ok(StoredColumn {
                id,
                data_type: stored_type(&data_type, &format)?,
                name,
                distribution: None,
            })
        };
        let spec = WriteSpec {
            folder: parent.join(format!("{STAGE_PREFIX}{}", Uuid::new_v4())),
            extension: if extension == "psv" { "tbl" } else { extension }.to_owned(),
            columns: columns.into_iter().zip(1..).map(column).collect::<Result<_>>()?,
            partition_by,
            distribute: options.flag(options::HASH_DISTRIBUTE),
            style: Style::new(options),
            format,
        };
        Ok(NewTable { name: name.to_owned(), place, spec: Arc::new(spec), lease: None })
    }
}

/// The type that a column has once `format` has held it.
fn stored_type(data_type: &DataType, format: &Format) -> Result<DataType> {
    let inner = |inner| stored_type(inner, format);
    Ok(match (data_type, format) {
        (DataType::Null, _) | (DataType::Map(..), Format::Json(_)) => types::TEXT,
        (_, Format::Text(_)) if types::is_json(data_type) => types::TEXT,
        (DataType::Interval(_), Format::Parquet) => {
            return Err(Error::unsupported("storing an interval in Parquet")
                .hint("Cast it to text, or store extract(epoch FROM ...)."));
        }
        (DataType::Struct(fields), _) => types::struct_of(
            fields
                .iter()
                .map(|field| Ok((field.name(), inner(field.data_type())?)))
                .collect::<Result<Vec<_>>>()?,
        ),
        _ => match types::array_parts(data_type) {
            Some((element, base)) => types::array_of(inner(element)?, base),
            None => data_type.clone(),
        },
    })
}

/// `columns` with the distributions that the busiest writer saw, which stand for the whole.
fn described(columns: &[StoredColumn], reports: &[Report]) -> Vec<StoredColumn> {
    let mut columns = columns.to_vec();
    let Some(busiest) = reports.iter().max_by_key(|report| report.rows) else { return columns };
    let (own, all) =
        (busiest.rows as f64, reports.iter().map(|report| report.rows).sum::<u64>() as f64);
    for (column, seen) in columns.iter_mut().zip(&busiest.distributions) {
        // The more a column's values differ in one writer's rows, the more new ones the others have.
        column.distribution = seen.clone().map(|seen| Distribution {
            distinct: seen.distinct * (all / own).powf(seen.distinct / own),
            ..seen
        });
    }
    columns
}

impl NewTable {
    pub fn spec(&self) -> &Arc<WriteSpec> {
        &self.spec
    }

    fn failed(&self, error: &io::Error) -> Error {
        self.place.failed("create", error)
    }

    /// Makes the folder that the writers fill.
    pub fn begin(&mut self) -> Result<()> {
        let stage = &self.spec.folder;
        stage.parent().inspect(|parent| sweep(parent));
        // Another process's sweep may take the folder between our making and locking it.
        while self.lease.is_none() {
            let lease = fs::create_dir(stage)
                .and_then(|()| File::open(stage))
                .and_then(|lease| lease.lock().map(|()| lease));
            match lease {
                Ok(lease) => self.lease = Some(lease).filter(|_| stage.exists()),
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound
                        && stage.parent().is_some_and(Path::exists) => {}
                Err(error) => return Err(self.failed(&error)),
            }
        }
        Ok(())
    }

    /// Publishes the table, given what its [`WriterExec`](super::WriterExec) reported.
    pub fn commit(self, reports: &[RecordBatch]) -> Result<()> {
        let spec = &self.spec;
        let reports = reports
            .iter()
            .filter_map(|report| report.columns().last()?.as_string_view_opt())
            .flatten()
            .flatten();
        let reports = reports
            .map(serde_json::from_str)
            .collect::<Result<Vec<Report>, _>>()
            .map_err(Error::internal)?;
        // A writer that sees only some key values cannot speak for the others.
        let is_typical = !spec.distribute || spec.partition_by.is_empty() || reports.len() == 1;
        let columns = described(&spec.columns, if is_typical { &reports } else { &[] });
        let mut files: Vec<_> = reports.into_iter().flat_map(|report| report.files).collect();
        // Other programs learn an empty table's columns from a file with no rows.
        if files.is_empty() {
            let (file, handle) =
                FileWriter::create(spec, &format!("0_0_0.{}", spec.extension), None)?
                    .finish(Vec::new())?;
            handle.sync_all().map_err(|error| self.failed(&error))?;
            files.push(file);
        }
        let number = |file: &StoredFile| {
            file.name.split(['_', '.']).nth(2).and_then(|number| number.parse::<u64>().ok())
        };
        files.sort_by_key(number);
        let manifest = Manifest {
            id: Uuid::new_v4(),
            format: spec.format.clone(),
            columns,
            partition_by: spec.partition_by.iter().map(|key| spec.columns[*key].id).collect(),
            next_file: files.last().and_then(number).map_or(0, |last| last + 1),
            files,
        };
        let manifest = encode_document(&manifest)?;
        let (meta, parent) = (
            spec.folder.join(META_FOLDER),
            self.place.real.parent().map(PathBuf::from).unwrap_or_default(),
        );
        let staged = || {
            fs::create_dir(&meta)?;
            replace_file(&meta.join(Manifest::file_name(1)), &manifest, false)?;
            sync_directory(&spec.folder)?;
            fs::create_dir_all(&parent)
        };
        staged().map_err(|error| self.failed(&error))?;
        // A rename replaces nothing but an empty folder, so of two racing writers one loses.
        fs::rename(&spec.folder, &self.place.real).map_err(|error| match error.kind() {
            io::ErrorKind::DirectoryNotEmpty
            | io::ErrorKind::AlreadyExists
            | io::ErrorKind::NotADirectory => already_exists(&self.name),
            _ => self.failed(&error),
        })?;
        let top = spec.folder.parent().unwrap_or(&parent);
        parent
            .ancestors()
            .take_while(|folder| folder.starts_with(top))
            .try_for_each(sync_directory)
            .map_err(|error| self.failed(&error))
    }
}

impl Drop for NewTable {
    fn drop(&mut self) {
        // After a commit the folder is gone. If a writer is still adding a file, a sweep finishes.
        if self.lease.is_some() {
            _ = fs::remove_dir_all(&self.spec.folder);
        }
    }
}
