//! DataFusion's pushing down of filters, kept from going where it changes the answer.
//!
//! The stock rule moves a condition below an operator if all its columns are there, which holds
//! for any condition without columns. But `count(*)` gives a row even when no row is left to
//! count, and `random()` must be drawn for each row that the operator gives, not each that it takes.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug, Default)]
pub(super) struct PushFilters(PushDownFilter);

fn must_stay_above(input: &LogicalPlan, condition: &Expr) -> bool {
    use LogicalPlan as P;
    match input {
        P::Aggregate(_) => !condition.any_column_refs() || condition.is_volatile(),
        P::Distinct(_) | P::Join(_) | P::Unnest(_) | P::Window(_) => condition.is_volatile(),
        _ => false,
    }
}

fn filtered(input: LogicalPlan, conditions: Vec<&Expr>) -> Result<LogicalPlan> {
    let Some(condition) = conjunction(conditions.into_iter().cloned()) else { return Ok(input) };
    Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter)
}

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // The stock rule takes a run of filters in one step.
        let (mut input, mut predicates) = (&plan, Vec::new());
        while let LogicalPlan::Filter(filter) = input {
            predicates.push(&filter.predicate);
            input = &filter.input;
        }
        let conditions = predicates.into_iter().rev().flat_map(split_conjunction);
        let (held, free): (Vec<_>, _) = conditions.partition(|each| must_stay_above(input, each));
        if held.is_empty() {
            return self.0.rewrite(plan, config);
        }
        let pushed = self.0.rewrite(filtered(input.clone(), free)?, config)?;
        filtered(pushed.data, held).map(Transformed::yes)
    }
}
