//! `DROP TABLE`, and clearing away what dropped tables and dead writers left.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use kiri_common::{Activity, Result, sync_directory};
use uuid::Uuid;

use super::draft::conflict;
use super::lock::Turn;
use super::{
    Draft, META_FOLDER, Manifest, STAGE_PREFIX, Snapshot, TEMPORARY_FOLDER, TRASH_PREFIX, fault,
    ignore_missing, tidy,
};
use crate::view::already_exists;
use crate::{Storage, Workspace};

impl Snapshot {
    fn own_names(&self) -> impl Iterator<Item = &str> {
        self.manifest.files.iter().map(|file| file.name.as_str()).chain([META_FOLDER])
    }

    /// Whether the table's folder holds nothing but what Kiri wrote.
    pub(super) fn is_alone(&self) -> io::Result<bool> {
        let own: HashSet<_> = self.own_names().collect();
        let is_own =
            |entry: fs::DirEntry| entry.file_name().to_str().is_some_and(|name| own.contains(name));
        Ok(self.folder.real.read_dir()?.all(|entry| entry.is_ok_and(is_own)))
    }

    /// Whatever Kiri did not write stays where it is.
    fn retire(&self) -> io::Result<()> {
        let (folder, trash) = (&self.folder.real, self.trash());
        fault::step()?;
        if self.is_alone()? {
            fs::rename(folder, &trash)?;
            return folder.parent().map_or(Ok(()), sync_directory);
        }
        // The manifest goes last, so that a crash leaves a table that can be dropped again and
        // not a folder that reads as part of one.
        fs::create_dir_all(&trash)?;
        for name in self.own_names() {
            ignore_missing(fs::rename(folder.join(name), trash.join(name)))?;
        }
        sync_directory(folder)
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
        let lock = Turn::Commit.take(&table.meta(), activity);
        let newest = Snapshot::pin(self, &folder)?
            .filter(|newest| newest.manifest.id == table.manifest.id)
            .ok_or_else(|| conflict(table.path(), "The table was dropped."))?;
        let (_lock, failed) = (lock?, |error| folder.failed("drop", &error));
        tidy::settle(&newest).map_err(failed)?;
        // A replacement that failed half way may lie where this table is to go.
        folder.real.parent().filter(|_| newest.trash().exists()).inspect(|parent| sweep(parent));
        match successor {
            None => newest.retire().map_err(failed)?,
            Some(new) if newest.is_alone().map_err(failed)? => new.commit_new(Some(&newest))?,
            Some(new) => return Err(already_exists(new.target().name())),
        }
        drop((table, newest));
        folder.real.parent().inspect(|parent| sweep(parent));
        Ok(())
    }

    /// Clears away what was left in the folder that holds `path`, which is relative to the root.
    pub fn sweep_beside(&self, path: &str) {
        _ = self.place(Workspace::Root, path).map(|place| place.real.parent().map(sweep));
    }

    /// Clears away what dropped tables and dead writers left in the workspaces' own folders.
    /// Deeper folders are swept when a table is next created or dropped in them.
    pub fn sweep(&self) {
        for workspace in [Workspace::Root, Workspace::Tmp] {
            _ = self.place(workspace, "").inspect(|folder| sweep(&folder.real));
        }
        sweep(&self.data_dir().join(TEMPORARY_FOLDER));
    }
}

/// Deletes the staged and dropped tables in `folder` on which nobody holds a lease.
pub(super) fn sweep(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        let is = |prefix| {
            name.to_str()
                .and_then(|name| name.strip_prefix(prefix))
                .is_some_and(|id| Uuid::parse_str(id).is_ok())
        };
        let unleased = |path: &Path| File::open(path).ok().filter(|lease| lease.try_lock().is_ok());
        let cleared = if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        } else if is(STAGE_PREFIX)
            && let Some(_lease) = unleased(&path)
        {
            fs::remove_dir_all(&path)
        } else if is(TRASH_PREFIX)
            && let Some(_lease) = unleased(&path.join(META_FOLDER))
        {
            empty_trash(&path)
        } else {
            continue;
        };
        if let Err(error) = ignore_missing(cleared) {
            tracing::warn!("could not clear away {}: {error}", path.display());
        }
    }
}

/// Deletes only what the manifest lists, in case someone added a file as the table was dropped.
fn empty_trash(trash: &Path) -> io::Result<()> {
    let meta = trash.join(META_FOLDER);
    if let Some(name) = Manifest::numbers(&meta)?.pop().map(Manifest::file_name) {
        for file in Manifest::read(&meta.join(&name), &name).map_err(io::Error::other)?.files {
            ignore_missing(fs::remove_file(trash.join(&file.name)))?;
        }
    }
    fs::remove_dir_all(meta)?;
    fs::remove_dir(trash)
}
