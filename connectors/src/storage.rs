//! The root folder and the plugins.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use kiri_common::{Error, Result, SqlState};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use crate::cache::FileCache;
use crate::hbase::Clusters;
use crate::{DataFile, PluginConfig, ScanHook};

/// A root folder, and what is remembered about the files below it.
#[derive(Debug)]
pub struct Storage {
    root: PathBuf,
    data_dir: PathBuf,
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) cache: FileCache,
    pub(crate) clusters: Clusters,
    pub(crate) initial_plugins: BTreeMap<String, PluginConfig>,
    hook: OnceLock<Weak<dyn ScanHook>>,
}

impl Storage {
    /// No path below `root` may reach `data_dir`, which need not exist yet.
    pub fn new(
        root: &Path,
        data_dir: &Path,
        plugins: &BTreeMap<String, PluginConfig>,
    ) -> Result<Arc<Self>> {
        let failed =
            |error| Error::io(format_args!("open the root \"{}\"", root.display()), &error);
        let root = root.canonicalize().map_err(failed)?;
        root.read_dir().map_err(failed)?;
        let data_dir = resolve_missing(&std::path::absolute(data_dir).map_err(failed)?);
        if root.starts_with(&data_dir) {
            let message = format!("the root \"{}\" lies in the data directory", root.display());
            return Err(Error::new(SqlState::CONFIG_FILE_ERROR, message)
                .hint("Give --data-dir a folder of its own."));
        }
        let store =
            LocalFileSystem::new_with_prefix(&root).map_err(|error| failed(error.into()))?;
        let storage = Self {
            root,
            data_dir,
            store: Arc::new(store),
            cache: FileCache::default(),
            clusters: Clusters::default(),
            hook: OnceLock::new(),
            initial_plugins: crate::plugin::initial(plugins)?,
        };
        // Plugins that cannot be read stop the start, not each statement.
        storage.plugin_schemas()?;
        Ok(Arc::new(storage))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Has `hook` told of scans and commits for as long as it lives.
    pub fn set_hook(&self, hook: Weak<dyn ScanHook>) {
        self.hook.get_or_init(|| hook);
    }

    pub(crate) fn hook(&self) -> Option<Arc<dyn ScanHook>> {
        self.hook.get()?.upgrade()
    }

    /// The machines that hold bytes of `file` in `range`, each by its name and by its address,
    /// those with the most bytes first. Empty unless the store says. It may block, once for a file.
    pub fn hosts(&self, _file: &DataFile, _range: Range<u64>) -> Vec<String> {
        Vec::new()
    }

    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }
}

/// Resolves the links in as much of `path` as exists.
pub(crate) fn resolve_missing(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (Err(_), Some(parent), Some(name)) => resolve_missing(parent).join(name),
        _ => path.to_owned(),
    }
}
