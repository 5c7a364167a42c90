use std::sync::Arc;

use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use kiri_common::Result;
use kiri_connectors::{WriteSpec, WriterExec};

use crate::{Bound, Context};

pub struct Planned {
    pub physical: Arc<dyn ExecutionPlan>,
    pub task: Arc<TaskContext>,
}

pub async fn plan(
    bound: &Bound,
    write: Option<&Arc<WriteSpec>>,
    context: &Context,
) -> Result<Planned> {
    let mut config = SessionConfig::new()
        .with_create_default_catalog_and_schema(false)
        .with_extension(Arc::clone(&context.activity));
    config.options_mut().optimizer.enable_leaf_expression_pushdown = false;
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(Arc::clone(&context.runtime))
        .build();
    let logical = crate::optimize::optimize(&bound.plan, &state)?;
    let mut physical = state.query_planner().create_physical_plan(&logical, &state).await?;
    if let Some(spec) = write {
        physical = WriterExec::plan(spec, physical)?;
    }
    Ok(Planned { physical, task: state.task_ctx() })
}
