//! The wrapper that gives an operator its gauges.
//!
//! It is not a node of its own: it has the operator's name, children and metrics, and downcasts
//! to it, so a measured plan is explained like any other.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use parking_lot::Mutex;

use super::memory::context_for;
use super::{Figures, Gauge, Measurement};
use crate::ReceiverExec;

type Plan = Arc<dyn ExecutionPlan>;

/// `plan` with every operator measured, down to those that receive rows from other nodes.
/// Nothing may rewrite it afterwards.
pub fn measure(plan: Plan) -> Result<Plan> {
    wrap(plan, true, false, 0)
}

/// Likewise for a plan that only describes the copies which run on so many `nodes`.
pub fn measure_elsewhere(plan: Plan, nodes: usize) -> Result<Plan> {
    wrap(plan, true, false, nodes)
}

fn measured(plan: &dyn ExecutionPlan) -> Option<&Measured> {
    (plan as &dyn Any).downcast_ref()
}

/// The number of nodes that run the operator.
pub fn copies_of(plan: &dyn ExecutionPlan) -> usize {
    measured(plan).map_or(1, |own| own.elsewhere.len().max(1))
}

/// One for each node that runs a measured operator.
pub fn measurements_of(plan: &dyn ExecutionPlan) -> Vec<Measurement> {
    let Some(own) = measured(plan) else { return Vec::new() };
    if own.elsewhere.is_empty() {
        let readings = own.gauges.iter().map(|gauge| gauge.read()).collect();
        let metrics = plan.metrics().unwrap_or_default();
        return vec![Measurement { node: None, readings, metrics }];
    }
    own.elsewhere.iter().map(|copy| copy.lock().clone()).collect()
}

/// The operators that one call of [`measure`] has wrapped.
fn operators(plan: &Plan) -> Vec<&Plan> {
    let (mut found, mut pending) = (Vec::new(), vec![plan]);
    while let Some(plan) = pending.pop() {
        found.extend(measured(&**plan).map(|_| plan));
        pending.extend(plan.children().into_iter().filter(|_| !plan.is::<ReceiverExec>()));
    }
    found
}

/// What has been measured of `plan` so far.
pub fn figures_of(plan: &Plan) -> Vec<Figures> {
    let own = operators(plan).into_iter().flat_map(|operator| measurements_of(&**operator));
    own.map(Figures::from).collect()
}

/// Files the [`figures_of`] one copy of `plan`, which runs on `node`. `lead` is how far our clock
/// is ahead of that node's.
pub fn take_figures(plan: &Plan, copy: usize, figures: Vec<Figures>, node: &Arc<str>, lead: i64) {
    for (operator, figures) in operators(plan).into_iter().zip(figures) {
        if let Some(slot) = measured(&**operator).and_then(|own| own.elsewhere.get(copy)) {
            *slot.lock() = figures.received(node, lead);
        }
    }
}

fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

fn wrap(plan: Plan, starts_fragment: bool, is_broadcast: bool, nodes: usize) -> Result<Plan> {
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
        match plan.is::<ReceiverExec>() {
            true => Ok(Arc::clone(child)),
            false => wrap(Arc::clone(child), starts, is_broadcast, nodes),
        }
    });
    let children = children.collect::<Result<_>>()?;
    let inner = replace_children_if_necessary(plan, children)?;
    if is_hidden {
        return Ok(inner);
    }
    let gauges = (0..partitions(&inner)).map(|_| Arc::default()).collect();
    let unheard = || Measurement { readings: vec![None; partitions(&inner)], ..Default::default() };
    let elsewhere = (0..nodes).map(|_| Mutex::new(unheard())).collect();
    Ok(Arc::new(Measured { inner, gauges, starts_fragment, ran: Arc::default(), elsewhere }))
}

#[derive(Clone, Debug)]
struct Measured {
    inner: Plan,
    gauges: Arc<[Arc<Gauge>]>,
    starts_fragment: bool,
    /// The first copy of `inner` to run, which has the metrics.
    ran: Arc<OnceLock<Plan>>,
    /// By node, if it runs on several.
    elsewhere: Arc<[Mutex<Measurement>]>,
}

impl Measured {
    /// A recursive query copies its plan for each round, and the rounds add up.
    fn around(&self, inner: Plan) -> Plan {
        Arc::new(Self { inner, ..self.clone() })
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
        if self.elsewhere.is_empty() {
            return self.ran.get().unwrap_or(&self.inner).metrics();
        }
        let mut all = MetricsSet::new();
        for copy in &*self.elsewhere {
            copy.lock().metrics.iter().for_each(|metric| all.push(Arc::clone(metric)));
        }
        Some(all)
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
        self.ran.get_or_init(|| Arc::clone(&self.inner));
        let context = context_for(&self.gauges, partition, self.starts_fragment, &context);
        let open = || self.inner.execute(partition, context);
        match self.gauges.get(partition) {
            Some(gauge) => gauge.open(open),
            None => open(),
        }
    }
}
