//! `SET`, `RESET`, `ALTER SESSION`, `ALTER SYSTEM`, `USE` and `SHOW`.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use datafusion::sql::sqlparser::ast::Ident;
use kiri_common::options::{self, Definition, Value};
use kiri_common::{Options, Result};
use kiri_exec::calendar::Zone;
use kiri_planner::Context;
use kiri_planner::catalog::{self, Schema, rows, texts};
use kiri_planner::syntax::{Level, folded};

use super::{Response, Session};

/// Drill's answer to a statement that has no rows of its own, unless it is turned off.
pub(super) fn status(ok: bool, summary: &str, options: &Options) -> Result<Option<RecordBatch>> {
    let row =
        || rows([("ok", Arc::new(BooleanArray::from(vec![ok]))), ("summary", texts([summary]))]);
    options.flag(options::DDL_RESULT_SET).then(row).transpose()
}

pub(super) fn show(name: Option<&str>, options: &Options) -> Result<RecordBatch> {
    if let Some(name) = name {
        let option = options::find(name)?;
        return rows([(option.name, texts([options.show(option)]))]);
    }
    let mut all: Vec<_> = options.iter().collect();
    all.sort_by_key(|(option, _)| option.name.to_ascii_lowercase());
    rows([
        ("name", texts(all.iter().map(|(option, _)| option.name))),
        ("setting", texts(all.iter().map(|(option, value)| option.show(value)))),
        ("description", texts(all.iter().map(|(option, _)| option.help))),
    ])
}

fn parse(option: &Definition, text: &str) -> Result<Value> {
    option.check_settable()?;
    if option.name == options::TIME_ZONE.definition().name {
        Zone::parse_setting(text)?;
    }
    option.parse(text)
}

impl Session {
    /// Applies a parameter of the startup message.
    pub fn set_at_startup(&mut self, name: &str, value: &str) -> Result<()> {
        let option = options::find(name)?;
        let value = parse(option, value)?;
        self.initial.insert(option.name, value.clone());
        self.overrides.insert(option.name, value);
        Ok(())
    }

    /// No `name` resets every option of the level, and no `value` resets the one.
    pub(super) fn set(
        &mut self,
        level: Level,
        name: Option<&str>,
        value: Option<&str>,
        context: &Context,
    ) -> Result<Response> {
        let option = name.map(options::find).transpose()?;
        option.map(Definition::check_settable).transpose()?;
        let value = option.zip(value).map(|(option, text)| parse(option, text)).transpose()?;
        match (level, option, &mut self.transaction) {
            (Level::AlterSystem, Some(option), _) => {
                self.engine.system.set(option, value.as_ref())?
            }
            (Level::AlterSystem, None, _) => self.engine.system.reset_all()?,
            (Level::SetLocal, Some(option), Some(transaction)) => {
                transaction
                    .local
                    .insert(option.name, value.map_or_else(|| option.parse(option.default), Ok)?);
            }
            (Level::SetLocal, ..) => {
                context.activity.notice("SET LOCAL can only be used in transaction blocks")
            }
            (_, Some(option), transaction) => {
                transaction
                    .iter_mut()
                    .for_each(|transaction| _ = transaction.local.remove(option.name));
                match value.or_else(|| self.initial.get(option.name).cloned()) {
                    Some(value) => self.overrides.insert(option.name, value),
                    None => self.overrides.remove(option.name),
                };
            }
            (_, None, transaction) => {
                transaction.iter_mut().for_each(|transaction| transaction.local.clear());
                self.overrides = self.initial.clone();
            }
        }
        // The answer follows the options from before, since that is how it was described.
        let updated = || {
            status(
                true,
                &format!("{} updated.", option.map_or("ALL", |option| option.name)),
                &context.options,
            )
        };
        Ok(match level {
            Level::AlterSystem => Response::with_rows("ALTER SYSTEM", updated()?),
            Level::AlterSession => Response::with_rows("ALTER SESSION", updated()?),
            Level::Set | Level::SetLocal => Response::done("SET"),
            Level::Reset => Response::done("RESET"),
        })
    }

    pub(super) fn use_schema(&mut self, schema: &[Ident], context: &Context) -> Result<Response> {
        let name = match (Schema::find(schema)?, catalog::dotted(schema, folded)) {
            (_, name) if name == "public" => name,
            (found, _) => found.name().to_owned(),
        };
        self.set(Level::Set, Some(options::SEARCH_PATH.definition().name), Some(&name), context)?;
        Ok(Response::with_rows(
            "USE",
            status(true, &format!("Default schema changed to [{name}]"), &context.options)?,
        ))
    }
}
