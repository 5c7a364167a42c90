//! Where the master and the regions are. What is found is kept until a call fails.

use std::collections::HashMap;
use std::sync::Arc;

use kiri_common::{Error, Result, SqlState};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::timeout;
use zookeeper_client as zk;

use super::failure::{Attempt, Backoff, Failure, garbled};
use super::rpc::{CONNECT_TIMEOUT, Service};
use super::scan::Scanner;
use super::{CATALOG_TIMEOUT, Cell, Client, Page, Range, TableName, proto};

/// What HBase puts in front of a stored protobuf message.
const MAGIC: &[u8] = b"PBUF";

#[derive(Clone, Debug)]
pub struct Region {
    pub(super) name: Vec<u8>,
    pub keys: Range,
    /// `host:port`, or nothing while it is not assigned.
    pub server: String,
}

impl Region {
    pub(super) fn specifier(&self) -> proto::RegionSpecifier {
        proto::RegionSpecifier { kind: 1, value: self.name.clone() }
    }
}

#[derive(Debug, Default)]
pub(super) struct Locations {
    master: Mutex<Option<String>>,
    meta: Mutex<Option<String>>,
    /// Each list is in order and covers all keys.
    regions: Mutex<HashMap<TableName, Arc<[Region]>>>,
}

impl Locations {
    pub fn forget_master(&self) {
        self.master.lock().take();
    }

    pub fn forget_regions(&self, table: &TableName) {
        self.regions.lock().remove(table);
    }
}

fn stored<M: Message + Default>(bytes: &[u8]) -> Option<M> {
    M::decode(bytes.strip_prefix(MAGIC)?).ok()
}

/// A znode may begin with 0xFF and the counted name of the process that wrote it.
pub(super) fn server_in(znode: &[u8]) -> Option<String> {
    let message = match znode {
        [0xFF, a, b, c, d, rest @ ..] => {
            rest.get(u32::from_be_bytes([*a, *b, *c, *d]) as usize..)?
        }
        _ => znode,
    };
    let server = stored::<proto::ServerZnode>(message)?.server?;
    Some(format!("{}:{}", server.host_name, server.port))
}

impl Client {
    /// The server that the znode `name` points to. A session is held only while it is read.
    async fn read_znode(&self, name: &str, known: &Mutex<Option<String>>) -> Attempt<String> {
        if let Some(server) = &*known.lock() {
            return Ok(server.clone());
        }
        let quorum = self.config.quorum()?.join(",");
        let path = format!("{}/{name}", self.config.znode.trim_end_matches('/'));
        let read = async {
            let connector = zk::Client::connector().with_connection_timeout(CONNECT_TIMEOUT / 2);
            connector.with_fail_eagerly().connect(&quorum).await?.get_data(&path).await
        };
        let unreachable = |message: String, hint: &str| {
            Failure::Unreachable(Error::new(SqlState::UNABLE_TO_CONNECT, message).hint(hint))
        };
        match timeout(CONNECT_TIMEOUT, read).await {
            Ok(Ok((znode, _))) => {
                let server =
                    server_in(&znode).ok_or_else(|| garbled(&format!("a znode {path}")))?;
                Ok(known.lock().insert(server).clone())
            }
            Ok(Err(zk::Error::NoNode)) => Err(unreachable(
                format!("could not find HBase: the ZooKeeper at {quorum} has no znode {path}"),
                "Start HBase, or set \"znode\" in the storage plugin to its zookeeper.znode.parent.",
            )),
            Ok(Err(zk::Error::NoAuth | zk::Error::AuthFailed)) => {
                Err(Error::unsupported("logging in to HBase's ZooKeeper with Kerberos").into())
            }
            _ => Err(unreachable(
                format!("could not connect to HBase's ZooKeeper at {quorum}"),
                "Check the address, and that ZooKeeper is running.",
            )),
        }
    }

    pub(super) async fn master(&self) -> Attempt<String> {
        self.read_znode("master", &self.locations.master).await
    }

