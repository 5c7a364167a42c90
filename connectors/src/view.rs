//! Views, each kept as a small file in its workspace.

use std::{fs, io};

use kiri_common::{
    Document, Error, Result, SqlState, decode_document, encode_document, replace_file,
};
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
        if !place.metadata()?.is_some_and(|metadata| metadata.is_file()) {
            return Ok(None);
        }
        decode_document(
            &fs::read(&place.real).map_err(|error| place.failed("read", &error))?,
            &place.path,
        )
        .map(Some)
    }

    /// Whether a view, a file or a folder with anything in it has this name.
    pub fn is_taken(&self, workspace: Workspace, name: &str) -> Result<bool> {
        let place = self.place(workspace, name)?;
        let empty = || place.real.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        Ok(self.view_place(workspace, name)?.metadata()?.is_some()
            || (place.metadata()?.is_some() && !empty()))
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
        let bytes = encode_document(view)?;
        let written = place
            .real
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| replace_file(&place.real, &bytes, replace));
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
            fs::remove_file(&place.real).map_err(|error| place.failed("remove", &error))?;
        }
        Ok(())
    }
}

pub fn already_exists(name: &str) -> Error {
    Error::new(SqlState::DUPLICATE_TABLE, format!("relation \"{name}\" already exists"))
}
