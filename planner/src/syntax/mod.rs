//! SQL text to statements. Queries are parsed by `sqlparser` as PostgreSQL; the statements
//! around them are few, differ between PostgreSQL and Drill, and are parsed here.

mod grammar;
mod lexer;
mod parser;
mod reader;
mod session;
mod settings;
mod tables;
mod transaction;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, TableFactor};
use datafusion::sql::sqlparser::tokenizer::Span;
use kiri_common::Error;
pub use lexer::{is_complete, too_complex};
pub use parser::{parse, parse_with_texts};
pub use session::Discard;
pub use tables::*;
pub use transaction::{Modes, TransactionStatement};

/// A dotted name.
pub type Name = Vec<Ident>;

#[derive(Debug)]
pub enum Statement {
    Query(Box<Query>),
    Explain(ExplainStyle, Box<Statement>),
    /// `EXECUTE PLAN '<json>'`.
    ExecutePlan(String),
    Table(TableStatement),
    /// No table means every table in the current schema.
    Analyze {
        table: Option<Box<TableFactor>>,
        columns: Vec<Ident>,
        with_rows: bool,
    },
    RefreshMetadata(Box<TableFactor>),
    /// No name means all options, and no value means back to the default.
    Set {
        level: Level,
        name: Option<String>,
        value: Option<String>,
    },
    /// No name means all options.
    Show(Option<String>),
    Use(Name),
    List(Listing, Option<RowFilter>),
    Transaction(TransactionStatement),
    /// No name means all prepared statements.
    Deallocate(Option<String>),
    Discard(Discard),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainStyle {
    /// `EXPLAIN PLAN ... FOR`.
    Drill { logical: bool, attributes: Attributes },
    /// `EXPLAIN [ANALYZE]`.
    Postgres { analyze: bool, costs: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attributes {
    None,
    Usual,
    All,
}

/// How an option is set, which decides how long it lasts and how the statement answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    AlterSystem,
    AlterSession,
    Set,
    SetLocal,
    Reset,
}

/// What `SHOW` and `DESCRIBE` list.
#[derive(Debug)]
pub enum Listing {
    Schemas,
    Tables(Option<Name>),
    Files(Option<Name>),
    Columns(Box<TableFactor>),
}

#[derive(Debug)]
pub enum RowFilter {
    /// A pattern for the listed names.
    Like(String),
    Where(Box<Expr>),
}

/// An identifier as PostgreSQL reads it: in lower case unless it is quoted.
pub fn folded(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

/// Points `error` at the start of `span`.
pub fn located(error: Error, span: Span) -> Error {
    error.at(span.start.line, span.start.column)
}
