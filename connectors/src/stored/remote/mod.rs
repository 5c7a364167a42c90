//! Tables in a remote store, which has neither locks nor, on S3, renames.
//!
//! Only the conditional create of a manifest decides anything. A commit lists its files where they
//! are, in their stage. From there each moves one way only, to the table's folder and, once it is
//! replaced, to `_kiri/files/`. No two files ever have one name. So whoever looks in that order
//! finds a file, and no move that is cut short or made twice loses one.
//!
//! Locks are leases. They spare writers lost races and double work, and a lapsed one costs its
//! holder the commit.

mod commit;
mod lease;
mod pin;
mod stage;
mod tidy;

use std::io;
use std::sync::Arc;

use kiri_common::{Activity, Result};
use uuid::Uuid;

use self::lease::{Lease, has_passed};
use self::stage::RemoteStage;
use super::home::{Home, Stage};
use super::lock::{Lock, Turn};
use super::{Draft, META_FOLDER, Manifest, STAGE_PREFIX, Seen, Snapshot, TRASH_PREFIX};
use crate::Storage;
use crate::files::{DataFile, Entry, Place};
use crate::remote::Object;

/// An empty file beside a table that is being made or dropped. It tells listings to look twice at
/// that folder, and the sweep where a process may have died.
pub(super) struct Marker<'a> {
    pub table: &'a str,
    is_of_drop: bool,
}

impl<'a> Marker<'a> {
    fn beside(table: &Object, prefix: &str) -> Option<Object> {
        let name = format!("{prefix}{}-{}", Uuid::new_v4().simple(), table.name());
        Some(table.parent()?.child(&name))
    }

    pub fn parse(entry: &'a Entry) -> Option<Self> {
        let of_drop = entry.name.strip_prefix(TRASH_PREFIX);
        let (id, table) = of_drop.or(entry.name.strip_prefix(STAGE_PREFIX))?.split_once('-')?;
        let is_ours = Uuid::parse_str(id).is_ok() && entry.metadata.is_empty() && !table.is_empty();
        is_ours.then_some(Self { table, is_of_drop: of_drop.is_some() })
    }
}

impl Home for Object {
    fn see(&self, storage: &Storage, folder: &Place) -> Result<Seen> {
        pin::see(self, storage, folder)
    }

    fn is_occupied(&self, storage: &Storage) -> io::Result<bool> {
        let entries = self.list()?;
        if entries.iter().any(|entry| entry.name == META_FOLDER)
            && let Some((_, manifest)) = pin::read_newest(self, storage)?
        {
            return Ok(!manifest.dropped);
        }
        Ok(entries.iter().any(|entry| entry.name != META_FOLDER) || self.head()?.is_some())
    }

    fn is_current(&self, snapshot: &Snapshot) -> io::Result<bool> {
        let newest = pin::versions(self)?.pop();
        Ok(newest.map(|newest| newest.id()) == pin::id_of(snapshot))
    }

    fn has_lost(&self, _: &Snapshot) -> bool {
        false
    }

    fn files(&self, storage: &Storage, snapshot: &Snapshot) -> Result<(Vec<DataFile>, Vec<Entry>)> {
        pin::files(self, storage, snapshot)
    }

    fn try_lock(&self, turn: Turn) -> io::Result<Option<Lock>> {
        Ok(Lease::exclusive(self, turn.name())?.map(|lease| Arc::new(lease) as _))
    }

    fn stage(&self, storage: &Arc<Storage>, is_new: bool) -> Arc<dyn Stage> {
        Arc::new(RemoteStage::new(Arc::downgrade(storage), self, is_new))
    }

    fn create(&self, draft: &Draft, activity: &Activity) -> Result<()> {
        commit::create(self, draft, activity)
    }

    fn append(
        &self,
        draft: &Draft,
        base: &Snapshot,
        manifest: Manifest,
        lock: &Lock,
    ) -> Result<bool> {
        commit::append(self, Some(draft), pin::id_of(base), &manifest, lock)
    }

    fn remove(
        &self,
        storage: &Storage,
        newest: &Snapshot,
        successor: Option<&Draft>,
        lock: &Lock,
    ) -> Result<()> {
        commit::remove(self, storage, newest, successor, lock)
    }

    fn settle(&self, storage: &Storage, _: &Snapshot, lock: &Lock) -> io::Result<()> {
        tidy::settle(self, storage, lock).map(drop)
    }

    fn tidy(&self, storage: &Storage, _: &Snapshot) -> io::Result<bool> {
        tidy::tidy(self, storage)
    }

    fn sweep(&self, storage: &Storage) {
        for entry in self.list().unwrap_or_default() {
            let Some(Marker { table, is_of_drop }) = Marker::parse(&entry) else { continue };
            let is_old = has_passed(&self.remote, &entry.metadata.identity(), self.remote.grace);
            let table = self.child(table);
            let clear = || {
                let is_tidy = tidy::tidy(&table, storage)?;
                let is_gone = table.child(META_FOLDER).list_all().wait()?.is_empty();
                if is_gone || (is_old && is_tidy && table.is_occupied(storage)?) {
                    self.child(&entry.name).remove().wait()?;
                }
                Ok(())
            };
            if is_of_drop || is_old {
                super::untidy(table.location(), clear());
            }
        }
    }
}
