//! Functions that encode, decode and cut binary strings.

use kiri_common::Result;

use super::{Binder, Typed};

impl Binder<'_> {
    pub(super) fn bytes_function(&mut self, _name: &str, _args: &[Typed]) -> Result<Option<Typed>> {
        Ok(None)
    }
}
