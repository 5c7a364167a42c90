//! One manifest, pinned so that its files stay, and where those files are to be found.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kiri_common::{Error, Result, SqlState};

use super::manifest::StoredBits;
use super::{META_FOLDER, Manifest, SIDE_FOLDER, Seen, StoredFile, TRASH_PREFIX};
use crate::files::{DataFile, Identity, Place};
use crate::{Storage, Workspace};

/// A reader tries again only when a commit and a clean-up both overtake it.
const MAX_TRIES: usize = 100;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub manifest: Arc<Manifest>,
    pub(super) folder: Place,
    /// `None` for a table that was never committed.
    pub(super) committed: Option<Arc<Committed>>,
    /// Whether the manifest has changes that are not committed.
    pub(crate) is_draft: bool,
}

/// The manifest on disk that a snapshot is, or that it was derived from.
#[derive(Debug)]
pub(super) struct Committed {
    pub number: u64,
    /// Keeps a dropped table from being deleted.
    table_lease: File,
    /// Keeps this manifest, all later ones and their files from being deleted.
    _lease: File,
    /// The folders that a data file passes through, in order.
    folders: Arc<[String]>,
}

fn trash(folder: &Place, manifest: &Manifest) -> PathBuf {
    folder.real.with_file_name(format!("{TRASH_PREFIX}{}", manifest.id))
}

/// The newest manifest's number, with a lease on it. `None` if it was deleted meanwhile.
fn lease_newest(meta: &Path) -> io::Result<Option<(u64, File)>> {
    let (mut next, mut held) = (Manifest::numbers(meta)?.pop().unwrap_or(1), None);
    // A listing may miss what is being added. Manifests go in order, so while one is leased the
    // ones after it have no gaps.
    loop {
        let path = meta.join(Manifest::file_name(next));
        if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
            return Ok(held);
        }
        let lease = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        // A file system without locks can still be read.
        if matches!(lease.try_lock_shared(), Err(TryLockError::WouldBlock))
            || lease.metadata()?.nlink() == 0
        {
            return Ok(None);
        }
        (held, next) = (Some((next, lease)), next + 1);
    }
}

impl Storage {
    /// The stored table at `path` as last committed, or `None` if there is none.
    pub fn snapshot(&self, workspace: Workspace, path: &str) -> Result<Option<Arc<Snapshot>>> {
        Snapshot::pin(self, &self.place(workspace, path)?)
    }
}