    /// A table's regions in key order, as they were when last looked up.
    pub async fn regions(&self, table: &TableName) -> Result<Arc<[Region]>> {
        let mut backoff = Backoff::default();
        loop {
            match self.locate(table).await {
                Ok(regions) => return Ok(regions),
                Err(failure) => backoff.pause(failure).await?,
            }
        }
    }

    pub(super) async fn locate(&self, table: &TableName) -> Attempt<Arc<[Region]>> {
        if let Some(regions) = self.locations.regions.lock().get(table) {
            return Ok(Arc::clone(regions));
        }
        let rows =
            self.read_meta(table).await.inspect_err(|_| _ = self.locations.meta.lock().take())?;
        let regions: Arc<[_]> = regions_in(&rows, table)?.into();
        self.locations.regions.lock().insert(table.clone(), Arc::clone(&regions));
        Ok(regions)
    }

    /// The row of the table's state, and then one for each region.
    async fn read_meta(&self, table: &TableName) -> Attempt<Page> {
        let server = self.read_znode("meta-region-server", &self.locations.meta).await?;
        let meta = Region { name: "hbase:meta,,1".into(), keys: Range::ALL, server };
        let scan = proto::Scan {
            start_row: table.to_string().into(),
            stop_row: format!("{table} ,,").into(),
            cache_blocks: true,
            ..proto::Scan::default()
        };
        let connection = self.connection(&meta.server, Service::Client).await?;
        let (mut scanner, mut rows) =
            (Scanner::new(connection, &meta, scan, CATALOG_TIMEOUT), Page::default());
        while !scanner.is_done() {
            rows.blocks.extend(scanner.next(u32::MAX).await?.blocks);
        }
        Ok(rows)
    }
}

pub(super) fn regions_in(rows: &Page, table: &TableName) -> Attempt<Vec<Region>> {
    let cells = rows.cells().collect::<Result<Vec<_>>>()?;
    let (mut regions, mut exists) = (Vec::new(), false);
    for row in cells.chunk_by(|a, b| a.row == b.row) {
        let cell = |family: &str, qualifier: &str| -> Option<&Cell> {
            row.iter().find(|cell| {
                cell.family == family.as_bytes() && cell.qualifier == qualifier.as_bytes()
            })
        };
        if let Some(state) =
            cell("table", "state").filter(|cell| cell.row == table.to_string().as_bytes())
        {
            exists = true;
            // Disabled, or on its way there.
            if proto::TableState::decode(state.value)
                .is_ok_and(|table| matches!(table.state, 1 | 2))
            {
                let message = format!("HBase table \"{table}\" is disabled");
                return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).into());
            }
        }
        let Some(cell_of_info) = cell("info", "regioninfo") else { continue };
        let info: proto::RegionInfo =
            stored(cell_of_info.value).ok_or_else(|| garbled("a region"))?;
        // A region that has split lingers beside its halves.
        if info.table_name == Some(table.to_wire())
            && !info.offline
            && !info.split
            && info.replica_id == 0
        {
            let stop = Some(info.end_key).filter(|key| !key.is_empty());
            let server = cell("info", "server").map(|cell| String::from_utf8_lossy(cell.value));
            regions.push(Region {
                name: cell_of_info.row.to_vec(),
                keys: Range { start: info.start_key, stop },
                server: server.unwrap_or_default().into_owned(),
            });
        }
    }
    if !exists && regions.is_empty() {
        let message = format!("HBase table \"{table}\" does not exist");
        return Err(Error::new(SqlState::UNDEFINED_TABLE, message).into());
    }
    regions.sort_by(|a, b| a.keys.start.cmp(&b.keys.start));
    let starts = regions.iter().map(|region| Some(&region.keys.start[..])).chain([None]);
    let stops = regions.iter().map(|region| region.keys.stop.as_deref());
    if !starts.eq([Some(&[][..])].into_iter().chain(stops)) {
        return Err(Failure::moved(format!(
            "the regions of HBase table \"{table}\" leave a gap or overlap"
        )));
    }
    Ok(regions)
}
