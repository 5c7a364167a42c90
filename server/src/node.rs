//! This process as a node of the cluster: `sys.drillbits` and `sys.memory`.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use kiri_common::Result;
use kiri_planner::catalog::{rows, texts};
use parking_lot::Mutex;
use serde::Serialize;
use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::machine;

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

#[derive(Clone, Copy)]
pub struct Ports {
    pub sql: u16,
    pub http: u16,
}

/// Sizes are in bytes. What the system does not tell is `None`.
#[derive(Default, Serialize)]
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

    fn port(&self, port: fn(Ports) -> u16) -> ArrayRef {
        Arc::new(Int32Array::from(vec![self.ports().map(port).map(i32::from)]))
    }

    pub fn drillbits(&self) -> Result<RecordBatch> {
        let status = self.status();
        let percent = |percent| Arc::new(Float64Array::from(vec![percent])) as ArrayRef;
        rows([
            ("hostname", texts([machine::host_name()])),
            ("user_port", self.port(|ports| ports.sql)),
            ("http_port", self.port(|ports| ports.http)),
            ("current", Arc::new(BooleanArray::from(vec![true]))),
            ("version", texts([VERSION])),
            ("state", texts(["ONLINE"])),
            ("cpu_count", bigint(Some(status.cpu_count as u64))),
            ("process_cpu_percent", percent(status.process_cpu_percent)),
            ("system_cpu_percent", percent(status.system_cpu_percent)),
        ])
    }

    pub fn memory(&self) -> Result<RecordBatch> {
        let status = self.status();
        rows([
            ("hostname", texts([machine::host_name()])),
            ("user_port", self.port(|ports| ports.sql)),
            ("heap_current", bigint(status.resident_memory)),
            ("heap_max", bigint(status.system_memory)),
            ("direct_current", bigint(Some(status.query_memory))),
            ("direct_max", bigint(status.query_memory_limit)),
            ("system_current", bigint(status.system_memory_used)),
        ])
    }
}

fn bigint(value: Option<u64>) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value.and_then(|value| i64::try_from(value).ok())]))
}
