//! Which DataNodes hold the blocks of an HDFS file.
//!
//! The HDFS client keeps that to itself, so this asks the NameNode over a connection of its own,
//! without Kerberos. The answer only steers work, and none is ever an error.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;
use std::{env, fs, io};

use indexmap::IndexMap;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Object;
use crate::cache::Cached;
use crate::{DataFile, Storage};

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
/// Version 9 of Hadoop's RPC, with no authentication.
const GREETING: &[u8] = b"hrpc\x09\0\0";
const CONTEXT_CALL: i32 = -3;
const MAX_ANSWER_BYTES: u32 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(2);
/// Blocks move, so an answer is used for at most this many seconds.
const FRESH_SECONDS: i64 = 600;

#[derive(Message)]
struct CallHeader {
    #[prost(int32, required, tag = 1)]
    kind: i32,
    #[prost(int32, required, tag = 2)]
    operation: i32,
    #[prost(sint32, required, tag = 3)]
    call: i32,
    #[prost(bytes, required, tag = 4)]
    client: Vec<u8>,
}

#[derive(Message)]
struct Context {
    #[prost(message, required, tag = 2)]
    user: User,
    #[prost(string, required, tag = 3)]
    protocol: String,
}

#[derive(Message)]
struct User {
    #[prost(string, required, tag = 1)]
    name: String,
}

#[derive(Message)]
struct Method {
    #[prost(string, required, tag = 1)]
    name: String,
    #[prost(string, required, tag = 2)]
    protocol: String,
    #[prost(uint64, required, tag = 3)]
    version: u64,
}

#[derive(Message)]
struct Request {
    #[prost(string, required, tag = 1)]
    path: String,
    #[prost(uint64, required, tag = 2)]
    offset: u64,
    #[prost(uint64, required, tag = 3)]
    length: u64,
}

#[derive(Message)]
struct AnswerHeader {
    #[prost(int32, required, tag = 2)]
    status: i32,
    #[prost(string, tag = 4)]
    exception: String,
}

#[derive(Message)]
struct Answer {
    #[prost(message, required, tag = 1)]
    blocks: Blocks,
}

#[derive(Message)]
struct Blocks {
    #[prost(message, repeated, tag = 2)]
    blocks: Vec<Block>,
}

#[derive(Message)]
struct Block {
    #[prost(message, required, tag = 1)]
    extent: Extent,
    #[prost(uint64, required, tag = 2)]
    offset: u64,
    #[prost(message, repeated, tag = 3)]
    replicas: Vec<Replica>,
}

#[derive(Message)]
struct Extent {
    #[prost(uint64, tag = 4)]
    bytes: u64,
}

#[derive(Message)]
struct Replica {
    #[prost(message, required, tag = 1)]
    node: DataNode,
}

#[derive(Message)]
struct DataNode {
    #[prost(string, required, tag = 1)]
    address: String,
    #[prost(string, required, tag = 2)]
    name: String,
}

impl Cached for Blocks {
    fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| 64 + 128 * block.replicas.len()).sum()
    }
}

/// The one that the HDFS client goes by.
fn user_name() -> Option<String> {
    let id = rustix::process::geteuid().as_raw().to_string();
    let of_id = || {
        let users = fs::read_to_string("/etc/passwd").ok()?;
        let own = users.lines().find(|line| line.split(':').nth(2) == Some(&id))?;
        own.split(':').next().map(String::from)
    };
    env::var("HADOOP_USER_NAME").ok().or_else(of_id).or_else(|| env::var("USER").ok())
}

async fn ask(name_node: &str, request: &Request) -> io::Result<Blocks> {
    let client = uuid::Uuid::new_v4().as_bytes().to_vec();
    let frame = |call, parts: &[Vec<u8>]| {
        // The kind is "protocol buffers".
        let header = CallHeader { kind: 2, operation: 0, call, client: client.clone() };
        let body = [header.encode_length_delimited_to_vec(), parts.concat()].concat();
        [&(body.len() as u32).to_be_bytes()[..], &body].concat()
    };
    let user = User { name: user_name().unwrap_or_default() };
    let context = Context { user, protocol: PROTOCOL.into() };
    let method = Method { name: "getBlockLocations".into(), protocol: PROTOCOL.into(), version: 1 };
    let call = [method.encode_length_delimited_to_vec(), request.encode_length_delimited_to_vec()];
    let opening = frame(CONTEXT_CALL, &[context.encode_length_delimited_to_vec()]);
    let mut socket = TcpStream::connect(name_node).await?;
    socket.write_all(&[GREETING, &opening, &frame(0, &call)].concat()).await?;
    let mut answer = vec![0; socket.read_u32().await?.min(MAX_ANSWER_BYTES) as usize];
    socket.read_exact(&mut answer).await?;
    let mut answer = &answer[..];
    match AnswerHeader::decode_length_delimited(&mut answer)? {
        AnswerHeader { status: 0, .. } => Ok(Answer::decode_length_delimited(answer)?.blocks),
        refusal => Err(io::Error::other(refusal.exception)),
    }
}

impl Object {
    fn blocks(&self, length: u64) -> Blocks {
        let name_nodes = self.remote.hdfs.iter().flat_map(|hdfs| hdfs.name_nodes.clone());
        let asks: Vec<_> = name_nodes
            .map(|name_node| {
                let request = Request { path: format!("/{}", self.key()), offset: 0, length };
                Box::pin(async move { ask(&name_node, &request).await })
            })
            .collect();
        if asks.is_empty() {
            return Blocks::default();
        }
        // Only the active one answers.
        let first =
            async { Ok(tokio::time::timeout(TIMEOUT, futures::future::select_ok(asks)).await??.0) };
        let blocks = self.spawn(first).wait();
        blocks
            .inspect_err(|error| tracing::debug!("no block locations: {error}"))
            .unwrap_or_default()
    }
}

impl Storage {
    /// The machines that hold bytes of `file` in `range`, each by its name and by its address,
    /// those with the most bytes first. Empty unless the store says. It may block, once for a file.
    pub fn hosts(&self, file: &DataFile, range: Range<u64>) -> Vec<String> {
        if !file.is_remote() {
            return Vec::new();
        }
        let period = (chrono::Utc::now().timestamp() / FRESH_SECONDS).to_string();
        let load = || {
            let object = self.object(&file.location)?;
            Ok(object.map(|object| object.blocks(file.identity.size)).unwrap_or_default())
        };
        let Ok(found) = self.cache.get::<Blocks>(file, period, load) else { return Vec::new() };
        let mut held = IndexMap::<&str, u64>::new();
        for Block { extent, offset, replicas } in &found.blocks {
            let end = range.end.min(offset.saturating_add(extent.bytes));
            let bytes = end.saturating_sub(range.start.max(*offset));
            for Replica { node } in replicas.iter().filter(|_| bytes > 0) {
                let address = Some(&node.address).filter(|address| **address != node.name);
                for host in [&node.name].into_iter().chain(address) {
                    *held.entry(host).or_default() += bytes;
                }
            }
        }
        held.sort_by_cached_key(|_, bytes| Reverse(*bytes));
        held.into_keys().map(String::from).collect()
    }
}
