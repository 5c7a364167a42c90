//! The wrapper that notes a join's keys as its inner side passes.
//!
//! It is not a node of its own: it has its operator's name, children and metrics, and downcasts
//! to it.

use std::fmt;
use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
use futures::TryStreamExt;

use super::keys::append_codes;
use super::{Plan, Sieve};

#[derive(Debug)]
pub(super) struct Collect {
    pub inner: Plan,
    pub sieves: Vec<Arc<Sieve>>,
}

impl DisplayAs for Collect {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl ExecutionPlan for Collect {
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
        let inner = replace_children_if_necessary(Arc::clone(&self.inner), children)?;
        Ok(Arc::new(Self { inner, sieves: self.sieves.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = self.inner.execute(partition, context)?;
        let mut open: Vec<_> =
            self.sieves.iter().map(|sieve| (Arc::clone(sieve), Vec::new())).collect();
        let noted = try_stream! {
            while let Some(batch) = batches.try_next().await? {
                // A key that cannot be computed is left for the join to complain of.
                open.retain_mut(|(sieve, codes)| {
                    let keys = sieve.key.evaluate(&batch);
                    let keys = keys.and_then(|keys| keys.into_array(batch.num_rows()));
                    sieve.has_room(codes.len() + batch.num_rows())
                        && keys.and_then(|keys| append_codes(&keys, codes)).is_ok()
                });
                yield batch;
            }
            open.into_iter().for_each(|(sieve, codes)| sieve.add(partition, codes));
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), noted)))
    }
}
