//! What differs between a table on a local disk and one in a remote store.
//!
//! Drafts, merges and transactions are the same for both. `local` does the rest with file locks and
//! renames, and `remote` with leases and the store's conditional create.

use std::fmt;
use std::io;
use std::sync::Arc;

use kiri_common::{Activity, Result};

use super::destination::Destination;
use super::lock::{Lock, Turn};
use super::{Draft, Manifest, Seen, Snapshot};
use crate::Storage;
use crate::files::{Address, DataFile, Entry, Place};

/// The folder of a table, which need not exist.
pub(super) trait Home {
    /// Pins the newest manifest. `folder` is this one.
    fn see(&self, storage: &Storage, folder: &Place) -> Result<Seen>;

    /// Whether anything here is in the way of a new table.
    fn is_occupied(&self, storage: &Storage) -> io::Result<bool>;

    /// Whether `snapshot` is still the newest manifest here.
    fn is_current(&self, snapshot: &Snapshot) -> io::Result<bool>;

    /// Whether it is plain to see, without asking anyone, that the table of `snapshot` has gone.
    fn has_lost(&self, snapshot: &Snapshot) -> bool;

    /// Where each file of `snapshot` is, and all that the folder holds.
    fn files(&self, storage: &Storage, snapshot: &Snapshot) -> Result<(Vec<DataFile>, Vec<Entry>)>;

    /// `None` if someone else has it.
    fn try_lock(&self, turn: Turn) -> io::Result<Option<Lock>>;

    /// For a draft of the table that is here, or with `is_new`, of one that is to be.
    fn stage(&self, storage: &Arc<Storage>, is_new: bool) -> Arc<dyn Stage>;

    /// Commits `draft`, which is a new table.
    fn create(&self, draft: &Draft, activity: &Activity) -> Result<()>;

    /// Commits `manifest` as the one after `base`. False if another came first.
    fn append(
        &self,
        draft: &Draft,
        base: &Snapshot,
        manifest: Manifest,
        lock: &Lock,
    ) -> Result<bool>;

    /// Drops `newest`, and in the same step puts `successor` in its place.
    fn remove(
        &self,
        storage: &Storage,
        newest: &Snapshot,
        successor: Option<&Draft>,
        lock: &Lock,
    ) -> Result<()>;

    /// Finishes the commit that made `newest`, and deletes what nobody can need any more.
    fn settle(&self, storage: &Storage, newest: &Snapshot, lock: &Lock) -> io::Result<()>;

    /// Clears away what dead writers and finished readers left. False if some of that must wait.
    fn tidy(&self, storage: &Storage, snapshot: &Snapshot) -> io::Result<bool>;

    /// Clears away what dropped and unfinished tables left in this folder, which holds tables.
    fn sweep(&self, storage: &Storage);
}

impl Address {
    pub(super) fn home(&self) -> &dyn Home {
        match self {
            Self::Local(path) => path,
            Self::Remote(object) => object,
        }
    }
}

/// A hidden folder that holds files until they are committed. It is made when first needed, and
/// removed with the last thing that refers to it.
pub(super) trait Stage: fmt::Debug + Send + Sync {
    fn make(&self) -> io::Result<()>;

    /// Where one write puts its files, apart from those of any other.
    fn destination(&self) -> Destination;

    /// Takes charge of a file that was written as `name`. Gives what to call it, and where it is.
    fn adopt(&self, destination: &Destination, name: &str) -> io::Result<(String, Address)>;

    /// Nothing lists the adopted file any more.
    fn release(&self, file: &Address);

    /// The write has failed, in a transaction that may go on.
    fn discard(&self, destination: &Destination);

    /// A manifest that may be committed lists `files` where they are, so they must outlast the
    /// stage. False if they may have been cleared away already.
    fn pledge(&self, files: &[&Address]) -> bool;

    /// Says that the transaction replaces files, and would fail if someone else did so first.
    fn mark_replacing(&self) -> io::Result<()>;

    /// Whether another live stage of the table is so marked.
    fn has_replacing_sibling(&self) -> bool;
}

/// A file that lasts as long as some draft, savepoint or running statement lists it.
#[derive(Debug)]
pub struct StagedFile {
    pub(super) address: Address,
    pub(super) stage: Arc<dyn Stage>,
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        self.stage.release(&self.address);
    }
}
