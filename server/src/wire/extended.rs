//! The extended query protocol: prepared statements and portals.
//!
//! A prepared statement keeps no plan, since the files may change under it. It keeps the types
//! that the client was told, and an execution that would break that promise is refused.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use kiri_common::{Error, Result, SqlState};
use kiri_exec::Settings;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::EmptyQueryResponse;

use super::connection::Connection;
use super::cursor::{Cursor, check_width};
use super::decode::Parameter;
use super::frontend::{Bind, Target};
use super::output::STALE_PLAN;
use super::types::{self, Format};
use super::violation;
use crate::session::{Description, Statement};
use crate::watch::Watch;

pub struct Prepared {
    sql: Arc<str>,
    /// `None` for a text with no statement in it.
    statement: Option<Arc<Statement>>,
    parameters: Vec<Parameter>,
    columns: Option<SchemaRef>,
}

pub struct Portal {
    prepared: Arc<Prepared>,
    formats: Arc<[Format]>,
    stage: Stage,
}

enum Stage {
    Bound(Vec<ScalarValue>),
    Started(Watch, Cursor),
    /// Failed, or ran a statement that gives no rows and must not run twice.
    Spent,
}

impl Connection<'_> {
    pub async fn parse(&mut self, name: &str, sql: &str, oids: &[u32]) -> Result<()> {
        if name.is_empty() {
            self.statements.remove(name);
        } else if self.statements.contains_key(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_PREPARED_STATEMENT, message));
        }
        let sql = Arc::clone(self.sql.insert(sql.into()));
        let watch = self.session.watch();
        let prepared = watch.run(self.prepare(sql, oids, &watch)).await?;
        self.statements.insert(name.into(), Arc::new(prepared));
        self.output.send(ParseComplete::new());
        Ok(())
    }

    async fn prepare(&mut self, sql: Arc<str>, oids: &[u32], watch: &Watch) -> Result<Prepared> {
        let mut statements = self.session.parse(&sql).await?;
        let statement = statements.pop();
        if !statements.is_empty() {
            let message = "cannot insert multiple commands into a prepared statement";
            return Err(Error::new(SqlState::SYNTAX_ERROR, message));
        }
        let declared =
            oids.iter().map(|oid| Parameter::declared(*oid)).collect::<Result<Vec<_>>>()?;
        let known: Vec<_> =
            declared.iter().map(|one| Some(one.as_ref()?.data_type.clone())).collect();
        let Description { parameters: inferred, columns } = match &statement {
            Some(statement) => self.session.describe(statement, &known, watch.activity()).await?,
            None => Description { parameters: Vec::new(), columns: None },
        };
        columns.as_deref().map(check_width).transpose()?;
        let count = declared.len().max(inferred.len());
        if count > usize::from(u16::MAX) {
            let message = format!("a statement can have at most {} parameters", u16::MAX);
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let parameter = |index: usize| {
            declared
                .get(index)
                .cloned()
                .flatten()
                .unwrap_or_else(|| Parameter::inferred(inferred.get(index)))
        };
        Ok(Prepared { sql, statement, parameters: (0..count).map(parameter).collect(), columns })
    }

    pub fn bind(&mut self, bind: Bind) -> Result<()> {
        let prepared = Arc::clone(self.prepared(bind.statement)?);
        if !bind.portal.is_empty() && self.portals.contains_key(bind.portal) {
            let message = format!("portal \"{}\" already exists", bind.portal);
            return Err(Error::new(SqlState::DUPLICATE_CURSOR, message));
        }
        check_counts(&bind, &prepared)?;
        self.session.refresh()?;
        let settings = Settings::from_options(self.session.options())?;
        let values = prepared.parameters.iter().zip(bind.parameters).enumerate();
        let values = values.map(|(index, (parameter, bytes))| {
            parameter.decode(
                index + 1,
                bytes,
                Format::at(&bind.parameter_formats, index),
                &settings,
            )
        });
        let stage = Stage::Bound(values.collect::<Result<_>>()?);
        self.portals.insert(
            bind.portal.into(),
            Portal { prepared, formats: bind.result_formats.into(), stage },
        );
        self.output.send(BindComplete::new());
        Ok(())
    }

    pub fn describe(&mut self, target: Target) -> Result<()> {
        let (prepared, formats) = match target {
            Target::Statement(name) => {
                let prepared = Arc::clone(self.prepared(name)?);
                let oids = prepared.parameters.iter().map(|parameter| parameter.wire.oid());
                self.output.send(ParameterDescription::new(oids.collect()));
                (prepared, &[][..])
            }
            Target::Portal(name) => {
                let portal = self.portals.get(name).ok_or_else(|| no_portal(name))?;
                (Arc::clone(&portal.prepared), &*portal.formats)
            }
        };
        match &prepared.columns {
            Some(columns) => self.output.row_description(columns, formats),
            None => self.output.send(NoData::new()),
        }
        Ok(())
    }

    pub async fn execute(&mut self, name: &str, max_rows: Option<usize>) -> Result<()> {
        let portal = self.portals.get_mut(name).ok_or_else(|| no_portal(name))?;
        let (prepared, formats) = (Arc::clone(&portal.prepared), Arc::clone(&portal.formats));
        let Some(statement) = &prepared.statement else {
            self.output.send(EmptyQueryResponse::new());
            return Ok(());
        };
        self.sql = Some(Arc::clone(&prepared.sql));
        // Taken out, so that an error drops the work on its way up.
        let (watch, cursor, parameters) = match std::mem::replace(&mut portal.stage, Stage::Spent) {
            Stage::Bound(parameters) => (self.session.watch(), None, parameters),
            Stage::Started(watch, cursor) => {
                self.session.check_usable()?;
                (watch, Some(cursor), Vec::new())
            }
            Stage::Spent => {
                return Err(Error::new(
                    SqlState::INVALID_CURSOR_NAME,
                    format!("portal \"{name}\" cannot be run"),
                ));
            }
        };
        let work = async {
            let mut cursor = match cursor {
                Some(cursor) => cursor,
                None => {
                    let response = self.start(statement, parameters, &watch).await?;
                    check_unchanged(
                        prepared.columns.as_deref(),
                        response.rows.as_ref().map(|rows| &*rows.schema),
                    )?;
                    Cursor::new(response, formats)
                }
            };
            cursor.send(max_rows, &watch, self.engine, self.output).await.map(|()| cursor)
        };
        let outcome = watch.run(work).await;
        self.output.notices(watch.take_notices());
        let cursor = outcome?;
        if let Some(portal) = self.portals.get_mut(name).filter(|_| prepared.columns.is_some()) {
            portal.stage = Stage::Started(watch, cursor);
        }
        Ok(())
    }

    /// Closing what does not exist is no error.
    pub fn close(&mut self, target: Target) {
        match target {
            Target::Statement(name) => _ = self.statements.remove(name),
            Target::Portal(name) => _ = self.portals.remove(name),
        }
        self.output.send(CloseComplete::new());
    }

    pub fn prepared(&self, name: &str) -> Result<&Arc<Prepared>> {
        self.statements.get(name).ok_or_else(|| {
            let message = match name {
                "" => "unnamed prepared statement does not exist".into(),
                _ => format!("prepared statement \"{name}\" does not exist"),
            };
            Error::new(SqlState::INVALID_SQL_STATEMENT_NAME, message)
        })
    }
}

