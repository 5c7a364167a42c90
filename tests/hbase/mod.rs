//! HBase tables, on a real server.
