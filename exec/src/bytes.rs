//! Functions that encode, decode and cut binary strings.

use arrow::array::ArrayRef;
use kiri_common::{Error, Result};

use crate::Builtin;

pub(crate) fn apply(call: &Builtin, _args: &[ArrayRef]) -> Result<ArrayRef> {
    Err(Error::unsupported(call.function.name()))
}
