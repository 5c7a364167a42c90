//! Counts of all the statements that have ended in this process.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::State;

/// The upper bounds of the histogram's buckets.
const SECONDS: [f64; 11] =
    [0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0, 120.0, 600.0, f64::INFINITY];

#[derive(Default)]
pub struct Totals {
    by_state: [AtomicU64; State::FINAL.len()],
    by_duration: [AtomicU64; SECONDS.len()],
    nanos: AtomicU64,
    rows: AtomicU64,
}

impl Totals {
    pub(super) fn count(&self, state: State, nanos: u64, rows: Option<u64>) {
        let states = State::FINAL.iter().zip(&self.by_state).find(|(one, _)| **one == state);
        let bucket =
            SECONDS.iter().zip(&self.by_duration).find(|(most, _)| nanos as f64 <= **most * 1e9);
        for count in
            [states.map(|found| found.1), bucket.map(|found| found.1)].into_iter().flatten()
        {
            count.fetch_add(1, Relaxed);
        }
        self.nanos.fetch_add(nanos, Relaxed);
        self.rows.fetch_add(rows.unwrap_or(0), Relaxed);
    }

    pub fn by_state(&self) -> impl Iterator<Item = (State, u64)> {
        State::FINAL.into_iter().zip(self.by_state.iter().map(|count| count.load(Relaxed)))
    }

    /// How many took at most so many seconds.
    pub fn by_duration(&self) -> impl Iterator<Item = (f64, u64)> {
        SECONDS.into_iter().zip(self.by_duration.iter().scan(0, |sum, count| {
            *sum += count.load(Relaxed);
            Some(*sum)
        }))
    }

    pub fn seconds(&self) -> f64 {
        self.nanos.load(Relaxed) as f64 / 1e9
    }

    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }
}
