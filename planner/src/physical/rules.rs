//! DataFusion's physical rules, less what would undo our choices or change an answer.

use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use kiri_exec::VeilExec;

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub(super) fn all() -> Vec<Rule> {
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        let projections: Rule = Arc::new(PushProjections::default());
        let own = |rule: Rule| match rule.name() {
            // Sides and modes of joins are our choice, and this would make it again.
            "join_selection" => None,
            name if name == projections.name() => Some(Arc::clone(&projections)),
            _ => Some(rule),
        };
        let stock = PhysicalOptimizer::new().rules.into_iter().filter_map(own);
        [Arc::new(VeilGroupingSets) as Rule].into_iter().chain(stock).collect()
    });
    RULES.clone()
}

/// A key that is constant or sorted is no longer so once `ROLLUP` or its kin has put NULLs among it.
#[derive(Debug)]
struct VeilGroupingSets;

impl PhysicalOptimizerRule for VeilGroupingSets {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let veiled = plan.transform_up(|node| match node.downcast_ref::<AggregateExec>() {
            Some(aggregate) if !aggregate.group_expr().null_expr().is_empty() => {
                let input = Arc::new(VeilExec::new(Arc::clone(aggregate.input())));
                replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        });
        veiled.data()
    }

    fn name(&self) -> &str {
        "veil_grouping_sets"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The stock rule moves a projection below a merge join, and leaves the join's condition to read
/// the columns at their old places.
#[derive(Debug, Default)]
struct PushProjections(ProjectionPushdown);

impl PhysicalOptimizerRule for PushProjections {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let is_at_risk = |node: &Plan| {
            Ok(node.downcast_ref::<SortMergeJoinExec>().is_some_and(|join| join.filter().is_some()))
        };
        if plan.exists(is_at_risk)? { Ok(plan) } else { self.0.optimize(plan, config) }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
