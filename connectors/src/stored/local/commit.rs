//! Commits by creating the next manifest, or by renaming a new table into its place.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use kiri_common::{Result, encode_document, replace_file, sync_directory};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{LocalStage, existing_parent, tidy, trash};
use crate::stored::home::{Stage, StagedFile};
use crate::stored::manifest::file_number;
use crate::stored::{Draft, META_FOLDER, Manifest, SIDE_FOLDER, Snapshot, fault};
use crate::view::already_exists;

/// Gives the file a second name, so that a cursor that is still open can go on reading it.
fn publish(staged: Option<Arc<StagedFile>>, to: &Path) -> io::Result<()> {
    let Some(from) = staged.as_ref().and_then(|staged| staged.address.local()) else {
        return Ok(());
    };
    fault::step()?;
    fs::hard_link(from, to).or_else(|error| match error.kind() {
        io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied => fs::rename(from, to),
        _ => Err(error),
    })
}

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
        publish(file.staged.take(), &data.join(&file.name))?;
    }
    for file in &mut manifest.files {
        if file.bits.as_ref().is_some_and(|bits| bits.staged.is_some())
            && let Some(bits) = &mut Arc::make_mut(file).bits
        {
            (bits.name, next) = (format!("{next}.bits"), next + 1);
            publish(bits.staged.take(), &side.join(&bits.name))?;
        }
    }
    manifest.next_file = next;
    sync_directory(side)
}

pub(super) fn append(
    table: &Path,
    draft: &Draft,
    base: &Snapshot,
    mut manifest: Manifest,
) -> Result<bool> {
    let meta = table.join(META_FOLDER);
    let side = meta.join(SIDE_FOLDER);
    let mut prepare = || {
        // The last writer may have died before it could do this.
        tidy::settle(table, base)?;
        if !side.exists() {
            fs::create_dir(&side)?;
        }
        link(&mut manifest, table, &side, &side)?;
        fault::step()
    };
    prepare().map_err(|error| draft.failed(&error))?;
    let path = meta.join(Manifest::file_name(base.number() + 1));
    match replace_file(&path, &encode_document(&manifest)?, false) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(draft.failed(&error)),
    }
}

/// Builds the table's folder out of sight, and renames it into place. With `old`, it takes the
/// place of that table.
pub(super) fn create(table: &Path, draft: &Draft, old: Option<&Snapshot>) -> Result<()> {
    let (top, failed) = (existing_parent(&draft.storage, table), |error| draft.failed(&error));
    let (built, parent) = (LocalStage::new(&top), table.parent().unwrap_or(&top));
    let (meta, mut manifest) = (built.path.join(META_FOLDER), Manifest::clone(draft.manifest()));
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
        Some(old) => swap(&built.path, table, &trash(table, old)).map_err(failed)?,
        // A rename replaces nothing but an empty folder, so of two racing writers one loses.
        None => fs::rename(&built.path, table).map_err(|error| match error.kind() {
            io::ErrorKind::DirectoryNotEmpty
            | io::ErrorKind::AlreadyExists
            | io::ErrorKind::NotADirectory => already_exists(draft.target.name()),
            _ => failed(error),
        })?,
    }
    let mut changed = parent.ancestors().take_while(|folder| folder.starts_with(&top));
    changed.try_for_each(sync_directory).map_err(failed)
}

/// Exchanges the table at `new` for `old`, which at that moment is where its readers look next.
fn swap(new: &Path, old: &Path, trash: &Path) -> io::Result<()> {
    let lease = fs::File::open(new.join(META_FOLDER))?;
    lease.lock_shared()?;
    fs::rename(new, trash)?;
    fault::step()?;
    Ok(renameat_with(CWD, trash, CWD, old, RenameFlags::EXCHANGE)?)
}
