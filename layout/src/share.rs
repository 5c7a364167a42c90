//! The part of the memory pool that background work may take. A query must not spill or
//! fail because a sort that nobody asked for got there first.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnv;

/// What a sort that spills needs at the least.
const LEAST_BYTES: usize = 32 << 20;

/// `runtime`, with a quarter of its memory.
pub(crate) fn quarter_of(runtime: &RuntimeEnv) -> Arc<RuntimeEnv> {
    let pool = Arc::clone(&runtime.memory_pool);
    let limit = match pool.memory_limit() {
        MemoryLimit::Finite(all) => (all / 4).max(LEAST_BYTES).min(all),
        _ => usize::MAX,
    };
    let share = Share { pool, limit, used: AtomicUsize::new(0) };
    Arc::new(RuntimeEnv { memory_pool: Arc::new(share), ..runtime.clone() })
}

#[derive(Debug)]
struct Share {
    pool: Arc<dyn MemoryPool>,
    limit: usize,
    used: AtomicUsize,
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of {}", self.limit, self.pool)
    }
}

impl MemoryPool for Share {
    fn name(&self) -> &str {
        "background"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.used.fetch_add(additional, Ordering::Relaxed);
        self.pool.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.used.fetch_sub(shrink, Ordering::Relaxed);
        self.pool.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if self.reserved().saturating_add(additional) > self.limit {
            return resources_err!("background work may take {self}");
        }
        self.pool.try_grow(reservation, additional)?;
        self.used.fetch_add(additional, Ordering::Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
