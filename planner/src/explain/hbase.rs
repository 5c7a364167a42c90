//! What a plan says of a scan of an HBase table.

use datafusion::logical_expr::LogicalPlan;
use kiri_connectors::HBaseScanExec;

use super::expression::all_of;
use super::{Step, list};
use crate::estimate::cost::{self, Flow};
use crate::estimate::scanned_rows;

pub(super) fn describe_scan(scan: &HBaseScanExec, own: Option<&LogicalPlan>, flow: Flow) -> Step {
    let rows =
        if let Some(LogicalPlan::TableScan(own)) = own { scanned_rows(own) } else { flow.rows };
    let (table, spec, filters) = (scan.table(), scan.spec(), scan.filters());
    let run_time = scan.dynamic_filters().len();
    let parts = [
        Some(spec.to_string()),
        Some(format!("numRegions={}", scan.region_count())),
        spec.gets().map(|count| format!("numGets={count}")),
        (run_time > 0).then(|| format!("runtimeFilters={run_time}")),
        Some(format!("columns=[{}]", list(scan.columns().iter().map(|column| &column.source)))),
        spec.cell_filter().map(|filter| format!("cells={filter}")),
        (!filters.is_empty()).then(|| format!("recheck=[{}]", all_of(filters.to_vec()))),
    ];
    Step::new("Scan", flow, cost::scan(rows, rows * flow.width, flow), Vec::new())
        .with("table", format!("[{}, {}]", table.plugin, table.name()))
        .with("groupscan", format!("HBaseGroupScan [{}]", list(parts.into_iter().flatten())))
}
