//! From a bound plan to the one that will run, still in logical form.
//!
//! The order of the steps matters. DataFusion's rules come first, since they turn subqueries
//! into joins and move filters into scans, and estimates need both. Joins are then reordered,
//! and unused columns dropped again. Strategies come last, when each join's sides are final.
//! That is the plan which EXPLAIN exports. Limits are pushed down only afterwards, so that a
//! limit stands once in a plan that someone edits.

mod join_order;
mod join_strategy;
mod planned_join;

use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{Optimizer, OptimizerContext, OptimizerRule};
use kiri_common::{Options, Result, options};
pub use planned_join::{Algorithm, Distribution, Method, PlannedJoin};

pub use self::join_strategy::Strategist;
use crate::estimate::{Estimator, scanned_rows};

fn run(rules: &Optimizer, plan: LogicalPlan, passes: u8) -> Result<LogicalPlan> {
    Ok(rules.optimize(plan, &OptimizerContext::new().with_max_passes(passes), |_, _| {})?)
}

/// The join that `plan` is, with or without a method.
pub fn join_of(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => Some(join),
        other => PlannedJoin::of(other).map(|planned| &planned.join),
    }
}

/// Everything up to the choice of strategies.
pub fn rewrite(
    plan: LogicalPlan,
    state: &SessionState,
    estimator: &Estimator,
    options: &Options,
) -> Result<LogicalPlan> {
    static STOCK: LazyLock<Optimizer> = LazyLock::new(|| {
        let limits = PushDownLimit::new();
        Optimizer::with_rules(
            Optimizer::new()
                .rules
                .into_iter()
                .filter(|rule| rule.name() != limits.name())
                .collect(),
        )
    });
    let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
    let plan = STOCK.optimize(plan, state, |_, _| {})?;
    if !options.flag(options::JOIN_REORDER) || !plan.exists(|node| Ok(join_of(node).is_some()))? {
        return Ok(plan);
    }
    run(
        &Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]),
        join_order::reorder(plan, estimator)?,
        1,
    )
}

pub fn push_limits(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Limit(_))))? {
        return Ok(plan);
    }
    run(&Optimizer::with_rules(vec![Arc::new(PushDownLimit::new())]), plan, 3)
}

/// Whether rows only pass from one scan to the result, so that people expect them in file order.
fn keeps_file_order(plan: &LogicalPlan) -> bool {
    let unordered = |call: &Expr| matches!(call.clone().unalias(), Expr::WindowFunction(call) if call.params.order_by.is_empty() && call.params.partition_by.is_empty());
    match plan {
        LogicalPlan::TableScan(_) => true,
        LogicalPlan::Window(window) if !window.window_expr.iter().all(unordered) => false,
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Window(_) => plan.inputs().into_iter().all(keeps_file_order),
        _ => false,
    }
}

/// How many minor fragments a plan gets: one for each `planner.slice_target` rows of its
/// largest step. A scan with one fragment still decodes on several threads, but in order.
pub fn width(
    plan: &LogicalPlan,
    writes: bool,
    estimator: &Estimator,
    options: &Options,
) -> Result<usize> {
    // The rows that a LIMIT or a numbering takes from a bare scan are its first ones.
    let depends_on_order = |node: &LogicalPlan| {
        matches!(node, LogicalPlan::Limit(_) | LogicalPlan::Window(_)) && keeps_file_order(node)
    };
    if keeps_file_order(plan) && (!writes || plan.exists(|node| Ok(depends_on_order(node)))?) {
        return Ok(1);
    }
    let (enough, mut largest) =
        ((options.number(options::SLICE_TARGET) as f64) * options.width() as f64, 0.0f64);
    plan.apply(|node| {
        largest = largest.max(match node {
            LogicalPlan::TableScan(scan) => scanned_rows(scan),
            _ if join_of(node).is_some() => estimator.estimate(node).rows,
            _ => 0.0,
        });
        Ok(if largest >= enough { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(((largest / options.number(options::SLICE_TARGET) as f64).ceil() as usize)
        .clamp(1, options.width()))
}
