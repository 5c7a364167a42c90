//! Brings a table's folder in line with its newest manifest, and deletes what nobody can need.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;

use kiri_common::Result;

use super::lock::{Lock, Turn};
use super::manifest::file_number;
use super::remove::sweep;
use super::{Manifest, SIDE_FOLDER, Snapshot, fault, ignore_missing};

fn side_files(snapshot: &Snapshot) -> io::Result<Vec<String>> {
    match snapshot.meta().join(SIDE_FOLDER).read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => {
            entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        }
    }
}

/// Finishes the commit of `newest`: its replaced files leave the table's folder, and its new ones
/// enter. The files of a commit that never happened are deleted.
pub(super) fn settle(newest: &Snapshot) -> io::Result<()> {
    let (manifest, table, side) =
        (&newest.manifest, &newest.folder.real, newest.meta().join(SIDE_FOLDER));
    let waiting: HashSet<_> = side_files(newest)?.into_iter().collect();
    // Once the manifest before is gone, a file of such a name is someone else's.
    if newest.meta().join(Manifest::file_name(newest.number() - 1)).exists() {
        for name in manifest.replaced.iter().filter(|name| !waiting.contains(*name)) {
            fault::step()?;
            ignore_missing(fs::rename(table.join(name), side.join(name)))?;
        }
    }
    for file in manifest.files.iter().filter(|file| waiting.contains(&file.name)) {
        fault::step()?;
        if table.join(&file.name).symlink_metadata().is_err() {
            fs::rename(side.join(&file.name), table.join(&file.name))?;
        }
    }
    let is_orphan =
        |name: &&String| file_number(name).is_some_and(|number| number >= manifest.next_file);
    waiting.iter().filter(is_orphan).try_for_each(|name| fs::remove_file(side.join(name)))
}

/// Deletes manifests, oldest first, until one is leased. Then deletes the files that only they had.
fn collect(newest: &Snapshot) -> io::Result<()> {
    let meta = newest.meta();
    let mut oldest = None;
    for number in Manifest::numbers(&meta)?.into_iter().filter(|number| *number < newest.number()) {
        let path = meta.join(Manifest::file_name(number));
        let lease = File::open(&path)?;
        if lease.try_lock().is_err() {
            oldest = Some(Manifest::read(&path, newest.path()).map_err(io::Error::other)?);
            break;
        }
        fault::step()?;
        fs::remove_file(path)?;
    }
    let oldest = oldest.as_ref().unwrap_or(&newest.manifest);
    let needed: HashSet<_> = oldest.files.iter().flat_map(|file| file.names()).collect();
    for name in side_files(newest)? {
        if !needed.contains(name.as_str())
            && file_number(&name).is_some_and(|number| number < oldest.next_file)
        {
            fault::step()?;
            fs::remove_file(meta.join(SIDE_FOLDER).join(name))?;
        }
    }
    Ok(())
}

/// What goes wrong here loses nothing, and is made up for the next time.
pub(super) fn tidy(newest: &Snapshot, _commit: &Lock) {
    if let Err(error) = settle(newest).and_then(|()| collect(newest)) {
        tracing::warn!("could not tidy the table \"/{}\": {error}", newest.path());
    }
}

impl Snapshot {
    /// Clears away what dead writers and finished readers left. False if some of that must wait.
    pub fn tidy(&self) -> Result<bool> {
        let meta = self.meta();
        let is_tidy = || {
            let bits = self.manifest.files.iter().filter(|file| file.bits.is_some()).count();
            Manifest::numbers(&meta).is_ok_and(|numbers| numbers == [self.number()])
                && side_files(self).is_ok_and(|files| files.len() <= bits)
        };
        sweep(&meta);
        if !is_tidy()
            && let Some(lock) = Turn::Commit.try_take(&meta)?
            && self.is_newest()
            && self.is_in_place()
        {
            tidy(self, &lock);
        }
        Ok(is_tidy())
    }
}
