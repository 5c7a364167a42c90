//! A client for HDFS.

use std::sync::Arc;

use hdfs_native::{Client, ClientBuilder, HdfsError};
use hdfs_native_object_store::HdfsObjectStore;
use kiri_common::Result;
use object_store::ObjectStore;
use tokio::runtime::Handle;

use super::Settings;
use super::settings::invalid;

const USUAL_PORT: u16 = 8020;

/// How the names begin that the client acts on.
const SETTINGS: [&str; 7] = [
    "dfs.nameservices",
    "dfs.ha.namenodes.",
    "dfs.namenode.rpc-address.",
    "dfs.client.failover.",
    "dfs.client.block.write.replace-datanode-on-failure.",
    "dfs.data.transfer.protection",
    "hadoop.security.authentication",
];

pub(super) fn takes(name: &str) -> bool {
    SETTINGS.iter().any(|start| name.starts_with(start))
}

pub(super) struct Hdfs {
    pub client: Client,
    /// `HOST:PORT` of each NameNode that the plugin itself names.
    pub name_nodes: Vec<String>,
}

impl Hdfs {
    /// `authority` is a NameNode, a name service, or empty for Hadoop's `fs.defaultFS`.
    pub fn connect(authority: &str, settings: &Settings, runtime: &Handle) -> Result<Self> {
        let build = |authority: &str| {
            let builder = ClientBuilder::new().with_url(format!("hdfs://{authority}/"));
            let builder = builder.with_config(settings.all()).with_io_runtime(runtime.clone());
            builder.build().map(|client| {
                let service = format!("dfs.namenode.rpc-address.{authority}.");
                let named = settings.all().filter(|(name, _)| name.starts_with(&service));
                let own = Some(authority).filter(|authority| authority.contains(':'));
                let name_nodes = named.map(|(_, address)| address).chain(own).map(String::from);
                Self { client, name_nodes: name_nodes.collect() }
            })
        };
        let built = match build(authority) {
            // No name service is called that, so it is a host.
            Err(HdfsError::InvalidArgument(_)) if !authority.is_empty() => {
                build(&format!("{authority}:{USUAL_PORT}"))
            }
            other => other,
        };
        built.map_err(|error| invalid(error.to_string()))
    }

    pub fn store(&self) -> Arc<dyn ObjectStore> {
        Arc::new(HdfsObjectStore::new(self.client.clone()))
    }
}
