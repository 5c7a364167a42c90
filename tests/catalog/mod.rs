//! `pg_catalog` and `information_schema`, and the types in which values reach clients.

mod columns;
mod listing;
mod types;
