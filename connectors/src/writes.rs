//! What one session has written and not yet committed.

use std::sync::Arc;

use kiri_common::{Activity, Result};

use crate::Storage;

#[derive(Clone)]
pub struct Writes;

pub struct Mark;

impl Writes {
    pub fn new(_storage: &Arc<Storage>) -> Self {
        Self
    }
    pub fn for_statement(&self) -> Self {
        Self
    }
    pub fn begin(&self, _explicit: bool) {}
    pub fn is_pending(&self) -> bool {
        false
    }
    pub fn commit(&self, _activity: &Activity) -> Result<()> {
        Ok(())
    }
    pub fn rollback(&self) {}
    pub fn mark(&self) -> Mark {
        Mark
    }
    pub fn rollback_to(&self, _mark: &Mark) {}
    pub fn discard_temporary(&self) {}
}
