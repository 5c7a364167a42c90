//! The memory pool that all statements share.

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use kiri_common::Error;

/// A pool of `limit` bytes. Operators that can spill share fairly what the others leave.
pub fn memory_pool(limit: usize) -> Arc<dyn MemoryPool> {
    Arc::new(Pool(FairSpillPool::new(limit)))
}

#[derive(Debug)]
struct Pool(FairSpillPool);

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "kiri"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.0.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.0.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.0.try_grow(reservation, additional).map_err(|refusal| {
            // On `ResourcesExhausted` the nested loop join falls back to a spilling path that
            // gives wrong rows for outer and semi joins. Any other kind of error just fails.
            let must_fail = reservation.consumer().name().starts_with("NestedLoopJoin");
            if must_fail { Error::from(refusal).into() } else { refusal }
        })
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}
