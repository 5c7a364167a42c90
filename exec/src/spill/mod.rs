//! Keeps joins, sorts, windows and expansions within the memory limit.
//!
//! Each such operator gets a wrapper that reads its input first. While the pool grants memory for
//! that, the stock operator does the work, fed with what was read. Once the pool refuses, the
//! wrapper moves the rows to disk and runs stock operators on parts that do fit. Groups and
//! exchanges spill by themselves.

mod expand;
mod feed;
mod join;
mod join_parts;
mod run;
mod scratch;
mod sort;
mod window;
mod work;

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
pub(crate) use scratch::ScratchFiles;
pub use window::keeps_window_filter;
pub(crate) use work::{Spool, Work};

use crate::ReceiverExec;

type Plan = Arc<dyn ExecutionPlan>;
type Batches = SendableRecordBatchStream;

/// A finished plan or stage, with its operators able to spill. Each wrapper has the name, children
/// and properties of its operator, and downcasts to it, but cannot be serialized.
pub fn make_spillable(plan: Plan) -> Result<Plan> {
    // What lies below is another stage.
    if plan.is::<ReceiverExec>() {
        return Ok(plan);
    }
    let inputs = plan.children().into_iter().cloned().map(make_spillable).collect::<Result<_>>()?;
    wrap(replace_children_if_necessary(plan, inputs)?)
}

/// How a wrapper runs its operator.
trait Runner: fmt::Debug + Send + Sync {
    /// One partition, of the operator whose children are `inputs`.
    fn run(self: Arc<Self>, inputs: &[&Plan], work: Work) -> Result<Batches>;

    /// Those of the stock operator that it feeds.
    fn metrics(&self) -> Option<MetricsSet> {
        None
    }
}

fn wrap(stock: Plan) -> Result<Plan> {
    for runner_for in [join::runner, sort::runner, window::runner, expand::runner] {
        if let Some(runner) = runner_for(&stock)? {
            return Ok(Arc::new(Spillable { stock, runner, metrics: Default::default() }));
        }
    }
    Ok(stock)
}

#[derive(Debug)]
struct Spillable {
    /// Never runs itself.
    stock: Plan,
    runner: Arc<dyn Runner>,
    metrics: ExecutionPlanMetricsSet,
}

impl DisplayAs for Spillable {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.stock.fmt_as(format, f)
    }
}

impl ExecutionPlan for Spillable {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.stock)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.stock.children()
    }

    fn fetch(&self) -> Option<usize> {
        self.stock.fetch()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.metrics.clone_inner();
        let fed = self.runner.metrics().unwrap_or_default();
        fed.iter().for_each(|metric| all.push(Arc::clone(metric)));
        Some(all)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        wrap(replace_children_if_necessary(Arc::clone(&self.stock), children)?)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        wrap(Arc::clone(&self.stock).reset_state()?)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let work = Work::new(self.name(), partition, context, &self.metrics);
        Arc::clone(&self.runner).run(&self.children(), work)
    }
}
