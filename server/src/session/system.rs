//! The system options, read again only when their file has changed.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use kiri_common::options::{Overrides, SystemOptions};
use kiri_common::{Result, StateDir};
use parking_lot::Mutex;

pub(super) struct System {
    pub store: SystemOptions,
    path: PathBuf,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    /// Kept open, so that no later file can be given the same inode.
    _file: Option<File>,
    version: Option<Version>,
    values: Arc<Overrides>,
}

/// Kiri replaces the file, which changes its inode. An editor may write it in place.
type Version = (u64, u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl System {
    /// A data directory that cannot be read stops the start, not each statement.
    pub fn open(state: StateDir) -> Result<Self> {
        let store = SystemOptions::new(state);
        let system = Self { path: store.path(), store, loaded: Mutex::default() };
        system.current()?;
        Ok(system)
    }

    /// The values as they were last read.
    pub fn latest(&self) -> Arc<Overrides> {
        Arc::clone(&self.loaded.lock().values)
    }

    /// The values as they are now, whichever process has set them.
    pub fn current(&self) -> Result<Arc<Overrides>> {
        let found = fs::metadata(&self.path);
        let mut loaded = self.loaded.lock();
        let is_same = match found {
            Ok(file) => loaded.version == Some(version(&file)),
            Err(error) => {
                error.kind() == io::ErrorKind::NotFound
                    && loaded.version.is_none()
                    && loaded.values.is_empty()
            }
        };
        if !is_same {
            // Opened first, so that a change that comes in between is read once more.
            let file = File::open(&self.path).ok();
            let version = file.as_ref().and_then(|file| file.metadata().ok()).as_ref().map(version);
            *loaded = Loaded { _file: file, version, values: Arc::new(self.store.load()?) };
        }
        Ok(Arc::clone(&loaded.values))
    }
}
