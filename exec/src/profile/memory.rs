//! Charges what an operator reserves to its gauge and to its minor fragment.
//!
//! Each partition of each operator runs with a pool of its own in front of the shared one.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnv;

use super::Gauge;

#[derive(Debug, Default)]
pub(super) struct Usage {
    held: AtomicU64,
    peak: AtomicU64,
}

impl Usage {
    fn grow(&self, bytes: u64) {
        self.peak.fetch_max(self.held.fetch_add(bytes, Relaxed).wrapping_add(bytes), Relaxed);
    }

    fn shrink(&self, bytes: u64) {
        _ = self.held.fetch_update(Relaxed, Relaxed, |held| Some(held.saturating_sub(bytes)));
    }

    pub fn peak(&self) -> Option<u64> {
        Some(self.peak.load(Relaxed)).filter(|peak| *peak > 0)
    }
}

/// The context in which one partition of an operator runs, given that of the operator above.
pub(super) fn context_for(
    gauges: &Arc<[Arc<Gauge>]>,
    partition: usize,
    starts_fragment: bool,
    above: &TaskContext,
) -> Arc<TaskContext> {
    let outer = above.memory_pool().downcast_ref::<Charged>();
    if let Some(gauge) = gauges.get(partition) {
        let same_fragment = outer.filter(|_| !starts_fragment);
        gauge.fragment_memory.get_or_init(|| {
            same_fragment
                .and_then(|outer| outer.gauges.get(outer.partition)?.fragment_memory.get().cloned())
                .unwrap_or_default()
        });
    }
    let shared = Arc::clone(outer.map_or(above.memory_pool(), |outer| &outer.shared));
    let memory_pool = Arc::new(Charged { shared, gauges: Arc::clone(gauges), partition });
    Arc::new(TaskContext::new(
        above.task_id(),
        above.session_id(),
        above.session_config().clone(),
        above.scalar_functions().clone(),
        above.higher_order_functions().clone(),
        above.aggregate_functions().clone(),
        above.window_functions().clone(),
        Arc::new(RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&above.runtime_env()) }),
    ))
}

#[derive(Debug)]
struct Charged {
    shared: Arc<dyn MemoryPool>,
    gauges: Arc<[Arc<Gauge>]>,
    partition: usize,
}

impl Charged {
    fn charge(&self, reservation: &MemoryReservation, change: impl Fn(&Usage)) {
        // The first partition of a repartition to run makes the queues of all.
        let queue = reservation.consumer().name().strip_prefix("RepartitionExec[");
        let owner = queue.and_then(|rest| rest.strip_suffix(']')?.parse().ok());
        if let Some(gauge) = self.gauges.get(owner.unwrap_or(self.partition)) {
            change(&gauge.memory);
            if let Some(fragment) = gauge.fragment_memory.get() {
                change(fragment);
            }
        }
    }
}

impl fmt::Display for Charged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared.fmt(f)
    }
}

impl MemoryPool for Charged {
    fn name(&self) -> &str {
        self.shared.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.shared.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.shared.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.shared.grow(reservation, additional);
        self.charge(reservation, |usage| usage.grow(additional as u64));
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.shared.shrink(reservation, shrink);
        self.charge(reservation, |usage| usage.shrink(shrink as u64));
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.shared.try_grow(reservation, additional)?;
        self.charge(reservation, |usage| usage.grow(additional as u64));
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.shared.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.shared.memory_limit()
    }
}
