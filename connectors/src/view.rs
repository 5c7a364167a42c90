//! Views, each kept as a small file in its workspace.

use std::io;

use kiri_common::{Document, Error, Result, SqlState, decode_document, encode_document};
use serde::{Deserialize, Serialize};

use crate::files::Place;
use crate::{Storage, Workspace};

pub const VIEW_SUFFIX: &str = ".view.kiri";

#[derive(Debug, Deserialize, Serialize)]
pub struct View {
    /// The query as it was written. It is bound anew at each use, so it follows its files.
    pub sql: String,
    /// Names for the first columns, if any were given.
    pub columns: Vec<String>,
    /// The schemas in which the query's bare table names are looked for.
    pub search_path: String,
}

impl Document for View {
    const VERSION: u32 = 1;
}

impl Storage {
    fn view_place(&self, workspace: Workspace, name: &str) -> Result<Place> {
        self.place(workspace, &format!("{}{VIEW_SUFFIX}", name.trim_end_matches('/')))
    }

    pub fn view(&self, workspace: Workspace, name: &str) -> Result<Option<View>> {
        let place = self.view_place(workspace, name)?;
        let bytes = place.address.read().map_err(|error| place.failed("read", &error))?;
        bytes.map(|bytes| decode_document(&bytes, &place.path)).transpose()
    }

    /// Whether a view, a file or a folder with anything in it has this name.
    pub fn is_taken(&self, workspace: Workspace, name: &str) -> Result<bool> {
        Ok(self.view_place(workspace, name)?.metadata()?.is_some()
            || self.is_occupied(&self.place(workspace, name)?)?)
    }

    pub fn create_view(
        &self,
        workspace: Workspace,
        name: &str,
        view: &View,
        replace: bool,
    ) -> Result<()> {
        let replacing = replace && self.view(workspace, name)?.is_some();
        if !replacing && self.is_taken(workspace, name)? {
            return Err(already_exists(name));
        }
        let place = self.view_place(workspace, name)?;
        let written = place.address.write(encode_document(view)?, replace);
        written.map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => already_exists(name),
            _ => place.failed("write", &error),
        })
    }

    /// False if there is nothing of that name, and an error if something else has it.
    pub fn has_view(&self, workspace: Workspace, name: &str) -> Result<bool> {
        let exists = self.view(workspace, name)?.is_some();
        if !exists && self.is_taken(workspace, name)? {
            return Err(Error::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!("\"{name}\" is not a view"),
            ));
        }
        Ok(exists)
    }

    pub fn drop_view(&self, workspace: Workspace, name: &str) -> Result<()> {
        let place = self.view_place(workspace, name)?;
        if self.has_view(workspace, name)? {
            place.address.remove().map_err(|error| place.failed("remove", &error))?;
        }
        Ok(())
    }
}

pub fn already_exists(name: &str) -> Error {
    Error::new(SqlState::DUPLICATE_TABLE, format!("relation \"{name}\" already exists"))
}
