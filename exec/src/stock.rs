//! DataFusion's own functions, by name. The binder decides which of them SQL can reach.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use kiri_common::{Error, Result, SqlState};

macro_rules! registry {
    ($scope:vis $lookup:ident, $udf:ty, $defaults:ident) => {
        $scope fn $lookup(name: &str) -> Result<Arc<$udf>> {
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

registry!(pub scalar, ScalarUDF, default_scalar_functions);
registry!(plain_aggregate, AggregateUDF, default_aggregate_functions);
registry!(pub window, WindowUDF, default_window_functions);

pub fn aggregate(name: &str) -> Result<Arc<AggregateUDF>> {
    match name.strip_prefix(crate::sliding::PREFIX) {
        Some(inner) => plain_aggregate(inner).map(crate::sliding),
        None => plain_aggregate(name),
    }
}
