//! Measures a running plan.
//!
//! [`measure`] wraps each operator so that every partition of it has a [`Gauge`], which counts
//! what passes through its stream. `memory` charges reservations to the same gauges, and `report`
//! is the form in which the figures are kept and shown. `figures` brings them from other nodes.

mod figures;
mod gauge;
mod measured;
mod memory;
pub mod report;

pub use figures::{Figures, Measurement};
pub use gauge::{Ending, Gauge, Reading, clock};
pub use measured::{
    copies_of, figures_of, measure, measure_elsewhere, measurements_of, take_figures,
};
