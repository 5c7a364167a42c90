//! The statements that make, change and remove tables and views, and what each statement writes.

use datafusion::sql::sqlparser::ast::{Ident, Query};
use kiri_common::Result;

use super::reader::Reader;
use super::{ExplainStyle, Level, Name, Statement};
use crate::Context;

#[derive(Debug)]
pub enum TableStatement {
    CreateTable(CreateTable),
    CreateView(CreateView),
    Drop { kind: ObjectKind, names: Vec<Name>, if_exists: bool },
}

#[derive(Debug)]
pub struct CreateTable {
    pub name: Name,
    pub columns: Vec<Ident>,
    pub partition_by: Vec<Ident>,
    pub if_not_exists: bool,
    pub query: Box<Query>,
}

#[derive(Debug)]
pub struct CreateView {
    pub name: Name,
    pub columns: Vec<Ident>,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub query: Box<Query>,
    /// The query as it was written.
    pub sql: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    View,
}

/// What a statement writes, which decides who may run it and when.
#[derive(Clone, Copy, Debug)]
pub struct Writing {
    /// The statement as errors name it.
    pub command: &'static str,
    /// Whether it touches only the session's temporary tables, which takes no admin.
    pub temporary: bool,
    /// Whether it may run inside a transaction block.
    pub transactional: bool,
}

impl Writing {
    /// A write to the table `name`.
    pub fn to_table(command: &'static str, _name: &Name, _context: &Context) -> Self {
        Self::at_once(command)
    }

    /// A write that a rollback could not undo.
    fn at_once(command: &'static str) -> Self {
        Self { command, temporary: false, transactional: false }
    }
}

impl Statement {
    pub fn writes(&self, context: &Context) -> Option<Writing> {
        match self {
            Self::Table(statement) => Some(statement.writes(context)),
            Self::Analyze { .. } => {
                Some(Writing { command: "ANALYZE", temporary: false, transactional: true })
            }
            Self::Set { level: Level::AlterSystem, .. } => Some(Writing::at_once("ALTER SYSTEM")),
            Self::Explain(ExplainStyle::Postgres { analyze: true, .. }, inner) => {
                inner.writes(context)
            }
            _ => None,
        }
    }

    /// Whether `EXPLAIN` has something to show.
    pub(super) fn has_plan(&self) -> bool {
        matches!(
            self,
            Self::Query(_) | Self::ExecutePlan(_) | Self::Table(TableStatement::CreateTable(_))
        )
    }
}

impl TableStatement {
    fn writes(&self, context: &Context) -> Writing {
        match self {
            Self::CreateTable(create) => {
                Writing::to_table("CREATE TABLE AS", &create.name, context)
            }
            Self::CreateView(_) => Writing::at_once("CREATE VIEW"),
            Self::Drop { kind: ObjectKind::Table, .. } => Writing::at_once("DROP TABLE"),
            Self::Drop { kind: ObjectKind::View, .. } => Writing::at_once("DROP VIEW"),
        }
    }
}

impl Reader<'_> {
    /// Reads nothing if the next statement is of another kind.
    pub(super) fn table_statement(&mut self) -> Result<Option<TableStatement>> {
        Ok(Some(match () {
            () if self.take("CREATE TABLE") => self.create_table()?,
            () if self.take("CREATE VIEW") => self.create_view(false)?,
            () if self.take("CREATE OR REPLACE VIEW") => self.create_view(true)?,
            () if self.take("DROP TABLE") => self.drop(ObjectKind::Table)?,
            () if self.take("DROP VIEW") => self.drop(ObjectKind::View)?,
            () => return Ok(None),
        }))
    }

    fn create_table(&mut self) -> Result<TableStatement> {
        let if_not_exists = self.take("IF NOT EXISTS");
        let (name, columns) = (self.name()?, self.columns()?);
        let mut partition_by = Vec::new();
        if self.take("PARTITION BY") {
            partition_by = Some(self.columns()?)
                .filter(|keys| !keys.is_empty())
                .ok_or_else(|| self.unexpected())?;
        }
        self.expect("AS")?;
        Ok(TableStatement::CreateTable(CreateTable {
            name,
            columns,
            partition_by,
            if_not_exists,
            query: self.query()?,
        }))
    }

    fn create_view(&mut self, or_replace: bool) -> Result<TableStatement> {
        let if_not_exists = !or_replace && self.take("IF NOT EXISTS");
        let (name, columns) = (self.name()?, self.columns()?);
        self.expect("AS")?;
        let start = self.here();
        let query = self.query()?;
        let sql = self.text_from(start).to_owned();
        Ok(TableStatement::CreateView(CreateView {
            name,
            columns,
            or_replace,
            if_not_exists,
            query,
            sql,
        }))
    }

    fn drop(&mut self, kind: ObjectKind) -> Result<TableStatement> {
        let if_exists = self.take("IF EXISTS");
        let names = self.list(Self::name)?;
        self.take_any(&["RESTRICT", "CASCADE"]);
        Ok(TableStatement::Drop { kind, names, if_exists })
    }
}
