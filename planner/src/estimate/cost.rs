//! What operators cost. The unit is about a nanosecond of one core, summed over all cores.
//!
//! The constants come from the sweep of `bench/run joins`.

use std::fmt;
use std::ops::Add;

use arrow::datatypes::Fields;

const HASH: f64 = 4.0;
const COPY_BYTE: f64 = 0.35;
const BUILD: f64 = 12.0;
const PROBE: f64 = 4.0;
const COMPARE: f64 = 2.0;
/// Added to each build and probe of a hash table that has outgrown the processor's caches.
const CACHE_MISS: f64 = 20.0;
const CACHED_TABLE_ROWS: f64 = 1_000_000.0;
const READ_BYTE: f64 = 0.5;
const NETWORK_BYTE: f64 = 2.0;
const MEMORY_BYTE: f64 = 0.05;
/// A hash table's own bytes for each row.
const ENTRY_BYTES: f64 = 24.0;

/// Plans are compared on the sum of all parts but `rows`, as in Drill.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub rows: f64,
    pub cpu: f64,
    pub io: f64,
    pub network: f64,
    pub memory: f64,
}

impl Cost {
    pub fn total(self) -> f64 {
        self.cpu + self.io + self.network + self.memory
    }

    fn of(rows: f64, cpu: f64) -> Self {
        Self { rows, cpu, ..Self::default() }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            cpu: self.cpu + other.cpu,
            io: self.io + other.io,
            network: self.network + other.network,
            memory: self.memory + other.memory,
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, cpu, io, network, memory } = self;
        write!(
            f,
            "{{{rows:.1} rows, {cpu:.1} cpu, {io:.1} io, {network:.1} network, {memory:.1} memory}}"
        )
    }
}

/// The rows that flow between two operators.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub rows: f64,
    /// The bytes of one row.
    pub width: f64,
}

impl Flow {
    pub fn new(rows: f64, fields: &Fields) -> Self {
        Self {
            rows,
            width: fields
                .iter()
                .map(|field| field.data_type().primitive_width().unwrap_or(24) as f64)
                .sum(),
        }
    }

    fn bytes(self) -> f64 {
        self.rows * self.width
    }

    /// The memory that a hash table of these rows takes.
    pub fn table_bytes(self) -> f64 {
        self.rows * (self.width + ENTRY_BYTES)
    }
}

/// Where a plan runs.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub nodes: f64,
    /// Minor fragments on each node.
    pub width: f64,
    pub broadcast_factor: f64,
}

impl Model {
    fn fragments(self) -> f64 {
        self.nodes * self.width
    }

    /// Every node gets a copy, and takes it in on one thread while its other threads wait.
    pub fn broadcast(self, inner: Flow) -> Cost {
        let waiting = inner.rows * (BUILD + miss(inner.rows)) * (self.fragments() - 1.0);
        let copies = inner.bytes() * (self.nodes - 1.0);
        let factor = self.broadcast_factor;
        Cost {
            network: factor * copies * NETWORK_BYTE,
            memory: factor * copies * MEMORY_BYTE,
            ..Cost::of(inner.rows, factor * waiting)
        }
    }

    /// Hashes rows to their fragments.
    pub fn shuffle(self, input: Flow) -> Cost {
        if self.fragments() <= 1.0 {
            return Cost::default();
        }
        Cost {
            network: input.bytes() * NETWORK_BYTE * (1.0 - 1.0 / self.nodes),
            ..Cost::of(input.rows, input.rows * HASH + input.bytes() * COPY_BYTE)
        }
    }

    pub fn gather(self, input: Flow) -> Cost {
        Cost { network: input.bytes() * NETWORK_BYTE * (1.0 - 1.0 / self.nodes), ..pass(input) }
    }
}

fn miss(table_rows: f64) -> f64 {
    CACHE_MISS * table_rows / (table_rows + CACHED_TABLE_ROWS)
}

pub fn scan(rows: f64, bytes: f64, output: Flow) -> Cost {
    Cost {
        io: bytes * READ_BYTE,
        ..Cost::of(output.rows, rows * output.width.max(1.0) * COPY_BYTE)
    }
}

/// An operator that does a little with each row.
pub fn pass(input: Flow) -> Cost {
    Cost::of(input.rows, input.rows)
}

pub fn sort(input: Flow, kept: f64) -> Cost {
    let comparisons = input.rows * kept.max(2.0).log2();
    Cost {
        memory: kept * input.width * MEMORY_BYTE,
        ..Cost::of(kept, comparisons * COMPARE + input.bytes() * COPY_BYTE)
    }
}

pub fn aggregate(input: Flow, groups: Flow) -> Cost {
    Cost {
        memory: groups.table_bytes() * MEMORY_BYTE,
        ..Cost::of(
            groups.rows,
            input.rows * (HASH + PROBE + miss(groups.rows)) + groups.rows * BUILD,
        )
    }
}

pub fn hash_join(inner: Flow, outer: Flow, output: Flow) -> Cost {
    let cpu = inner.rows * BUILD
        + outer.rows * PROBE
        + (inner.rows + outer.rows) * (HASH + miss(inner.rows));
    Cost {
        memory: inner.table_bytes() * MEMORY_BYTE,
        ..Cost::of(output.rows, cpu + (inner.bytes() + output.bytes()) * COPY_BYTE)
    }
}

/// Without the sorts. The merge goes row by row, and is far from as quick as a probe.
pub fn merge_join(inner: Flow, outer: Flow, output: Flow) -> Cost {
    Cost::of(output.rows, (inner.rows + outer.rows) * 15.0 * COMPARE + output.bytes() * COPY_BYTE)
}

pub fn nested_loop(inner: Flow, outer: Flow, output: Flow) -> Cost {
    Cost {
        memory: inner.bytes() * MEMORY_BYTE,
        ..Cost::of(
            output.rows,
            inner.rows * (outer.rows * COMPARE + BUILD) + output.bytes() * COPY_BYTE,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_nodes_make_a_broadcast_less_attractive() {
        let (inner, outer) = (Flow { rows: 1e5, width: 16.0 }, Flow { rows: 1e6, width: 16.0 });
        let prefers_broadcast = |nodes| {
            let model = Model { nodes, width: 2.0, broadcast_factor: 1.0 };
            model.broadcast(inner).total() < (model.shuffle(inner) + model.shuffle(outer)).total()
        };
        assert!(prefers_broadcast(1.0));
        assert!(!prefers_broadcast(20.0));
    }
}
