//! Storage plugins besides `dfs`.

use serde::{Deserialize, Serialize};

/// A plugin as the configuration file spells it, under `[storage.NAME]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub enum PluginConfig {
    HBase { zookeeper: String },
}

impl PluginConfig {
    /// What `--hbase` stands for.
    pub fn hbase(zookeeper: String) -> Self {
        Self::HBase { zookeeper }
    }
}
