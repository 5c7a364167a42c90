//! Delimited text.
//!
//! `grammar` says where quoted fields end, `records` finds fields with SIMD, and `split` cuts a
//! file for many threads. `detect` and `guess` find the delimiter, header and types, and
//! `reader` builds the columns that a scan asks for.

mod detect;
mod grammar;
mod guess;
mod reader;
mod records;
mod split;
#[cfg(test)]
mod tests;

pub use detect::{TextLayout, describe, header_end};
pub use guess::{Guess, survives_as_double};
pub use reader::read;
pub use split::Splits;
