//! `pg_catalog` and `information_schema`.

/// One of the two schemas that describe the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatalogSchema {
    PgCatalog,
    Information,
}

impl CatalogSchema {
    pub const ALL: [Self; 2] = [Self::PgCatalog, Self::Information];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|schema| schema.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PgCatalog => "pg_catalog",
            Self::Information => "information_schema",
        }
    }

    pub fn table_names(self) -> Vec<String> {
        Vec::new()
    }
}
