//! Schemas, how a dotted name finds its place in them, and the tables that list them.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use datafusion::sql::sqlparser::ast::Ident;
use kiri_common::{Error, Result, SqlState, options};
use kiri_connectors::{Entry, Metadata, PluginSchema, Storage, Target, Workspace};

use crate::Context;
use crate::pg_catalog::CatalogSchema;
use crate::syntax::{CreateTable, folded};

pub const TEMPORARY_SCHEMA: &str = "pg_temp";

const SYS_TABLES: [&str; 5] = ["drillbits", "memory", "options", "profiles", "version"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schema {
    Files(Workspace),
    /// By the name of its storage plugin.
    HBase(&'static str),
    Sys,
    Catalog(CatalogSchema),
}

impl From<PluginSchema> for Schema {
    fn from(schema: PluginSchema) -> Self {
        match schema {
            PluginSchema::Files(workspace) => Self::Files(workspace),
            PluginSchema::HBase(plugin) => Self::HBase(plugin),
        }
    }
}

impl Schema {
    /// `tmp` is taken for `dfs.tmp`, as in Drill after `USE dfs`.
    pub fn named(name: &str, storage: &Storage) -> Option<Self> {
        let workspace = Workspace::named(name).or_else(|| Workspace::named(&format!("dfs.{name}")));
        workspace
            .map(Self::Files)
            .or(name.eq_ignore_ascii_case("sys").then_some(Self::Sys))
            .or_else(|| CatalogSchema::named(name).map(Self::Catalog))
            .or_else(|| storage.plugin_schema(name).map(Self::from))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Files(workspace) => workspace.name(),
            Self::HBase(plugin) => plugin,
            Self::Sys => "sys",
            Self::Catalog(schema) => schema.name(),
        }
    }

    pub fn find(name: &[Ident], storage: &Storage) -> Result<Self> {
        let name = dotted(name, folded);
        Self::named(&name, storage).ok_or_else(|| no_schema(&name))
    }

    /// The schemas that `search_path` names. As in PostgreSQL, unknown ones are passed over.
    pub fn on_path(search_path: &str, storage: &Storage) -> Vec<Self> {
        search_path
            .split(',')
            .filter_map(|name| Self::named(name.trim().trim_matches('"'), storage))
            .collect()
    }
}

fn no_schema(name: &str) -> Error {
    Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{name}\" does not exist"))
        .hint("SHOW SCHEMAS lists them.")
}

pub fn dotted(parts: &[Ident], spell: impl Fn(&Ident) -> String) -> String {
    parts.iter().map(spell).collect::<Vec<_>>().join(".")
}

/// The places where `name` may be, likeliest first. There is at least one.
pub fn candidates(
    name: &[Ident],
    search_path: &str,
    storage: &Storage,
) -> Result<Vec<(Schema, String)>> {
    let split = |skip: usize, length: usize| {
        let (schema, path) =
            name.get(skip..)?.split_at_checked(length).filter(|(_, path)| !path.is_empty())?;
        Some((vec![Schema::named(&dotted(schema, folded), storage)?], path))
    };
    // Any database name may stand in front. With no schema, `sales.csv` is a file.
    let (schemas, path) = split(0, 2)
        .or_else(|| split(0, 1))
        .or_else(|| split(1, 1))
        .unwrap_or_else(|| (Schema::on_path(search_path, storage), name));
    if schemas.is_empty() {
        return Err(Error::new(SqlState::INVALID_SCHEMA_NAME, "no schema has been selected")
            .hint("Run USE dfs, or name the schema."));
    }
    let mut paths = vec![dotted(path, folded), dotted(path, |part| part.value.clone())];
    paths.dedup();
    Ok(schemas
        .into_iter()
        .flat_map(|schema| paths.iter().map(move |path| (schema, path.clone())))
        .collect())
}

/// Where a statement that writes `name` puts or finds it.
pub fn writable(name: &[Ident], context: &Context) -> Result<(Workspace, String)> {
    let (storage, search_path) = (&context.storage, context.options.text(options::SEARCH_PATH));
    match candidates(name, search_path, storage)?.into_iter().next() {
        Some((Schema::Files(workspace), path)) if storage.is_writable(workspace)? => {
            Ok((workspace, path))
        }
        other => Err(Error::new(
            SqlState::INSUFFICIENT_PRIVILEGE,
            format!(
                "permission denied: the schema {} cannot be changed",
                other.map_or("", |(schema, _)| schema.name())
            ),
        )),
    }
}