fn no_portal(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
}

fn check_counts(bind: &Bind, prepared: &Prepared) -> Result<()> {
    let (given, required) = (bind.parameters.len(), prepared.parameters.len());
    let (formats_in, formats_out) = (bind.parameter_formats.len(), bind.result_formats.len());
    let columns = prepared.columns.as_ref().map_or(formats_out, |columns| columns.fields().len());
    let problem = if given != required {
        format!(
            "supplies {given} parameters, but prepared statement \"{}\" requires {required}",
            bind.statement
        )
    } else if formats_in > 1 && formats_in != given {
        format!("has {formats_in} parameter formats but {given} parameters")
    } else if formats_out > 1 && formats_out != columns {
        format!("has {formats_out} result formats but query has {columns} columns")
    } else {
        return Ok(());
    };
    Err(violation(format!("bind message {problem}")))
}

/// Precision may differ, since it follows the digits of a numeric parameter and does not change
/// how a value is read.
fn check_unchanged(described: Option<&Schema>, actual: Option<&Schema>) -> Result<()> {
    let wire_types = |schema: &Schema| -> Vec<_> {
        schema.fields().iter().map(|field| types::wire_type(field.data_type())).collect()
    };
    if described.map(wire_types) == actual.map(wire_types) {
        return Ok(());
    }
    Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, STALE_PLAN)
        .hint("Prepare the statement again."))
}
