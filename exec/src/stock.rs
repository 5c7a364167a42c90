//! DataFusion's own functions, by name. The binder decides which of them SQL can reach.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use kiri_common::{Error, Result, SqlState};

macro_rules! registry {
    ($lookup:ident, $udf:ty, $defaults:ident) => {
        pub fn $lookup(name: &str) -> Result<Arc<$udf>> {
            static BY_NAME: LazyLock<HashMap<String, Arc<$udf>>> = LazyLock::new(|| {
                let all = SessionStateDefaults::$defaults();
                all.into_iter().map(|udf| (udf.name().to_owned(), udf)).collect()
            });
            let missing = || {
                Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {name} does not exist"))
            };
            BY_NAME.get(name).cloned().ok_or_else(missing)
        }
    };
}

registry!(scalar, ScalarUDF, default_scalar_functions);
registry!(aggregate, AggregateUDF, default_aggregate_functions);
registry!(window, WindowUDF, default_window_functions);
