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
use datafusion::physical_plan::sorts::sort::SortExec;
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
        [Arc::new(PlaceVeils) as Rule].into_iter().chain(stock).collect()
    });
    RULES.clone()
}

/// Puts a [`VeilExec`] below the operators, other than joins, that would misuse what it hides.
#[derive(Debug)]
struct PlaceVeils;

fn needs_veil(node: &Plan) -> Result<bool> {
    if let Some(sort) = node.downcast_ref::<SortExec>() {
        // A top-N whose rows are in order already hands its limit to the sort that made them so,
        // though a window or a join may lie between the two.
        let needs_order =
            |node: &Plan| Ok(node.required_input_ordering().iter().any(Option::is_some));
        return Ok(sort.fetch().is_some() && sort.input().exists(needs_order)?);
    }
    // A key is no longer constant or sorted once `ROLLUP` or its kin has put NULLs among it.
    Ok(node
        .downcast_ref::<AggregateExec>()
        .is_some_and(|own| !own.group_expr().null_expr().is_empty()))
}

impl PhysicalOptimizerRule for PlaceVeils {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let veiled = plan.transform_up(|node| {
            if !needs_veil(&node)? {
                return Ok(Transformed::no(node));
            }
            let input = Arc::new(VeilExec::new(Arc::clone(node.children()[0])));
            replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
        });
        veiled.data()
    }

    fn name(&self) -> &str {
        "place_veils"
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
