//! Publishes a draft, in one step that a crash cannot split.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use kiri_common::{Activity, Options, Result, encode_document, replace_file, sync_directory};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::draft::{conflict, existing_parent};
use super::lock::Turn;
use super::manifest::file_number;
use super::merge::replaces_files;
use super::stage::Stage;
use super::{Draft, Intent, META_FOLDER, Manifest, SIDE_FOLDER, Snapshot, Target, fault, tidy};
use crate::Storage;
use crate::view::already_exists;

/// Gives the staged files of `manifest` their lasting names, in `data` and `side`. No name is one
/// that a file in the table's folder already has.
fn link(manifest: &mut Manifest, table: &Path, data: &Path, side: &Path) -> io::Result<()> {
    let mut next = manifest.next_file;
    for file in manifest.files.iter_mut().filter(|file| file.is_staged()).map(Arc::make_mut) {
        let (stem, extension) = file.name.split_once('.').unwrap_or_default();
        let fragment = stem.rsplit_once('_').unwrap_or_default().0;
        let name = |number| format!("{fragment}_{number}.{extension}");
        next = next.max(file_number(&file.name).unwrap_or(0));
        while table.join(name(next)).symlink_metadata().is_ok() {
            next += 1;
        }
        (file.name, next) = (name(next), next + 1);
        file.staged.take().map_or(Ok(()), |staged| staged.publish(&data.join(&file.name)))?;
    }
    for file in &mut manifest.files {
        if file.bits.as_ref().is_some_and(|bits| bits.staged.is_some())
            && let Some(bits) = &mut Arc::make_mut(file).bits
        {
            (bits.name, next) = (format!("{next}.bits"), next + 1);
            bits.staged.take().map_or(Ok(()), |staged| staged.publish(&side.join(&bits.name)))?;
        }
    }
    manifest.next_file = next;
    sync_directory(side)
}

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
        let meta = base.meta();
        let mut draft = Self::of_committed(storage, target.clone(), base, options);
        draft.locks.arrange = match waits {
            true => Some(Turn::Arrange.take(&meta, activity)?),
            false => Turn::Arrange.try_take(&meta)?,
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
        if self.base.is_some() { self.commit(activity) } else { Ok(()) }
    }

    /// Commits the draft, which then stands for the table as it has become.
    pub(super) fn commit(&mut self, activity: &Activity) -> Result<()> {
        let Some(base) = &self.base else { return self.commit_new(None) };
        if Arc::ptr_eq(base, &self.view) {
            return Ok(());
        }
        let (meta, folder) = (base.meta(), base.folder.clone());
        if replaces_files(&base.manifest, self.manifest()) {
            self.wait_for(Intent::Replace, activity)?;
        }
        let lock = self.locks.commit.take().map_or_else(|| Turn::Commit.take(&meta, activity), Ok);
        let lock = lock.map_err(|error| self.rebase().err().unwrap_or(error))?;
        self.rebase()?;
        self.add_manifest(&meta)?;
        self.locks.replace = None;
        // The commit stands, whatever happens from here on.
        if let Ok(Some(newest)) = Snapshot::pin(&self.storage, &folder) {
            (self.view, self.base) = (Arc::clone(&newest), Some(newest));
            tidy::tidy(&self.view, &lock);
        }
        Ok(())
    }

    fn add_manifest(&self, meta: &Path) -> Result<()> {
        let Some(base) = &self.base else { return Ok(()) };
        let mut manifest = Manifest::clone(self.manifest());
        let kept: HashSet<_> = self.manifest().files.iter().map(|file| file.identity()).collect();
        let replaced = base.manifest.files.iter().filter(|file| !kept.contains(file.identity()));
        manifest.replaced = replaced.map(|file| file.name.clone()).collect();
        let side = meta.join(SIDE_FOLDER);
        let mut prepare = || {
            // The last writer may have died before it could do this.
            tidy::settle(base)?;
            if !side.exists() {
                fs::create_dir(&side)?;
            }
            link(&mut manifest, &base.folder.real, &side, &side)?;
            fault::step()
        };
        prepare().map_err(|error| self.failed(&error))?;
        let path = meta.join(Manifest::file_name(base.number() + 1));
        replace_file(&path, &encode_document(&manifest)?, false).map_err(|error| {
            match error.kind() {
                io::ErrorKind::AlreadyExists => {
                    conflict(self.target.name(), "Another commit came first.")
                }
                _ => self.failed(&error),
            }
        })
    }

    /// Builds the table's folder out of sight, and renames it into place. With `old`, it takes the
    /// place of that table.
    pub(super) fn commit_new(&self, old: Option<&Snapshot>) -> Result<()> {
        let (place, failed) = (&self.view.folder, |error| self.failed(&error));
        let top = existing_parent(&self.storage, place);
        let (built, parent) = (Stage::new(&top), place.real.parent().unwrap_or(&top));
        let (meta, mut manifest) = (built.path.join(META_FOLDER), Manifest::clone(self.manifest()));
        let side = meta.join(SIDE_FOLDER);
        built
            .make()
            .and_then(|()| fs::create_dir_all(&side))
            .and_then(|()| link(&mut manifest, &built.path, &built.path, &side))
            .map_err(failed)?;
        replace_file(&meta.join(Manifest::file_name(1)), &encode_document(&manifest)?, false)
            .and_then(|()| sync_directory(&built.path))
            .and_then(|()| fs::create_dir_all(parent))
            .and_then(|()| fault::step())
            .map_err(failed)?;
        match old {
            Some(old) => swap(&built.path, old).map_err(failed)?,
            // A rename replaces nothing but an empty folder, so of two racing writers one loses.
            None => fs::rename(&built.path, &place.real).map_err(|error| match error.kind() {
                io::ErrorKind::DirectoryNotEmpty
                | io::ErrorKind::AlreadyExists
                | io::ErrorKind::NotADirectory => already_exists(self.target.name()),
                _ => failed(error),
            })?,
        }
        let mut changed = parent.ancestors().take_while(|folder| folder.starts_with(&top));
        changed.try_for_each(sync_directory).map_err(failed)
    }
}

/// Exchanges the table at `new` for `old`, which at that moment is where its readers look next.
fn swap(new: &Path, old: &Snapshot) -> io::Result<()> {
    let lease = fs::File::open(new.join(META_FOLDER))?;
    lease.lock_shared()?;
    fs::rename(new, old.trash())?;
    fault::step()?;
    Ok(renameat_with(CWD, old.trash(), CWD, &old.folder.real, RenameFlags::EXCHANGE)?)
}