/// The temporary table that `name` means, if it means one. These hide all others.
pub fn temporary(name: &[Ident], context: &Context) -> Option<Target> {
    let name = match name {
        [.., schema, name] if folded(schema) == TEMPORARY_SCHEMA => Some(folded(name)),
        [bare] => Some(folded(bare)).filter(|name| context.writes.has_temporary(name)),
        _ => None,
    };
    name.map(Target::Temporary)
}

/// The table that `name` means to a statement that may leave it unchanged.
pub fn readable_target(name: &[Ident], context: &Context) -> Result<Target> {
    if let Some(target) = temporary(name, context) {
        return Ok(target);
    }
    let on_path =
        candidates(name, context.options.text(options::SEARCH_PATH), &context.storage)?.into_iter();
    let mut targets: Vec<_> = on_path
        .map_while(|(schema, path)| {
            if let Schema::Files(workspace) = schema {
                Some(Target::Lasting(workspace, path))
            } else {
                None
            }
        })
        .collect();
    // The one that a query would read.
    match targets.iter().position(|target| context.writes.is_taken(target).unwrap_or(true)) {
        _ if targets.is_empty() => {
            writable(name, context).map(|(workspace, path)| Target::Lasting(workspace, path))
        }
        found => Ok(targets.swap_remove(found.unwrap_or(0))),
    }
}

/// The table that a statement which changes `name` changes.
pub fn target(name: &[Ident], context: &Context) -> Result<Target> {
    match readable_target(name, context)? {
        Target::Lasting(workspace, _) if !context.storage.is_writable(workspace)? => {
            Err(Error::new(
                SqlState::INSUFFICIENT_PRIVILEGE,
                format!("permission denied: the workspace {} is not writable", workspace.name()),
            ))
        }
        target => Ok(target),
    }
}

/// The table that `create` makes.
pub fn new_target(create: &CreateTable, context: &Context) -> Result<Target> {
    match (&create.name[..], temporary(&create.name, context)) {
        ([_, _, ..], Some(target)) => Ok(target),
        ([bare], _) if create.is_temporary => Ok(Target::Temporary(folded(bare))),
        _ if create.is_temporary => Err(Error::new(
            SqlState::INVALID_TABLE_DEFINITION,
            "cannot create temporary relation in non-temporary schema",
        )),
        (name, _) => {
            writable(name, context).map(|(workspace, path)| Target::Lasting(workspace, path))
        }
    }
}

pub fn texts<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

pub fn rows<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, values)| (name, values, true)),
    )?)
}

pub fn sys_table(name: &str, context: &Context) -> Result<Option<RecordBatch>> {
    match name.to_ascii_lowercase().as_str() {
        name if kiri_layout::TABLES.contains(&name) => {
            context.layouts.sys_table(name, &context.options)
        }
        "options" => sys_options(context).map(Some),
        "version" => rows([("version", texts([env!("CARGO_PKG_VERSION")]))]).map(Some),
        other => context.server.table("sys", other, context),
    }
}

fn sys_options(context: &Context) -> Result<RecordBatch> {
    let all = context.options.by_name();
    let level = |name| match () {
        () if context.session.contains_key(name) => "SESSION",
        () if context.system.contains_key(name) => "SYSTEM",
        () => "BOOT",
    };
    let status = all.iter().map(
        |(option, value)| {
            if option.is_default(value) { "DEFAULT" } else { "CHANGED" }
        },
    );
    rows([
        ("name", texts(all.iter().map(|(option, _)| option.name))),
        ("kind", texts(all.iter().map(|(option, _)| option.kind.drill_name()))),
        ("accessibleScopes", texts(all.iter().map(|(option, _)| option.scope.drill_name()))),
        ("val", texts(all.iter().map(|(option, value)| option.show(value)))),
        ("status", texts(status)),
        ("optionScope", texts(all.iter().map(|(option, _)| level(option.name)))),
        ("description", texts(all.iter().map(|(option, _)| option.help))),
    ])
}

pub fn schemas(context: &Context) -> Result<RecordBatch> {
    let added = context.storage.plugin_schemas()?.into_iter().map(PluginSchema::name);
    let mut names: Vec<_> =
        Workspace::SCHEMAS.iter().map(|(name, _)| *name).chain(added).chain(["sys"]).collect();
    names.sort_unstable();
    rows([("SCHEMA_NAME", texts(names))])
}

pub fn current_schema(context: &Context) -> Result<Schema> {
    let path = context.options.text(options::SEARCH_PATH);
    Schema::on_path(path, &context.storage).first().copied().ok_or_else(|| no_schema(path))
}

