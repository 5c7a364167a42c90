//! The memory pool that all statements share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use kiri_common::{Error, SqlState};

/// A pool of `limit` bytes. Operators that can spill share fairly what the others leave.
pub fn memory_pool(limit: usize) -> Arc<dyn MemoryPool> {
    LIMIT.store(limit, Ordering::Relaxed);
    Arc::new(Pool(FairSpillPool::new(limit)))
}

/// The size of the process's pool, for functions, which cannot reach the pool itself.
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// What the statements of this process may hold together.
pub fn memory_limit() -> usize {
    LIMIT.load(Ordering::Relaxed)
}

/// Fails unless there can be room for a function's result of so many `bytes`.
pub(crate) fn check_room(bytes: u64) -> kiri_common::Result<()> {
    // Arrow counts the bytes of a text in 32 bits.
    let most = (LIMIT.load(Ordering::Relaxed) / 4).min(1 << 30) as u64;
    if bytes <= most {
        return Ok(());
    }
    Err(Error::new(SqlState::OUT_OF_MEMORY, "out of memory").detail(format!(
        "A function would make {bytes} bytes of text at once, and may make {most}."
    )))
}

/// Whether `reservation` may have `additional` bytes of a `pool` that has refused them. A sort
/// spills when memory is full, and must merge what it holds to do so. The keys for that merge may
/// overdraw the pool by half, since they are what lets the rest go.
pub fn may_overdraw(
    pool: &dyn MemoryPool,
    reservation: &MemoryReservation,
    additional: usize,
) -> bool {
    let MemoryLimit::Finite(limit) = pool.memory_limit() else { return false };
    reservation.consumer().name().starts_with("ExternalSorterMerge")
        && reservation.size() == 0
        && pool.reserved().saturating_add(additional) <= limit.saturating_add(limit / 2)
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
        self.0.try_grow(reservation, additional).or_else(|refusal| {
            if may_overdraw(self, reservation, additional) {
                self.0.grow(reservation, additional);
                return Ok(());
            }
            // On `ResourcesExhausted` the nested loop join falls back to a spilling path that
            // gives wrong rows for outer and semi joins. Any other kind of error just fails.
            let must_fail = reservation.consumer().name().starts_with("NestedLoopJoin");
            Err(if must_fail { Error::from(refusal).into() } else { refusal })
        })
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}