impl Snapshot {
    /// The newest manifest of `folder`, or `None` if it is not a stored table.
    pub(crate) fn pin(storage: &Storage, folder: &Place) -> Result<Option<Arc<Self>>> {
        let meta = folder.plain_child(META_FOLDER);
        let exists = || meta.real.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        let mut failure = Error::new(
            SqlState::DATA_CORRUPTED,
            format!("stored table \"/{}\" has no manifest", folder.path),
        );
        for _ in 0..MAX_TRIES {
            if !exists() {
                return Ok(None);
            }
            match Self::try_pin(storage, folder, &meta) {
                Ok(Some(snapshot)) if snapshot.is_in_place() => {
                    return Ok(Some(Arc::new(snapshot)));
                }
                Ok(_) => std::thread::yield_now(),
                // The table was dropped as we looked.
                Err(error) if error.state() == SqlState::UNDEFINED_FILE => failure = error,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    fn try_pin(storage: &Storage, folder: &Place, meta: &Place) -> Result<Option<Self>> {
        let failed = |error| meta.failed("open", &error);
        let table_lease = File::open(&meta.real).map_err(failed)?;
        _ = table_lease.try_lock_shared();
        let Some((number, lease)) = lease_newest(&meta.real).map_err(failed)? else {
            return Ok(None);
        };
        let place = meta.plain_child(&Manifest::file_name(number));
        let file = storage.data_file(&place, &lease.metadata().map_err(failed)?);
        let manifest =
            storage.cache.get(&file, String::new(), || Manifest::read(&place.real, &place.path))?;
        let (own, trash) = (&folder.real, &trash(folder, &manifest));
        let side = |table: &Path| table.join(META_FOLDER).join(SIDE_FOLDER);
        let folders = [&side(own), own, &side(own), &side(trash), trash, &side(trash)];
        let folders = folders.into_iter().map(|folder| storage.location(folder)).collect();
        let committed = Committed { number, table_lease, _lease: lease, folders };
        Ok(Some(Self {
            manifest,
            folder: folder.clone(),
            committed: Some(Arc::new(committed)),
            is_draft: false,
        }))
    }

    /// What `folder` is to someone who has no transaction.
    pub(crate) fn see(storage: &Storage, folder: &Place) -> Result<Seen> {
        Ok(Self::pin(storage, folder)?.map_or(Seen::Other, Seen::Table))
    }

    /// The same table with another manifest.
    pub(super) fn with(&self, manifest: Manifest) -> Arc<Self> {
        Arc::new(Self { manifest: Arc::new(manifest), is_draft: true, ..self.clone() })
    }

    /// The table's folder, relative to the root.
    pub fn path(&self) -> &str {
        &self.folder.path
    }

    /// False for a temporary table, and for one that its transaction has yet to commit.
    pub fn is_committed(&self) -> bool {
        self.committed.is_some()
    }

    pub(super) fn number(&self) -> u64 {
        self.committed.as_ref().map_or(0, |committed| committed.number)
    }

    pub(super) fn meta(&self) -> PathBuf {
        self.folder.real.join(META_FOLDER)
    }

    /// Whether the folder still holds this table. Another in its place has the same file names.
    pub(crate) fn is_in_place(&self) -> bool {
        let inode = |metadata: io::Result<Metadata>| metadata.ok().map(|found| found.ino());
        self.committed.as_ref().is_none_or(|committed| {
            inode(committed.table_lease.metadata()) == inode(self.meta().metadata())
        })
    }

    /// Whether nothing has been committed since.
    pub(crate) fn is_newest(&self) -> bool {
        !self.meta().join(Manifest::file_name(self.number() + 1)).exists()
    }

    /// Where the table goes when it is dropped.
    pub(super) fn trash(&self) -> PathBuf {
        trash(&self.folder, &self.manifest)
    }

    pub(crate) fn bits_path(&self, bits: &StoredBits) -> PathBuf {
        let committed = || self.meta().join(SIDE_FOLDER).join(&bits.name);
        bits.staged.as_ref().map_or_else(committed, |staged| staged.path.clone())
    }

    /// One of the manifest's files. `seen` is what a listing of the folder showed under its name.
    pub(crate) fn data_file(
        &self,
        storage: &Storage,
        listed: &StoredFile,
        seen: Option<&Metadata>,
    ) -> Result<DataFile> {
        let place = self.folder.plain_child(&listed.name);
        let folders = self.committed.as_ref().filter(|_| !listed.is_staged());
        let folders = folders.map(|committed| Arc::clone(&committed.folders));
        let intact = |metadata: &Metadata| metadata.is_file() && metadata.len() == listed.bytes;
        let at = |path: &Path, metadata: &Metadata| DataFile {
            path: place.path.clone(),
            location: storage.location(path),
            elsewhere: folders.clone().unwrap_or_default(),
            identity: Identity::from(metadata),
            encoding: None,
            guard: Default::default(),
        };
        if let Some(metadata) = seen.filter(|metadata| folders.is_some() && intact(metadata)) {
            return Ok(at(&place.real, metadata));
        }
        let committed = folders.iter().flat_map(|folders| folders.iter());
        (listed.staged.iter().map(|staged| staged.path.clone()))
            .chain(committed.map(|folder| storage.root().join(folder).join(&listed.name)))
            .find_map(|path| Some(at(&path, &fs::symlink_metadata(&path).ok().filter(intact)?)))
            .ok_or_else(|| {
                let message =
                    format!("file \"/{}\" of a stored table is missing or was changed", place.path);
                Error::new(SqlState::DATA_CORRUPTED, message)
                    .hint("Restore the file, or drop the table.")
            })
    }
}
