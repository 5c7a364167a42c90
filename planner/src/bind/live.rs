//! Functions that act on the running server.
//!
//! They are volatile, so each is called once for each row, and never while a statement is only
//! described or explained.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use kiri_common::{Error, Result, SqlState};
use kiri_exec::types::TEXT;

use super::{Binder, Typed};
use crate::live::Server;

impl Binder<'_> {
    pub(super) fn live_function(&mut self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let server = &self.context.server;
        let (action, types, returns) = match (name, args.len()) {
            ("pg_cancel_backend", 1) => (Action::Cancel, vec![DataType::Int64], DataType::Boolean),
            ("pg_terminate_backend", 1) => {
                (Action::Terminate, vec![DataType::Int64], DataType::Boolean)
            }
            ("set_config", 3) => (Action::Set, vec![TEXT, TEXT, DataType::Boolean], TEXT),
            // Pools call it, and there is no way to take such a lock.
            ("pg_advisory_unlock_all", 0) => return Ok(Some(Typed::text(""))),
            ("pg_postmaster_start_time", 0) => {
                let started =
                    ScalarValue::TimestampMicrosecond(Some(server.started()), Some("UTC".into()));
                return Ok(Some(Typed::literal(started)));
            }
            ("inet_client_addr", 0) => {
                let address = server.client().map(|client| client.ip().to_string());
                return Ok(Some(Typed::literal(ScalarValue::Utf8View(address))));
            }
            ("inet_client_port", 0) => {
                return Ok(Some(Typed::literal(
                    server.client().map(|client| i32::from(client.port())),
                )));
            }
            _ => return Ok(None),
        };
        // Whoever reads a view must not be made to act by the one who wrote it.
        if !self.views.is_empty() {
            return Err(Error::unsupported(format_args!("{name} in a view")));
        }
        let call = Call {
            action,
            server: Arc::clone(server),
            signature: Signature::any(types.len(), Volatility::Volatile),
            returns: returns.clone(),
        };
        let args =
            args.iter().zip(&types).map(|(arg, to)| Ok(self.require(arg.clone(), to, name)?.expr));
        Ok(Some(Typed::new(
            ScalarUDF::new_from_impl(call).call(args.collect::<Result<_>>()?),
            returns,
        )))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Action {
    Cancel,
    Terminate,
    Set,
}

struct Call {
    action: Action,
    server: Arc<dyn Server>,
    signature: Signature,
    returns: DataType,
}

impl Call {
    fn once(&self, args: &[ScalarValue]) -> Result<ScalarValue> {
        Ok(match args {
            [name, value, local] => {
                let missing =
                    || Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "SET requires parameter name");
                let (name, value) = (
                    name.try_as_str().flatten().ok_or_else(missing)?,
                    value.try_as_str().flatten(),
                );
                ScalarValue::Utf8View(Some(self.server.set_config(
                    name,
                    value,
                    *local == true.into(),
                )?))
            }
            [ScalarValue::Int64(Some(pid))] => {
                let terminate = self.action == Action::Terminate;
                i32::try_from(*pid)
                    .map_or(Ok(false), |pid| self.server.signal(pid, terminate))?
                    .into()
            }
            _ => ScalarValue::try_new_null(&self.returns)?,
        })
    }
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        match self.action {
            Action::Cancel => "pg_cancel_backend",
            Action::Terminate => "pg_terminate_backend",
            Action::Set => "set_config",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        let columns = call
            .args
            .iter()
            .map(|arg| arg.to_array(call.number_rows))
            .collect::<Result<Vec<_>, _>>()?;
        let results = (0..call.number_rows).map(|row| {
            let args = columns.iter().map(|column| ScalarValue::try_from_array(column, row));
            self.once(&args.collect::<Result<Vec<_>, _>>()?)
        });
        ScalarValue::iter_to_array(results.collect::<Result<Vec<_>>>()?).map(ColumnarValue::Array)
    }
}

// A plan belongs to one session, so the action alone tells two calls apart.
impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.action == other.action
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.action.hash(state);
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
