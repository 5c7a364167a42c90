//! Byte encodings of values.
