//! `DROP TABLE`, and clearing away what dropped tables and dead writers left.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use kiri_common::{Error, Result, SqlState, sync_directory};
use uuid::Uuid;

use super::manifest::Manifest;
use super::{META_FOLDER, STAGE_PREFIX, Snapshot, TRASH_PREFIX};
use crate::{Storage, Workspace};

impl Storage {
    /// False if there is nothing of that name, and an error if it is not Kiri's to drop.
    pub fn has_own_table(&self, workspace: Workspace, name: &str) -> Result<bool> {
        let folder = self.place(workspace, name)?;
        if !workspace.segments(name)?.is_empty() && Snapshot::pin(self, &folder)?.is_some() {
            return Ok(true);
        }
        let refusal =
            |what| Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is {what}"));
        match self.view(workspace, name)? {
            Some(_) => Err(refusal("not a table").hint("Use DROP VIEW to remove a view.")),
            None if folder.metadata()?.is_some() => {
                Err(refusal("not a table that Kiri wrote")
                    .detail("Kiri deletes only what it wrote."))
            }
            None => Ok(false),
        }
    }

    /// Whatever Kiri did not write stays where it is.
    pub fn drop_table(&self, workspace: Workspace, name: &str) -> Result<()> {
        let folder = self.place(workspace, name)?;
        let Some(snapshot) = Snapshot::pin(self, &folder)? else { return Ok(()) };
        let (trash, files) = (snapshot.trash(&folder), &snapshot.manifest.files);
        let parent = trash.parent().unwrap_or(self.root());
        let retire = || {
            let own: std::collections::HashSet<_> =
                files.iter().map(|file| file.name.as_str()).chain([META_FOLDER]).collect();
            let mut entries = folder.real.read_dir()?;
            if entries.all(|entry| {
                entry.is_ok_and(|entry| {
                    entry.file_name().to_str().is_some_and(|name| own.contains(name))
                })
            }) {
                fs::rename(&folder.real, &trash)?;
                return sync_directory(parent);
            }
            // The manifest goes last, so that a crash leaves a table that can be dropped again
            // and not a folder that reads as part of one.
            fs::create_dir_all(&trash)?;
            for name in files.iter().map(|file| file.name.as_str()).chain([META_FOLDER]) {
                ignore_missing(fs::rename(folder.real.join(name), trash.join(name)))?;
            }
            sync_directory(&folder.real)
        };
        retire().map_err(|error| folder.failed("drop", &error))?;
        drop(snapshot);
        sweep(parent);
        Ok(())
    }

    /// Clears away what dropped tables and dead writers left in the workspaces' own folders.
    /// Deeper folders are swept when a table is next created or dropped in them.
    pub fn sweep(&self) {
        for workspace in [Workspace::Root, Workspace::Tmp] {
            _ = self.place(workspace, "").inspect(|folder| sweep(&folder.real));
        }
    }
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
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
    if let Some(name) = Manifest::newest(&meta)? {
        for file in Manifest::read(&meta.join(&name), &name).map_err(io::Error::other)?.files {
            ignore_missing(fs::remove_file(trash.join(file.name)))?;
        }
    }
    fs::remove_dir_all(meta)?;
    fs::remove_dir(trash)
}
