//! The locks by which a table's writers, in any process, take turns. Readers take none of them.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kiri_common::{Activity, Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// In the order in which they are taken.
#[derive(Clone, Copy, Debug)]
pub(super) enum Turn {
    /// Held through a re-sort or a merge, so that no two do the same work.
    Arrange,
    /// Held to remove files. A statement that takes it before it reads meets no conflict.
    Replace,
    /// Held to add a manifest, or to move and delete files.
    Commit,
}

#[derive(Clone, Debug)]
pub(super) struct Lock {
    _file: Arc<File>,
}

impl Turn {
    /// `None` if someone else has it. `meta` is the table's `_kiri` folder.
    pub fn try_take(self, meta: &Path) -> Result<Option<Lock>> {
        let name = match self {
            Self::Arrange => "arrange.lock",
            Self::Replace => "replace.lock",
            Self::Commit => "commit.lock",
        };
        let failed = |error| Error::io("lock the table", &error);
        let file =
            File::options().append(true).create(true).open(meta.join(name)).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: Arc::new(file) })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }

    /// Waits by trying again, since a thread that is blocked on a lock cannot be cancelled.
    pub fn take(self, meta: &Path, activity: &Activity) -> Result<Lock> {
        let mut pause = Duration::from_micros(200);
        loop {
            if let Some(lock) = self.try_take(meta)? {
                return Ok(lock);
            }
            activity.check()?;
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause + pause / 4);
        }
    }
}
