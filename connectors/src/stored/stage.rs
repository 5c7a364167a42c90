//! Hidden folders that hold files until they are committed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use uuid::Uuid;

use super::remove::sweep;
use super::{STAGE_PREFIX, fault};

/// In a stage whose transaction replaces files, and would fail if someone else did so first.
const REPLACES_MARK: &str = "replaces";

/// The folder is made when first needed, and removed with the last thing that refers to it.
#[derive(Debug)]
pub(super) struct Stage {
    pub path: PathBuf,
    lease: Mutex<Option<File>>,
    names: AtomicU64,
}

impl Stage {
    pub fn new(parent: &Path) -> Arc<Self> {
        Arc::new(Self {
            path: parent.join(format!("{STAGE_PREFIX}{}", Uuid::new_v4())),
            lease: Mutex::default(),
            names: AtomicU64::new(0),
        })
    }

    pub fn make(&self) -> io::Result<()> {
        let mut held = self.lease.lock();
        if held.is_none() {
            self.path.parent().inspect(|parent| sweep(parent));
            fault::step()?;
        }
        // Another process's sweep may take the folder between our making and locking it.
        while held.is_none() {
            let lease = fs::create_dir(&self.path)
                .and_then(|()| File::open(&self.path))
                .and_then(|lease| lease.lock().map(|()| lease));
            match lease {
                Ok(lease) => *held = Some(lease).filter(|_| self.path.exists()),
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound
                        && self.path.parent().is_some_and(Path::exists) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// A beginning for file names that no other write to this stage has.
    pub fn prefix(&self) -> String {
        format!("{}-", self.names.fetch_add(1, Ordering::Relaxed))
    }

    /// Takes charge of a file that was written here.
    pub fn adopt(self: &Arc<Self>, name: &str) -> Arc<StagedFile> {
        Arc::new(StagedFile { path: self.path.join(name), _stage: Arc::clone(self) })
    }

    pub fn mark_replacing(&self) -> io::Result<()> {
        self.make()?;
        File::create(self.path.join(REPLACES_MARK)).map(drop)
    }

    /// Whether a live stage beside this one is marked as replacing files.
    pub fn has_replacing_sibling(&self) -> bool {
        let Some(parent) = self.path.parent() else { return false };
        sweep(parent);
        let mut siblings =
            parent.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        siblings.any(|sibling| sibling != self.path && sibling.join(REPLACES_MARK).exists())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // If a writer is still adding a file, a later sweep finishes this.
        if self.lease.get_mut().is_some() {
            _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// A file that lasts as long as some draft, savepoint or running statement lists it.
#[derive(Debug)]
pub struct StagedFile {
    pub path: PathBuf,
    _stage: Arc<Stage>,
}

impl StagedFile {
    /// Gives the file a second name, so that a cursor that is still open can go on reading it.
    pub fn publish(&self, to: &Path) -> io::Result<()> {
        fault::step()?;
        fs::hard_link(&self.path, to).or_else(|error| match error.kind() {
            io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied => {
                fs::rename(&self.path, to)
            }
            _ => Err(error),
        })
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
