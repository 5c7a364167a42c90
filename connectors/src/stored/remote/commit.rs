//! Commits by creating the next manifest, if the store has none of that number.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use kiri_common::{Activity, Error, Result, SqlState, encode_document};

use super::pin::{self, VersionId};
use super::{Marker, tidy};
use crate::Storage;
use crate::files::Address;
use crate::remote::Object;
use crate::stored::draft::conflict;
use crate::stored::home::Home;
use crate::stored::lock::{Lock, Turn};
use crate::stored::{Draft, META_FOLDER, Manifest, Snapshot, TRASH_PREFIX, fault, untidy};
use crate::view::already_exists;

fn in_doubt(table: &Object, reason: impl std::fmt::Display) -> Error {
    let message = format!("it is not known whether the commit to \"{}\" took effect", table.name());
    Error::new(SqlState::STATEMENT_COMPLETION_UNKNOWN, message)
        .detail(format!("{reason}."))
        .hint("Look at the table before writing the rows again.")
}

/// Makes sure that the new files of `manifest` are in the stage, whoever wrote them, and stay.
fn secure(table: &Object, draft: &Draft, manifest: &Manifest) -> Result<()> {
    let mut staged = Vec::new();
    for file in &manifest.files {
        let bits = file.bits.iter().flat_map(|bits| &bits.staged);
        staged.extend(file.staged.iter().map(|own| (&own.address, Some(file.bytes))));
        staged.extend(bits.map(|bits| (&bits.address, None)));
    }
    let Some(folder) = staged.first().and_then(|(address, _)| address.parent()) else {
        return Ok(());
    };
    let entries = folder.list().map_err(|error| draft.failed(&error))?;
    let sizes: HashMap<_, _> = entries
        .iter()
        .map(|entry| (folder.child(&entry.name).label().to_owned(), entry.metadata.len()))
        .collect();
    let is_there = |(address, bytes): &(&Address, Option<u64>)| {
        sizes.get(address.label()).is_some_and(|size| bytes.is_none_or(|bytes| bytes == *size))
    };
    if !draft.stage.pledge(&Vec::from_iter(staged.iter().map(|(address, _)| *address))) {
        return Err(conflict(table.name(), "The lease on the new files has lapsed."));
    }
    if !staged.iter().all(is_there) {
        let reason =
            "a new file is not in the store; every node's plugin must lead to the same one";
        return Err(draft.failed(&io::Error::new(ErrorKind::NotFound, reason)));
    }
    Ok(())
}

/// Commits `manifest` as the one after `base`. False if another came first.
pub(super) fn append(
    table: &Object,
    draft: Option<&Draft>,
    base: Option<VersionId>,
    manifest: &Manifest,
    lock: &Lock,
) -> Result<bool> {
    let failed = |error| Error::io(format_args!("write the table \"{}\"", table.name()), &error);
    let (bytes, number) = (encode_document(manifest)?, base.map_or(1, |(number, _)| number + 1));
    draft.map_or(Ok(()), |draft| secure(table, draft, manifest))?;
    fault::step().map_err(failed)?;
    if !lock.is_held() {
        return Err(conflict(table.name(), "The lease on committing has lapsed."));
    }
    let object = table.child(META_FOLDER).child(&Manifest::file_name(number));
    let is_created = object.create(bytes.into()).map_err(|error| match error.kind() {
        ErrorKind::Other | ErrorKind::TimedOut => in_doubt(table, error),
        _ => failed(error),
    })?;
    if !is_created || lock.is_held() {
        return Ok(is_created);
    }
    // The request was so slow that others may have used the number and deleted it again. They would
    // have deleted the one before it too.
    let versions = pin::versions(table).map_err(|error| in_doubt(table, error))?;
    let is_last = versions.last().is_some_and(|last| last.number == number);
    if base.map_or(is_last, |base| versions.iter().any(|version| version.id() == base)) {
        Ok(true)
    } else if is_last {
        object.remove().finish().map_err(|error| in_doubt(table, error))?;
        Err(conflict(table.name(), "The table was dropped."))
    } else {
        Err(in_doubt(table, "The store took longer than the lease to answer"))
    }
}

pub(super) fn create(table: &Object, draft: &Draft, activity: &Activity) -> Result<()> {
    let (storage, failed) = (&draft.storage, |error| draft.failed(&error));
    let lock = Turn::Commit.take(&draft.view.folder.address, activity)?;
    // What a dropped table has left is followed like any other manifest.
    let base = pin::versions(table).map_err(failed)?.pop().map(|version| version.id());
    if table.is_occupied(storage).map_err(failed)?
        || !append(table, Some(draft), base, draft.manifest(), &lock)?
    {
        return Err(already_exists(draft.target.name()));
    }
    untidy(table.location(), tidy::settle(table, storage, &lock).map(drop));
    Ok(())
}

pub(super) fn remove(
    table: &Object,
    storage: &Storage,
    newest: &Snapshot,
    successor: Option<&Draft>,
    lock: &Lock,
) -> Result<()> {
    let mut manifest = Manifest::clone(&**successor.map_or(&newest.manifest, Draft::manifest));
    manifest.replaced = newest.manifest.files.iter().map(|file| file.name.clone()).collect();
    if successor.is_none() {
        (manifest.files, manifest.dropped) = (Vec::new(), true);
        let marked = Marker::beside(table, TRASH_PREFIX)
            .map(|marker| marker.put(Default::default()).finish());
        marked.transpose().map_err(|error| newest.folder.failed("drop", &error))?;
    }
    if !append(table, successor, pin::id_of(newest), &manifest, lock)? {
        return Err(conflict(table.name(), "Another commit came first."));
    }
    untidy(table.location(), tidy::settle(table, storage, lock).map(drop));
    Ok(())
}
