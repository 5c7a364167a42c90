//! The tables of `pg_catalog` and `information_schema`.

use kiri_common::Result;

use super::{Binder, Relation};
use crate::pg_catalog::CatalogSchema;

impl Binder<'_> {
    pub(super) fn catalog_table(
        &mut self,
        _schema: CatalogSchema,
        name: &str,
    ) -> Result<Option<Relation>> {
        crate::live::table(name, self.context)?.map(|rows| self.rows(rows)).transpose()
    }
}
