//! The locks by which a table's writers, in any process, take turns. Readers take none of them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kiri_common::{Activity, Error, Result};

use crate::files::Address;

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

/// A claim that is given up when it is dropped, or when its process dies.
pub(super) trait Hold: fmt::Debug + Send + Sync {
    /// False once others may take the process for dead.
    fn is_held(&self) -> bool;
}

pub(super) type Lock = Arc<dyn Hold>;

impl Turn {
    pub fn name(self) -> &'static str {
        match self {
            Self::Arrange => "arrange",
            Self::Replace => "replace",
            Self::Commit => "commit",
        }
    }

    /// `None` if someone else has it.
    pub fn try_take(self, table: &Address) -> Result<Option<Lock>> {
        table.home().try_lock(self).map_err(|error| Error::io("lock the table", &error))
    }

    /// Waits by trying again, since a thread that is blocked on a lock cannot be cancelled.
    pub fn take(self, table: &Address, activity: &Activity) -> Result<Lock> {
        let longest = Duration::from_millis(if table.is_remote() { 250 } else { 20 });
        let mut pause = longest / 100;
        loop {
            if let Some(lock) = self.try_take(table)? {
                return Ok(lock);
            }
            activity.check()?;
            std::thread::sleep(pause);
            pause = longest.min(pause + pause / 4);
        }
    }
}