/// A workspace's views, and the files and folders that look like tables.
pub fn table_names(schema: Schema, context: &Context) -> Result<Vec<String>> {
    let workspace = match schema {
        Schema::Files(workspace) => workspace,
        Schema::HBase(plugin) => return context.storage.hbase_tables(plugin, &context.activity),
        Schema::Sys => {
            let names = SYS_TABLES.into_iter().chain(kiri_layout::TABLES).map(String::from);
            return Ok(Vec::from_iter(names.collect::<BTreeSet<_>>()));
        }
        Schema::Catalog(schema) => return Ok(schema.table_names()),
    };
    let mut names: Vec<_> = context
        .storage
        .entries(workspace, "")?
        .iter()
        .filter_map(Entry::table_name)
        .map(String::from)
        .collect();
    names.sort();
    Ok(names)
}

fn named_or_current(name: Option<&[Ident]>, context: &Context) -> Result<Schema> {
    name.map_or_else(|| current_schema(context), |name| Schema::find(name, &context.storage))
}

pub fn tables(name: Option<&[Ident]>, context: &Context) -> Result<RecordBatch> {
    let schema = named_or_current(name, context)?;
    let label = name
        .map_or_else(|| current_schema_name(context), |name| Some(dotted(name, folded)))
        .unwrap_or_default();
    let names = table_names(schema, context)?;
    rows([("TABLE_SCHEMA", texts(names.iter().map(|_| &label))), ("TABLE_NAME", texts(&names))])
}

/// The first schema of the search path, as it is spelled there.
pub fn current_schema_name(context: &Context) -> Option<String> {
    let names = context
        .options
        .text(options::SEARCH_PATH)
        .split(',')
        .map(|name| name.trim().trim_matches('"'));
    names.into_iter().find(|name| Schema::named(name, &context.storage).is_some()).map(String::from)
}

pub fn files(name: Option<&[Ident]>, context: &Context) -> Result<RecordBatch> {
    let (workspace, path) = match named_or_current(name, context) {
        Ok(Schema::Files(workspace)) => (workspace, String::new()),
        Ok(other) => {
            return Err(Error::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!("the schema {} has no files", other.name()),
            ));
        }
        Err(error) => {
            let (name, path) =
                (name.ok_or(error.clone())?, context.options.text(options::SEARCH_PATH));
            match candidates(name, path, &context.storage)?.into_iter().next() {
                Some((Schema::Files(workspace), path)) => (workspace, path),
                _ => return Err(error),
            }
        }
    };
    let entries = context.storage.entries(workspace, &path)?;
    let each = || entries.iter().map(|entry| &entry.metadata);
    let flags = |flag: fn(&Metadata) -> bool| {
        Arc::new(each().map(|metadata| Some(flag(metadata))).collect::<BooleanArray>()) as ArrayRef
    };
    let times = |seconds: fn(&Metadata) -> Option<i64>| {
        let micros = each().map(|metadata| Some(seconds(metadata)?.saturating_mul(1_000_000)));
        Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone("UTC")) as ArrayRef
    };
    // A remote store tells only sizes, and when files were written.
    let local = |text: &dyn Fn(&std::fs::Metadata) -> String| {
        texts(each().map(|metadata| metadata.local().map(text).unwrap_or_default()))
    };
    let modified = |metadata: &Metadata| match metadata {
        Metadata::Local(metadata) => Some(metadata.mtime()),
        Metadata::Object(identity) => Some(identity.modified_nanos / 1_000_000_000),
        Metadata::Folder => None,
    };
    let permissions = |mode: u32| {
        "rwxrwxrwx"
            .char_indices()
            .map(|(bit, letter)| if mode & (0o400 >> bit) == 0 { '-' } else { letter })
            .collect::<String>()
    };
    rows([
        ("name", texts(entries.iter().map(|entry| &entry.name))),
        ("isDirectory", flags(Metadata::is_dir)),
        ("isFile", flags(Metadata::is_file)),
        (
            "length",
            Arc::new(Int64Array::from_iter_values(each().map(|metadata| metadata.len() as i64))),
        ),
        ("owner", local(&|metadata| metadata.uid().to_string())),
        ("group", local(&|metadata| metadata.gid().to_string())),
        ("permissions", local(&|metadata| permissions(metadata.mode()))),
        ("accessTime", times(|metadata| metadata.local().map(MetadataExt::atime))),
        ("modificationTime", times(modified)),
    ])
}
