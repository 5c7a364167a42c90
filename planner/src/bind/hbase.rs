//! HBase tables.
