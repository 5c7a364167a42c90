//! Measures a running plan.
//!
//! [`measure`] wraps each operator so that every partition of it has a [`Gauge`], which counts
//! what passes through its stream. `memory` charges reservations to the same gauges, and `report`
//! is the form in which the figures are kept and shown.

mod gauge;
mod measured;
mod memory;
pub mod report;

pub use gauge::{Ending, Gauge, Reading, clock};
pub use measured::{gauges_of, measure};
