//! Publishes a draft, or drops a table, in one step that a crash cannot split.

use std::collections::HashSet;
use std::sync::Arc;

use kiri_common::{Activity, Options, Result};

use super::draft::conflict;
use super::lock::Turn;
use super::merge::replaces_files;
use super::{Draft, Intent, Manifest, Snapshot, Target};
use crate::Storage;
use crate::remote::to_the_end;

/// Writers take turns at committing, so one loses a race only to one whose lock has lapsed.
const MAX_TRIES: usize = 5;

impl Draft {
    /// For work that keeps a table's rows as they are. `None` if the table is gone, or unless
    /// `waits`, if someone else is at such work.
    pub fn to_arrange(
        storage: &Arc<Storage>,
        target: &Target,
        waits: bool,
        options: &Options,
        activity: &Activity,
    ) -> Result<Option<Self>> {
        let Target::Lasting(workspace, path) = target else { return Ok(None) };
        let Some(base) = storage.snapshot(*workspace, path)? else {
            return Ok(None);
        };
        let table = base.folder.address.clone();
        let mut draft = Self::of_committed(storage, target.clone(), base, options);
        draft.locks.arrange = match waits {
            true => Some(Turn::Arrange.take(&table, activity)?),
            false => Turn::Arrange.try_take(&table)?,
        };
        draft.rebase()?;
        Ok(draft.locks.arrange.is_some().then_some(draft))
    }

    /// Whether an open transaction has replaced files, and would fail if this draft did so too.
    pub fn would_disturb(&self) -> bool {
        self.stage.has_replacing_sibling()
    }

    /// Waits until nothing can conflict with what `intent` says, and catches up with other writers.
    pub fn take_turn(&mut self, intent: Intent, activity: &Activity) -> Result<()> {
        self.wait_for(intent, activity)?;
        self.rebase()
    }

    /// Commits one step of longer work. A temporary table just keeps it in the draft.
    pub fn checkpoint(&mut self, activity: &Activity) -> Result<()> {
        if self.base.is_some() { to_the_end(|| self.commit(activity)) } else { Ok(()) }
    }

    /// Commits the draft, which then stands for the table as it has become.
    pub(super) fn commit(&mut self, activity: &Activity) -> Result<()> {
        let folder = self.view.folder.clone();
        let (table, home) = (&folder.address, folder.address.home());
        let Some(base) = &self.base else { return home.create(self, activity) };
        if Arc::ptr_eq(base, &self.view) {
            return Ok(());
        }
        if replaces_files(&base.manifest, self.manifest()) {
            self.wait_for(Intent::Replace, activity)?;
        }
        let lock = self.locks.commit.take().map_or_else(|| Turn::Commit.take(table, activity), Ok);
        let lock = lock.map_err(|error| self.rebase().err().unwrap_or(error))?;
        if self.locks.arrange.as_ref().is_some_and(|lock| !lock.is_held()) {
            return Err(conflict(self.target.name(), "The lease on sorting the table has lapsed."));
        }
        for tries in 1.. {
            self.rebase()?;
            let base = self.base.as_ref().unwrap_or(&self.view);
            if home.append(self, base, self.successor_of(base), &lock)? {
                break;
            } else if tries == MAX_TRIES {
                return Err(conflict(self.target.name(), "Another commit came first."));
            }
        }
        self.locks.replace = None;
        // The commit stands, whatever happens from here on.
        if let Ok(Some(newest)) = Snapshot::pin(&self.storage, &folder) {
            (self.view, self.base) = (Arc::clone(&newest), Some(newest));
            super::untidy(folder.key(), home.settle(&self.storage, &self.view, &lock));
        }
        Ok(())
    }

    fn successor_of(&self, base: &Snapshot) -> Manifest {
        let kept: HashSet<_> = self.manifest().files.iter().map(|file| file.identity()).collect();
        let replaced = base.manifest.files.iter().filter(|file| !kept.contains(file.identity()));
        let replaced = replaced.map(|file| file.name.clone()).collect();
        Manifest { replaced, ..Manifest::clone(self.manifest()) }
    }
}

impl Storage {
    /// Drops `table`, whatever has been committed to it since, and puts `successor` in its place.
    pub(super) fn drop_table(
        &self,
        table: Arc<Snapshot>,
        successor: Option<&Draft>,
        activity: &Activity,
    ) -> Result<()> {
        let folder = table.folder.clone();
        let lock = Turn::Commit.take(&folder.address, activity);
        let newest = Snapshot::pin(self, &folder)?
            .filter(|newest| newest.manifest.id == table.manifest.id)
            .ok_or_else(|| conflict(&folder.path, "The table was dropped."))?;
        let lock = lock?;
        folder.address.home().remove(self, &newest, successor, &lock)?;
        drop((table, newest, lock));
        folder.address.parent().inspect(|parent| parent.home().sweep(self));
        Ok(())
    }
}
