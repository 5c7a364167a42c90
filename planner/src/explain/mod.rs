use crate::syntax::ExplainStyle;
pub fn explain_schema(_: ExplainStyle) -> arrow::datatypes::SchemaRef {
    std::sync::Arc::new(arrow::datatypes::Schema::empty())
}
pub fn explain(
    _: &crate::Planned,
    _: ExplainStyle,
    _: Option<std::time::Duration>,
) -> kiri_common::Result<arrow::array::RecordBatch> {
    Err(kiri_common::Error::unsupported("EXPLAIN"))
}
