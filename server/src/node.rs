//! This process as a node of the cluster: `sys.drillbits` and `sys.memory`.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use kiri_common::Result;
use kiri_planner::catalog::{rows, texts};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::machine;
use crate::session::Engine;

/// sqlalchemy-drill compares this with `'1.19'` as text, and below that leaves dates as numbers.
pub const VERSION: &str = concat!("Kiri ", env!("CARGO_PKG_VERSION"));

/// The use of the CPUs is a mean since the sample before, which may be this old.
const MAX_SAMPLE_AGE: Duration = Duration::from_secs(90);

pub struct Node {
    pool: Arc<dyn MemoryPool>,
    started: Instant,
    ports: OnceLock<Ports>,
    sampler: Mutex<Option<(System, Instant)>>,
}

/// What a node says of itself.
#[derive(Deserialize, Serialize)]
pub struct Description {
    pub host_name: String,
    /// Of its cluster port.
    pub address: Option<SocketAddr>,
    pub ports: Option<Ports>,
    /// Whether it is this one.
    pub current: bool,
    pub running_queries: usize,
    pub status: Status,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Ports {
    pub sql: u16,
    pub http: u16,
}

/// Sizes are in bytes. What the system does not tell is `None`.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub uptime_seconds: u64,
    /// Those that this process may use.
    pub cpu_count: usize,
    /// Of those, from 0 to 100.
    pub process_cpu_percent: Option<f64>,
    pub system_cpu_percent: Option<f64>,
    pub process_cpu_seconds: Option<f64>,
    pub resident_memory: Option<u64>,
    /// What statements have reserved, and `--memory-limit`.
    pub query_memory: u64,
    pub query_memory_limit: Option<u64>,
    pub system_memory_used: Option<u64>,
    /// The RAM, or the cgroup's limit if that is lower.
    pub system_memory: Option<u64>,
}

fn sample(system: &mut System) {
    system.refresh_cpu_usage();
    system.refresh_memory();
    if let Ok(pid) = sysinfo::get_current_pid() {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    }
}

impl Node {
    pub fn new(pool: Arc<dyn MemoryPool>) -> Self {
        Self { pool, started: Instant::now(), ports: OnceLock::new(), sampler: Mutex::new(None) }
    }

    pub fn listens_on(&self, ports: Ports) {
        self.ports.get_or_init(|| ports);
    }

    /// `None` in a process that is not a server.
    pub fn ports(&self) -> Option<Ports> {
        self.ports.get().copied()
    }

    /// Blocks for a moment if there is no recent sample to compare with.
    pub fn status(&self) -> Status {
        let cpu_count = std::thread::available_parallelism().map_or(1, usize::from);
        let mut status = Status {
            uptime_seconds: self.started.elapsed().as_secs(),
            cpu_count,
            query_memory: self.pool.reserved() as u64,
            query_memory_limit: match self.pool.memory_limit() {
                MemoryLimit::Finite(limit) => Some(limit as u64),
                _ => None,
            },
            ..Status::default()
        };
        let mut sampler = self.sampler.lock();
        if sampler.as_ref().is_none_or(|(_, taken)| taken.elapsed() > MAX_SAMPLE_AGE) {
            *sampler = System::new().ok().map(|system| (system, Instant::now()));
            sampler.iter_mut().for_each(|(system, _)| sample(system));
            std::thread::sleep(MINIMUM_CPU_UPDATE_INTERVAL + Duration::from_millis(10));
        }
        let Some((system, taken)) = &mut *sampler else { return status };
        if taken.elapsed() > MINIMUM_CPU_UPDATE_INTERVAL {
            sample(system);
            *taken = Instant::now();
        }
        let percent = |percent: f32| (f64::from(percent.min(100.0)) * 10.0).round() / 10.0;
        let process = sysinfo::get_current_pid().ok().and_then(|pid| system.process(pid));
        let limits = process.and_then(|own| own.cgroup_limits()).or_else(|| system.cgroup_limits());
        let (used, total) =
            match limits.filter(|limits| limits.total_memory < system.total_memory()) {
                Some(limits) => (limits.rss, limits.total_memory),
                None => (system.used_memory(), system.total_memory()),
            };
        status.process_cpu_percent = process.map(|own| percent(own.cpu_usage() / cpu_count as f32));
        status.system_cpu_percent = Some(percent(system.global_cpu_usage()));
        status.process_cpu_seconds = process.map(|own| own.accumulated_cpu_time() as f64 / 1e3);
        status.resident_memory = process.map(|own| own.memory());
        (status.system_memory_used, status.system_memory) = (Some(used), Some(total));
        status
    }
}

