//! The data directory: small documents that several processes may share.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::document::replace_file_as;
use crate::{Document, Error, Result, decode_document, encode_document};

/// The directory is made at the first write. Readers take no lock, since a document is only
/// ever replaced whole.
#[derive(Clone, Debug)]
pub struct StateDir {
    path: PathBuf,
}

impl StateDir {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The document called `name`, or `None` if it was never written.
    pub fn read<D: Document>(&self, name: &str) -> Result<Option<D>> {
        let path = self.path.join(name);
        match fs::read(&path) {
            Ok(bytes) => decode_document(&bytes, &path.to_string_lossy()).map(Some),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io(format_args!("read \"{}\"", path.display()), &error)),
        }
    }

    /// Changes a document under a lock that all processes respect, so that no change is lost.
    pub fn update<D: Document + Default>(
        &self,
        name: &str,
        change: impl FnOnce(&mut D),
    ) -> Result<()> {
        self.try_update(name, |document| {
            change(document);
            Ok(())
        })
    }

    /// [`Self::update`] for a change that may fail. Then nothing is written.
    pub fn try_update<D: Document + Default>(
        &self,
        name: &str,
        change: impl FnOnce(&mut D) -> Result<()>,
    ) -> Result<()> {
        let path = self.path.join(name);
        let failed = |error| Error::io(format_args!("write \"{}\"", path.display()), &error);
        fs::create_dir_all(path.parent().unwrap_or(&self.path)).map_err(failed)?;
        let lock = File::create(self.path.join("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut document = self.read(name)?.unwrap_or_default();
        change(&mut document)?;
        replace_file_as(&path, &encode_document(&document)?, true, document.is_private())
            .map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Default, Deserialize, Serialize)]
    struct Counter {
        count: u32,
    }

    impl Document for Counter {
        const VERSION: u32 = 1;
    }

    #[test]
    fn concurrent_updates_lose_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::new(folder.path().join("state"));
        assert!(state.read::<Counter>("c.json").unwrap().is_none());
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| state.update("c.json", |c: &mut Counter| c.count += 1).unwrap());
            }
        });
        assert_eq!(state.read::<Counter>("c.json").unwrap().unwrap().count, 8);
    }
}
