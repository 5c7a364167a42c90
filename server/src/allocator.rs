//! The memory allocator, and the thread that makes it give freed memory back.
//!
//! mimalloc keeps what is freed for a second, which spares page faults. Many statements free
//! several times a small memory limit in that time, so past the limit nothing is kept.

use std::thread;
use std::time::Duration;

use kiri_common::{Error, Result};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// About the most that one core adds to the process in a millisecond.
const GROWTH_BYTES: usize = 2 << 20;
const SHORTEST_PAUSE_MILLIS: usize = 5;
const LONGEST_PAUSE_MILLIS: usize = 1000;

/// From now on, the process holds no freed memory beyond `limit` bytes, nor any while it is idle.
pub fn trim_to(limit: usize) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let watch = move || {
        let mut is_tight = false;
        while let Some(held) = kiri_exec::resident_bytes() {
            if is_tight != (held > if is_tight { limit / 2 } else { limit }) {
                is_tight = !is_tight;
                // A page of 2 MB would come back whole for the first byte that is used again.
                #[cfg(target_os = "linux")]
                let _ = nix::sys::prctl::set_thp_disable(is_tight);
            }
            give_back(held > limit);
            let pause = limit.saturating_sub(held) / (cores * GROWTH_BYTES);
            let pause = pause.clamp(SHORTEST_PAUSE_MILLIS, LONGEST_PAUSE_MILLIS);
            thread::sleep(Duration::from_millis(pause as u64));
        }
    };
    let started = thread::Builder::new().name("kiri-trim".into()).spawn(watch);
    started.map(drop).map_err(|error| Error::io("start a thread", &error))
}

/// What has been free for a second, or with `all`, whatever is free.
#[expect(unsafe_code, reason = "halves the peak of `bench/run soak`, and has no safe wrapper")]
fn give_back(all: bool) {
    // SAFETY: It takes no pointer, frees no block that is in use, and may be called on any thread.
    unsafe { libmimalloc_sys::mi_collect(all) }
}
