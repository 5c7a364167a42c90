//! `sys.profiles`.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use kiri_common::Result;
use kiri_planner::catalog::{rows, texts};

use super::{Profiles, Summary, Viewer};

impl Profiles {
    /// The finished statements. Times are in milliseconds, as in Drill.
    pub fn table(&self, viewer: &Viewer) -> Result<RecordBatch> {
        let finished = self.list(viewer)?.finished;
        let each = || finished.iter();
        let millis = |nanos: fn(&Summary) -> Option<u64>| {
            let values = each().map(|one| nanos(one).map(|nanos| (nanos / 1000) as f64 / 1e3));
            Arc::new(values.collect::<Float64Array>()) as ArrayRef
        };
        let counts = |count: fn(&Summary) -> Option<u64>| {
            let values = each().map(|one| count(one).map(u64::cast_signed));
            Arc::new(values.collect::<Int64Array>()) as ArrayRef
        };
        let starts = each().map(|one| one.start.saturating_mul(1000));
        rows([
            ("queryId", texts(each().map(|one| one.query_id.to_string()))),
            (
                "startTime",
                Arc::new(TimestampMicrosecondArray::from_iter_values(starts).with_timezone("UTC")),
            ),
            ("foreman", texts(each().map(|one| &one.foreman.address))),
            ("fragments", counts(|one| Some(one.total_fragments as u64))),
            ("user", texts(each().map(|one| &one.user))),
            ("planTime", millis(|one| one.planning_nanos)),
            ("executeTime", millis(|one| one.running_nanos)),
            ("totalTime", millis(|one| Some(one.total_nanos))),
            ("state", texts(each().map(|one| one.state.name()))),
            ("query", texts(each().map(|one| &one.query))),
            ("rowCount", counts(|one| one.rows)),
            (
                "error",
                Arc::new(each().map(|one| one.error.as_deref()).collect::<StringViewArray>()),
            ),
        ])
    }
}
