//! The wrapper that gives an operator its gauges.
//!
//! It is not a node of its own: it has the operator's name, children and metrics, and downcasts
//! to it, so a measured plan is explained like any other.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};

use super::Gauge;
use super::memory::context_for;

type Plan = Arc<dyn ExecutionPlan>;

/// `plan` with every operator measured. Nothing may rewrite it afterwards.
pub fn measure(plan: Plan) -> Result<Plan> {
    wrap(plan, true, false)
}

/// One gauge for each partition of a measured operator.
pub fn gauges_of(plan: &dyn ExecutionPlan) -> Option<&[Arc<Gauge>]> {
    (plan as &dyn Any).downcast_ref::<Measured>().map(|measured| &*measured.gauges)
}

fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

fn wrap(plan: Plan, starts_fragment: bool, is_broadcast: bool) -> Result<Plan> {
    let name = plan.name();
    let gathers = name == "CoalescePartitionsExec";
    // These are not shown. All partitions of a join take turns to gather its broadcast side, so
    // that wait is left to the join.
    let is_hidden = matches!(name, "Checkpoint" | "Concat" | "CooperativeExec")
        || (is_broadcast && gathers && plan.fetch().is_none());
    let is_exchange = gathers || matches!(name, "RepartitionExec" | "SortPreservingMergeExec");
    let is_parallel_join = name.contains("Join") && partitions(&plan) > 1;
    let children = plan.children().into_iter().enumerate().map(|(position, child)| {
        let is_broadcast = is_parallel_join && position == 0 && partitions(child) == 1;
        let starts = is_exchange || is_broadcast || (is_hidden && starts_fragment);
        wrap(Arc::clone(child), starts, is_broadcast)
    });
    let children = children.collect::<Result<_>>()?;
    let inner = replace_children_if_necessary(plan, children)?;
    if is_hidden {
        return Ok(inner);
    }
    let gauges = (0..partitions(&inner)).map(|_| Arc::default()).collect();
    Ok(Arc::new(Measured { inner, gauges, starts_fragment }))
}

#[derive(Debug)]
struct Measured {
    inner: Plan,
    gauges: Arc<[Arc<Gauge>]>,
    starts_fragment: bool,
}

impl Measured {
    /// A recursive query copies its plan for each round, and the rounds add up.
    fn around(&self, inner: Plan) -> Plan {
        Arc::new(Self { inner, gauges: Arc::clone(&self.gauges), ..*self })
    }
}

impl DisplayAs for Measured {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl ExecutionPlan for Measured {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.inner)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.inner.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.inner.children()
    }

    fn fetch(&self) -> Option<usize> {
        self.inner.fetch()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.inner.metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(self.around(replace_children_if_necessary(Arc::clone(&self.inner), children)?))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Plan> {
        self.inner.with_new_state(state).map(|inner| self.around(inner))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(self.around(Arc::clone(&self.inner).reset_state()?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let context = context_for(&self.gauges, partition, self.starts_fragment, &context);
        let open = || self.inner.execute(partition, context);
        match self.gauges.get(partition) {
            Some(gauge) => gauge.open(open),
            None => open(),
        }
    }
}
