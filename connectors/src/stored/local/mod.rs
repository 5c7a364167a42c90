//! Tables on a local disk.
//!
//! A new table is built out of sight and renamed into its place, and a dropped one is renamed out
//! of it. A lease is a lock on a file or folder, so a killed process holds none, and `tidy` and
//! `sweep` clear away what it left.

mod commit;
mod pin;
mod remove;
mod stage;
mod tidy;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kiri_common::{Activity, Result};
pub(super) use stage::LocalStage;

use super::home::{Home, Stage};
use super::lock::{Hold, Lock, Turn};
use super::{Draft, META_FOLDER, Manifest, Seen, Snapshot, TRASH_PREFIX};
use crate::Storage;
use crate::files::{DataFile, Entry, Place, unless_absent};

impl Hold for File {
    fn is_held(&self) -> bool {
        true
    }
}

impl Home for PathBuf {
    fn see(&self, storage: &Storage, folder: &Place) -> Result<Seen> {
        Ok(pin::newest(self, storage, folder)?.map_or(Seen::Other, Seen::Table))
    }

    fn is_occupied(&self, _: &Storage) -> io::Result<bool> {
        let is_empty = || self.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        Ok(unless_absent(self.metadata())?.is_some() && !is_empty())
    }

    fn is_current(&self, snapshot: &Snapshot) -> io::Result<bool> {
        let next = self.join(META_FOLDER).join(Manifest::file_name(snapshot.number() + 1));
        Ok(!next.exists() && !self.has_lost(snapshot))
    }

    fn has_lost(&self, snapshot: &Snapshot) -> bool {
        !pin::is_in_place(self, snapshot)
    }

    fn files(&self, storage: &Storage, snapshot: &Snapshot) -> Result<(Vec<DataFile>, Vec<Entry>)> {
        pin::files(self, storage, snapshot)
    }

    fn try_lock(&self, turn: Turn) -> io::Result<Option<Lock>> {
        let path = self.join(META_FOLDER).join(format!("{}.lock", turn.name()));
        let file = File::options().append(true).create(true).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Arc::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn stage(&self, storage: &Arc<Storage>, is_new: bool) -> Arc<dyn Stage> {
        let parent = if is_new { existing_parent(storage, self) } else { self.join(META_FOLDER) };
        Arc::new(LocalStage::new(&parent))
    }

    fn create(&self, draft: &Draft, _: &Activity) -> Result<()> {
        commit::create(self, draft, None)
    }

    fn append(&self, draft: &Draft, base: &Snapshot, manifest: Manifest, _: &Lock) -> Result<bool> {
        commit::append(self, draft, base, manifest)
    }

    fn remove(
        &self,
        _: &Storage,
        newest: &Snapshot,
        successor: Option<&Draft>,
        _: &Lock,
    ) -> Result<()> {
        remove::remove(self, newest, successor)
    }

    fn settle(&self, _: &Storage, newest: &Snapshot, _: &Lock) -> io::Result<()> {
        tidy::settle(self, newest).and_then(|()| tidy::collect(self, newest))
    }

    fn tidy(&self, storage: &Storage, snapshot: &Snapshot) -> io::Result<bool> {
        remove::sweep(&self.join(META_FOLDER));
        if !tidy::is_tidy(self, snapshot)
            && let Some(lock) = self.try_lock(Turn::Commit)?
            && self.is_current(snapshot)?
        {
            super::untidy(snapshot.path(), self.settle(storage, snapshot, &lock));
        }
        Ok(tidy::is_tidy(self, snapshot))
    }

    fn sweep(&self, _: &Storage) {
        remove::sweep(self);
    }
}

/// Where a table goes when it is dropped.
fn trash(table: &Path, snapshot: &Snapshot) -> PathBuf {
    table.with_file_name(format!("{TRASH_PREFIX}{}", snapshot.manifest.id))
}

/// The nearest folder above `table` that exists.
fn existing_parent(storage: &Storage, table: &Path) -> PathBuf {
    let mut above = table.ancestors().skip(1);
    above.find(|folder| folder.exists()).unwrap_or(storage.root()).to_owned()
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// The numbers of the manifests in a `_kiri` folder, in order.
fn manifest_numbers(meta: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in meta.read_dir()? {
        numbers.extend(entry?.file_name().to_str().and_then(Manifest::number_in));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn read_manifest(path: &Path, name: &str) -> Result<Manifest> {
    let failed = |error| kiri_common::Error::io(format_args!("read \"{name}\""), &error);
    Manifest::decode(&std::fs::read(path).map_err(failed)?, name)
}