impl Engine {
    /// Blocks for a moment.
    pub fn describe(&self) -> Description {
        Description {
            host_name: machine::host_name().to_owned(),
            address: self.cluster.get().map(|cluster| cluster.address()),
            ports: self.node.ports(),
            current: true,
            running_queries: self.profiles.running_count(),
            status: self.node.status(),
        }
    }

    /// Every live node, this one first. Blocks until all have answered.
    pub fn describe_all(&self) -> Vec<Description> {
        let Some(cluster) = self.cluster.get().cloned() else { return vec![self.describe()] };
        let others = self.runtime().spawn(async move { cluster.describe_others().await });
        tokio::task::block_in_place(|| {
            let own = self.describe();
            [own].into_iter().chain(self.runtime().block_on(others).unwrap_or_default()).collect()
        })
    }
}

/// The columns with which both tables begin.
fn identity(nodes: &[Description]) -> [(&'static str, ArrayRef); 2] {
    [
        ("hostname", texts(nodes.iter().map(|node| &node.host_name))),
        ("user_port", port(nodes, |node| Some(node.ports?.sql))),
    ]
}

pub fn drillbits(nodes: &[Description]) -> Result<RecordBatch> {
    let percent = |percent: fn(&Status) -> Option<f64>| {
        Arc::new(nodes.iter().map(|node| percent(&node.status)).collect::<Float64Array>())
            as ArrayRef
    };
    let addresses = nodes.iter().map(|node| node.address.map(|address| address.to_string()));
    let [host, user_port] = identity(nodes);
    rows([
        host,
        user_port,
        ("http_port", port(nodes, |node| Some(node.ports?.http))),
        (
            "current",
            Arc::new(nodes.iter().map(|node| Some(node.current)).collect::<BooleanArray>()),
        ),
        ("version", texts(nodes.iter().map(|_| VERSION))),
        ("state", texts(nodes.iter().map(|_| "ONLINE"))),
        ("cpu_count", bigint(nodes, |status| Some(status.cpu_count as u64))),
        ("process_cpu_percent", percent(|status| status.process_cpu_percent)),
        ("system_cpu_percent", percent(|status| status.system_cpu_percent)),
        ("cluster_address", Arc::new(addresses.collect::<StringViewArray>())),
    ])
}

pub fn memory(nodes: &[Description]) -> Result<RecordBatch> {
    let [host, user_port] = identity(nodes);
    rows([
        host,
        user_port,
        ("heap_current", bigint(nodes, |status| status.resident_memory)),
        ("heap_max", bigint(nodes, |status| status.system_memory)),
        ("direct_current", bigint(nodes, |status| Some(status.query_memory))),
        ("direct_max", bigint(nodes, |status| status.query_memory_limit)),
        ("system_current", bigint(nodes, |status| status.system_memory_used)),
    ])
}

fn port(nodes: &[Description], port: fn(&Description) -> Option<u16>) -> ArrayRef {
    Arc::new(nodes.iter().map(|node| port(node).map(i32::from)).collect::<Int32Array>())
}

fn bigint(nodes: &[Description], value: fn(&Status) -> Option<u64>) -> ArrayRef {
    let values = nodes.iter().map(|node| i64::try_from(value(&node.status)?).ok());
    Arc::new(values.collect::<Int64Array>())
}
