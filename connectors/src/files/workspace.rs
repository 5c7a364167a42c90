//! Workspaces, and the rule that no path leaves one.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kiri_common::{Error, Result, SqlState};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{DataFile, Identity};
use crate::Storage;
use crate::storage::resolve_missing;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workspace {
    Root,
    Tmp,
    /// One that a storage plugin adds, by the name of its schema.
    Added(&'static str),
}

impl Serialize for Workspace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Workspace {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::named(&name)
            .or_else(|| crate::plugin::interned(&name).map(Self::Added))
            .ok_or_else(|| de::Error::custom(format!("there is no workspace \"{name}\"")))
    }
}

impl Workspace {
    /// Every schema name, with the workspace that it stands for.
    pub const SCHEMAS: [(&str, Self); 5] = [
        ("dfs", Self::Root),
        ("dfs.default", Self::Root),
        ("dfs.root", Self::Root),
        ("dfs.tmp", Self::Tmp),
        ("public", Self::Root),
    ];

    pub fn named(schema: &str) -> Option<Self> {
        Self::SCHEMAS
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(schema))
            .map(|(_, workspace)| *workspace)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Root => "dfs",
            Self::Tmp => "dfs.tmp",
            Self::Added(name) => name,
        }
    }

    /// Relative to the root.
    fn folder(self, storage: &Storage) -> Result<String> {
        Ok(match self {
            Self::Root => String::new(),
            Self::Tmp => "tmp".into(),
            Self::Added(name) => {
                Self::Root.segments(&storage.added_workspace(name)?.location)?.join("/")
            }
        })
    }

    /// The segments of `path`, with `.` and `..` worked out.
    pub(crate) fn segments(self, path: &str) -> Result<Vec<&str>> {
        let mut segments = Vec::new();
        for segment in path.split('/') {
            match segment {
                "" | "." => {}
                ".." => _ = segments.pop().ok_or_else(|| self.outside(path))?,
                _ if segment.contains('\0') => {
                    return Err(Error::new(
                        SqlState::INVALID_NAME,
                        "a path cannot hold a zero byte",
                    ));
                }
                _ => segments.push(segment),
            }
        }
        Ok(segments)
    }

    fn outside(self, path: &str) -> Error {
        let message =
            format!("permission denied: \"{path}\" leads outside the workspace {}", self.name());
        Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message)
            .hint("Start Kiri with a --root that holds the file itself.")
    }
}

/// A path that has been checked to lie inside its workspace. It need not exist.
#[derive(Clone, Debug)]
pub struct Place {
    pub workspace: Workspace,
    /// Relative to the root, as the user knows it.
    pub path: String,
    /// Absolute, with links resolved.
    pub real: PathBuf,
}

impl Place {
    /// `None` if nothing is there.
    pub fn metadata(&self) -> Result<Option<Metadata>> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        match self.real.metadata() {
            Ok(metadata) => Ok(Some(metadata)),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
                Ok(None)
            }
            Err(error) => Err(self.failed("open", &error)),
        }
    }

    pub fn failed(&self, action: &str, error: &io::Error) -> Error {
        Error::io(format_args!("{action} \"/{}\"", self.path), error)
    }

    /// The entry `name` of this folder, which is known not to be a link.
    pub fn plain_child(&self, name: &str) -> Self {
        let path =
            if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) };
        Self { workspace: self.workspace, path, real: self.real.join(name) }
    }
}

impl Storage {
    pub(crate) fn place(&self, workspace: Workspace, path: &str) -> Result<Place> {
        let top = Place { workspace, path: String::new(), real: self.root().to_owned() };
        let folder = workspace.folder(self)?;
        let segments =
            folder.split('/').filter(|name| !name.is_empty()).chain(workspace.segments(path)?);
        self.confine(segments.fold(top, |place, segment| place.plain_child(segment)))
    }

    pub fn path_from_root(&self, workspace: Workspace, path: &str) -> Result<String> {
        self.place(workspace, path).map(|place| place.path)
    }

    /// Resolves the links in `place`, and refuses it if that leads anywhere forbidden.
    pub(crate) fn confine(&self, mut place: Place) -> Result<Place> {
        place.real = resolve_missing(&place.real);
        let folder = place.workspace.folder(self)?;
        let home = || resolve_missing(&self.root().join(folder));
        if !place.real.starts_with(self.root())
            || (place.workspace != Workspace::Root && !place.real.starts_with(home()))
        {
            return Err(place.workspace.outside(&format!("/{}", place.path)));
        }
        if place.real.starts_with(self.data_dir()) {
            let message =
                format!("permission denied: \"/{}\" lies in the data directory", place.path);
            return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message));
        }
        Ok(place)
    }

    /// A real path as `object_store` knows it.
    pub(crate) fn location(&self, real: &Path) -> String {
        real.strip_prefix(self.root()).unwrap_or(real).to_string_lossy().into_owned()
    }

    pub(crate) fn data_file(&self, place: &Place, metadata: &Metadata) -> DataFile {
        DataFile {
            path: place.path.clone(),
            location: self.location(&place.real),
            elsewhere: Arc::default(),
            identity: Identity::from(metadata),
            encoding: None,
            guard: Default::default(),
        }
    }
}
