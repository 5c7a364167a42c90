//! Manifests: what a stored table is, at one point in its life.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::DataType;
use kiri_common::{Document, Error, Result, SqlState, decode_document};
use kiri_exec::serde_type;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{META_FOLDER, TRASH_PREFIX};
use crate::cache::Cached;
use crate::files::Place;
use crate::format::Format;
use crate::{Distribution, Storage};

#[derive(Debug, Deserialize, Serialize)]
pub struct Manifest {
    pub id: Uuid,
    pub format: Format,
    pub columns: Vec<StoredColumn>,
    /// Column ids. Each file holds one value of each of these.
    pub partition_by: Vec<u32>,
    /// No file of this table has ever had this number, or a greater one.
    pub next_file: u64,
    pub files: Vec<StoredFile>,
}

impl Document for Manifest {
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct StoredColumn {
    /// Also the Parquet field id.
    pub id: u32,
    pub name: String,
    #[serde(rename = "type", with = "serde_type")]
    pub data_type: DataType,
    /// Of a sample of the rows that the table was made with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Distribution>,
}

/// Values are text as PostgreSQL prints them, with times in UTC.
#[derive(Debug, Deserialize, Serialize)]
pub struct StoredFile {
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
    /// In the order of `partition_by`.
    pub key: Vec<Option<String>>,
    pub bounds: Vec<StoredBounds>,
}

/// No value of the column lies outside these, NaN aside. `None` is "unknown".
#[derive(Debug, Deserialize, Serialize)]
pub struct StoredBounds {
    pub column: u32,
    pub min: Option<String>,
    pub max: Option<String>,
    pub nulls: Option<u64>,
}

impl Cached for Manifest {
    fn bytes(&self) -> usize {
        (self.files.len() + 1) * (self.columns.len() + 1) * 128
    }
}

impl Manifest {
    pub fn file_name(number: u64) -> String {
        format!("manifest-{number:010}.json")
    }

    /// The name of the newest manifest in a `_kiri` folder.
    pub(super) fn newest(meta: &Path) -> io::Result<Option<String>> {
        let names = meta
            .read_dir()?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        Ok(names
            .into_iter()
            .filter(|name| name.starts_with("manifest-") && name.ends_with(".json"))
            .max())
    }

    pub(super) fn read(path: &Path, name: &str) -> Result<Self> {
        let bytes =
            fs::read(path).map_err(|error| Error::io(format_args!("read \"{name}\""), &error))?;
        let manifest: Self = decode_document(&bytes, name)?;
        // The names are opened and deleted, so none may lead out of the table's folder.
        match manifest
            .files
            .iter()
            .find(|file| file.name.contains('/') || file.name.starts_with('.'))
        {
            Some(file) => Err(Error::new(
                SqlState::DATA_CORRUPTED,
                format!("\"{name}\" is damaged: it lists \"{}\"", file.name),
            )),
            None => Ok(manifest),
        }
    }

    fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The one value that a file has in the column `name`, if that is a partition key.
    pub fn key_value(&self, file: usize, name: &str) -> Option<&Option<String>> {
        let id = self.column(name)?.id;
        self.files.get(file)?.key.get(self.partition_by.iter().position(|key| *key == id)?)
    }

    /// A file's bounds in the column `name`, if they hold for it as `data_type`.
    pub fn bounds(&self, file: usize, name: &str, data_type: &DataType) -> Option<&StoredBounds> {
        let id = self.column(name).filter(|column| column.data_type == *data_type)?.id;
        self.files.get(file)?.bounds.iter().find(|bounds| bounds.column == id)
    }
}

/// A manifest, and the lease that keeps its files from being deleted.
#[derive(Debug)]
pub struct Snapshot {
    pub manifest: Arc<Manifest>,
    lease: File,
}

impl Snapshot {
    /// The newest manifest of `folder`, or `None` if it is not a stored table.
    pub fn pin(storage: &Storage, folder: &Place) -> Result<Option<Arc<Self>>> {
        let meta = folder.plain_child(META_FOLDER);
        if !meta.real.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(None);
        }
        let failed = |error| meta.failed("open", &error);
        let lease = File::open(&meta.real).map_err(failed)?;
        // A file system without locks can still be read.
        _ = lease.lock_shared();
        let missing = || {
            Error::new(
                SqlState::DATA_CORRUPTED,
                format!("stored table \"/{}\" has no manifest", folder.path),
            )
        };
        let place =
            meta.plain_child(&Manifest::newest(&meta.real).map_err(failed)?.ok_or_else(missing)?);
        let metadata = place.real.symlink_metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Err(missing());
        }
        let manifest =
            storage.cache.get(&storage.data_file(&place, &metadata), String::new(), || {
                Manifest::read(&place.real, &place.path)
            })?;
        Ok(Some(Arc::new(Self { manifest, lease })))
    }

    /// Whether `folder` still holds this table. Another in its place has the same file names.
    pub fn is_at(&self, folder: &Place) -> bool {
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|found| found.ino());
        inode(self.lease.metadata()) == inode(folder.real.join(META_FOLDER).metadata())
    }

    /// Where the table in `folder` goes when it is dropped.
    pub fn trash(&self, folder: &Place) -> PathBuf {
        folder.real.with_file_name(format!("{TRASH_PREFIX}{}", self.manifest.id))
    }
}
