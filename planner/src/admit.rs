//! Makes a planned statement wait until there is room for it to run.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use kiri_common::{Error, Options, Queue, Result, SqlState, options};

use crate::{Context, Planned, explain, provider};

/// Cheap statements have a queue of their own, so that costly ones cannot hold them up.
#[derive(Debug, Default)]
pub struct Queues {
    small: Arc<Queue>,
    large: Arc<Queue>,
}

/// Whether `plan` reads tables of the catalogs or of `sys`, and no others.
fn is_about_the_server(plan: &LogicalPlan) -> Result<bool> {
    let (mut own, mut others) = (false, false);
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            own |= provider::<MemTable>(scan).is_some();
            others |= crate::file_scan(scan).is_some() || crate::hbase_scan(scan).is_some();
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(own && !others)
}

impl Planned {
    /// Waits for a place among the running statements, which the plan keeps until it is dropped.
    pub async fn admit(&mut self, context: &Context) -> Result<()> {
        // No session may exempt itself.
        let system = Options::default().with(&context.system);
        if !system.flag(options::QUEUE_ENABLE) || is_about_the_server(&self.logical)? {
            return Ok(());
        }
        let (queue, name, width) =
            match explain::cost(self) >= system.number(options::QUEUE_THRESHOLD) as f64 {
                true => (&context.queues.large, "large", system.number(options::QUEUE_LARGE)),
                false => (&context.queues.small, "small", system.number(options::QUEUE_SMALL)),
            };
        let patience = Duration::from_millis(system.number(options::QUEUE_TIMEOUT));
        let waited = tokio::select! {
            waited = tokio::time::timeout(patience, queue.enter(width as usize)) => waited,
            reason = context.activity.stopped() => return Err(reason),
        };
        self.ticket = Some(waited.map_err(|_| {
            let message = format!(
                "canceling statement after {} ms in the queue of {name} queries",
                patience.as_millis()
            );
            Error::new(SqlState::QUERY_CANCELED, message).hint(format!(
                "Try again, or raise exec.queue.{name} or exec.queue.timeout_millis."
            ))
        })?);
        Ok(())
    }
}
