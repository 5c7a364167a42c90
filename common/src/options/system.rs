//! What `ALTER SYSTEM` has set, kept in the data directory.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{DEFINITIONS, Definition, Overrides, Value};
use crate::{Document, Result, StateDir};

const FILE: &str = "options.json";

#[derive(Default, Deserialize, Serialize)]
struct Stored {
    options: BTreeMap<String, String>,
}

impl Document for Stored {
    const VERSION: u32 = 1;
}

/// The system level, which all processes on one data directory share.
#[derive(Debug)]
pub struct SystemOptions {
    state: StateDir,
}

impl SystemOptions {
    pub fn new(state: StateDir) -> Self {
        Self { state }
    }

    /// The file that holds them, once any has been set.
    pub fn path(&self) -> PathBuf {
        self.state.path().join(FILE)
    }

    /// Names that this build does not know belong to a newer one, and are left alone.
    pub fn load(&self) -> Result<Overrides> {
        let Some(Stored { options }) = self.state.read(FILE)? else {
            return Ok(Overrides::new());
        };
        DEFINITIONS
            .iter()
            .filter_map(|def| {
                Some(def.parse(options.get(def.name)?).map(|value| (def.name, value)))
            })
            .collect()
    }

    /// Sets an option, or with `None` resets it.
    pub fn set(&self, option: &Definition, value: Option<&Value>) -> Result<()> {
        self.state.update(FILE, |stored: &mut Stored| {
            match value {
                Some(value) => stored.options.insert(option.name.to_owned(), option.show(value)),
                None => stored.options.remove(option.name),
            };
        })
    }

    pub fn reset_all(&self) -> Result<()> {
        self.state.update(FILE, |stored: &mut Stored| stored.options.clear())
    }
}
