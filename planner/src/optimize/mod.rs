use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use kiri_common::Result;

pub fn optimize(plan: &LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    Ok(state.optimize(plan)?)
}
