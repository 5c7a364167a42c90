//! Functions that tell about the session and the server.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::ScalarFunction;
use kiri_common::{Result, options};
use kiri_exec::types::TEXT;

use super::{Binder, Typed};
use crate::catalog;

impl Binder<'_> {
    pub(super) fn session_function(&mut self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let context = self.context;
        Ok(Some(match (name, args) {
            ("version", []) => Typed::text(format!(
                "PostgreSQL {} (Kiri {})",
                context.options.text(options::SERVER_VERSION),
                env!("CARGO_PKG_VERSION")
            )),
            ("current_user" | "session_user" | "current_role" | "user", []) => {
                Typed::text(&context.user)
            }
            ("current_database" | "current_catalog", []) => Typed::text(&context.database),
            ("current_schema", []) => {
                Typed::literal(ScalarValue::Utf8View(catalog::current_schema_name(context)))
            }
            ("pg_backend_pid", []) => Typed::literal(context.pid),
            ("current_setting", [option]) => {
                let option = self.require(option.clone(), &TEXT, name)?;
                let option = self.constant(&option, "a setting's name")?;
                let value = option
                    .try_as_str()
                    .flatten()
                    .map(options::find)
                    .transpose()?
                    .map(|option| context.options.show(option));
                Typed::literal(ScalarValue::Utf8View(value))
            }
            ("pg_sleep", [seconds]) => {
                let seconds = self.require(seconds.clone(), &DataType::Float64, name)?;
                Typed::new(
                    Expr::ScalarFunction(ScalarFunction::new_udf(
                        Arc::new(kiri_exec::sleep(&context.activity)),
                        vec![seconds.expr],
                    )),
                    TEXT,
                )
            }
            _ => return Ok(None),
        }))
    }
}
