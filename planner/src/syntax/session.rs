//! The statements about what a session holds.

use kiri_common::Result;

use super::Statement;
use super::reader::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    All,
    Plans,
    Sequences,
    Temporary,
}

impl Reader<'_> {
    /// Reads nothing if the next statement is of another kind.
    pub(super) fn session_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(match () {
            () if self.take_any(&["DEALLOCATE PREPARE", "DEALLOCATE"]) => {
                Statement::Deallocate(self.label_or_all()?)
            }
            () if self.take("DISCARD") => Statement::Discard(match () {
                () if self.take("ALL") => Discard::All,
                () if self.take("PLANS") => Discard::Plans,
                () if self.take("SEQUENCES") => Discard::Sequences,
                () if self.take_any(&["TEMP", "TEMPORARY"]) => Discard::Temporary,
                () => return Err(self.unexpected()),
            }),
            () => return Ok(None),
        }))
    }

    fn label_or_all(&mut self) -> Result<Option<String>> {
        if self.take("ALL") { Ok(None) } else { self.label().map(Some) }
    }
}
