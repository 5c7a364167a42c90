//! The statements that touch files. These functions run on the query threads.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::sqlparser::ast::Ident;
use futures::TryStreamExt;
use kiri_common::{Error, Result, SqlState, options, same_name};
use kiri_connectors::{NewTable, View, WriterExec};
use kiri_exec::types::TEXT;
use kiri_planner::syntax::{
    CreateTable, CreateView, ExplainStyle, Level, Name, ObjectKind, Statement, TableStatement,
    folded, located,
};
use kiri_planner::{
    Binder, Bound, Context, Parameters, Planned, catalog, explain, explain_schema, plan,
};
use tokio::task::block_in_place;

use super::{Description, Response, Rows, Tag, settings, statistics, stream, zone_of};

/// The columns of a writer's report that the client sees.
const WRITER_COLUMNS: [usize; 2] = [0, 1];

/// Binds the query in `statement`, if there is one. That lists folders and may read files.
fn bind(
    statement: &Statement,
    parameters: Parameters,
    context: &Context,
) -> Result<(Option<Bound>, Parameters)> {
    let mut binder = Binder::new(context, parameters)?;
    let bound = block_in_place(|| match statement {
        Statement::Explain(_, inner) => bind_query(&mut binder, inner, context),
        other => bind_query(&mut binder, other, context),
    })?;
    Ok((bound, binder.into_parameters()))
}

fn bind_query(
    binder: &mut Binder,
    statement: &Statement,
    context: &Context,
) -> Result<Option<Bound>> {
    match statement {
        Statement::Query(query)
        | Statement::Table(TableStatement::CreateTable(CreateTable { query, .. })) => {
            binder.bind(query).map(Some)
        }
        Statement::List(listing, filter) => binder.bind_listing(listing, filter.as_ref()).map(Some),
        Statement::ExecutePlan(json) => kiri_planner::import(json, context).map(Some),
        _ => Ok(None),
    }
}

fn bound(statement: &Statement, parameters: Parameters, context: &Context) -> Result<Bound> {
    bind(statement, parameters, context)?
        .0
        .ok_or_else(|| Error::internal("a statement without a query"))
}

pub(super) fn describe(
    statement: &Statement,
    declared: Vec<Option<DataType>>,
    context: &Context,
) -> Result<Description> {
    let (mut bound, Parameters::Types(inferred)) =
        bind(statement, Parameters::Types(declared.clone()), context)?
    else {
        return Err(Error::internal("parameters changed kind"));
    };
    let parameters: Vec<_> = inferred.into_iter().map(|known| known.unwrap_or(TEXT)).collect();
    let settled: Vec<_> = parameters.iter().cloned().map(Some).collect();
    // A type inferred late may change what came before, and the run will know all of them.
    if settled != declared {
        bound = bind(statement, Parameters::Types(settled), context)?.0;
    }
    let status =
        || Ok::<_, Error>(settings::status(true, "", &context.options)?.map(|row| row.schema()));
    let columns = match statement {
        Statement::Explain(style, _) => Some(explain_schema(*style)),
        Statement::Table(TableStatement::CreateTable(_)) => writer_schema(context)?,
        Statement::Show(name) => Some(settings::show(name.as_deref(), &context.options)?.schema()),
        Statement::Set { level: Level::AlterSystem | Level::AlterSession, .. }
        | Statement::Use(_) => status()?,
        Statement::Analyze { with_rows: true, .. } | Statement::RefreshMetadata(_) => status()?,
        _ => bound.map(|bound| bound.schema),
    };
    Ok(Description { parameters, columns })
}

fn writer_schema(context: &Context) -> Result<Option<SchemaRef>> {
    let schema = Arc::new(WriterExec::report_schema().project(&WRITER_COLUMNS)?);
    Ok(context.options.flag(options::DDL_RESULT_SET).then_some(schema))
}

pub(super) async fn execute(
    statement: &Statement,
    parameters: Parameters,
    context: &Context,
) -> Result<Response> {
    match statement {
        Statement::Table(TableStatement::CreateTable(create)) => {
            create_table(statement, create, parameters, context).await
        }
        Statement::Table(TableStatement::CreateView(create)) => {
            block_in_place(|| create_view(create, context))
        }
        Statement::Table(TableStatement::Drop { kind, names, if_exists }) => {
            block_in_place(|| drop_all(*kind, names, *if_exists, context))
        }
        Statement::Explain(style, inner) => run_explain(*style, inner, parameters, context).await,
        Statement::Analyze { table, columns, with_rows } => {
            block_in_place(|| statistics::analyze(table.as_deref(), columns, *with_rows, context))
        }
        Statement::RefreshMetadata(table) => block_in_place(|| statistics::refresh(table, context)),
        _ => {
            let bound = capped(bound(statement, parameters, context)?, context)?;
            let planned = plan(&bound, None, context).await?;
            let batches = stream::spawn(planned, Arc::clone(&bound.schema), &context.activity)?;
            Ok(Response {
                tag: Tag::Select,
                rows: Some(Rows { schema: bound.schema, zone: zone_of(context)?, batches }),
            })
        }
    }
}

/// Applies `exec.query.max_rows`.
fn capped(mut bound: Bound, context: &Context) -> Result<Bound> {
    if let cap @ 1.. = context.options.number(options::MAX_ROWS) {
        bound.plan = LogicalPlanBuilder::new(bound.plan).limit(0, Some(cap as usize))?.build()?;
    }
    Ok(bound)
}

async fn run_explain(
    style: ExplainStyle,
    statement: &Statement,
    parameters: Parameters,
    context: &Context,
) -> Result<Response> {
    let bound = bound(statement, parameters, context)?;
    let (planned, table) = match statement {
        Statement::Table(TableStatement::CreateTable(create)) => {
            let table = new_table(create, &bound, context)?;
            (plan(&bound, Some(table.spec()), context).await?, Some(table))
        }
        _ => (plan(&capped(bound, context)?, None, context).await?, None),
    };
    let mut elapsed = None;
    if let ExplainStyle::Postgres { analyze: true, .. } = style {
        let start = Instant::now();
        match table {
            Some(table) => _ = write(table, &planned, context).await?,
            None => {
                stream::run(&planned, &context.activity)?
                    .try_for_each(|_| std::future::ready(Ok(())))
                    .await?
            }
        }
        elapsed = Some(start.elapsed());
    }
    Ok(Response::with_rows("EXPLAIN", Some(explain(&planned, style, elapsed)?)))
}

/// The names of a new table's or view's columns: those given, then the query's own.
fn column_names(given: &[Ident], bound: &Bound) -> Result<Vec<String>> {
    let fields = bound.schema.fields();
    if given.len() > fields.len() {
        return Err(Error::new(SqlState::SYNTAX_ERROR, "too many column names were specified"));
    }
    let names: Vec<_> = given
        .iter()
        .map(folded)
        .chain(fields.iter().skip(given.len()).map(|field| field.name().clone()))
        .collect();
    let mut seen = std::collections::HashSet::new();
    match names.iter().find(|name| !seen.insert(name.to_lowercase())) {
        Some(twice) => Err(Error::new(
            SqlState::DUPLICATE_COLUMN,
            format!("column \"{twice}\" specified more than once"),
        )),
        None if names.is_empty() => Err(Error::unsupported("a table without columns")),
        None => Ok(names),
    }
}

fn new_table(create: &CreateTable, bound: &Bound, context: &Context) -> Result<NewTable> {
    let names = column_names(&create.columns, bound)?;
    let mut keys = Vec::new();
    for key in &create.partition_by {
        let missing = || {
            Error::new(
                SqlState::UNDEFINED_COLUMN,
                format!("column \"{}\" named in partition key does not exist", key.value),
            )
        };
        let position = names.iter().position(|name| same_name(name, &key.value));
        let position = position.ok_or_else(|| {
            located(missing().suggest(&key.value, names.iter().map(String::as_str)), key.span)
        })?;
        if !keys.contains(&position) {
            keys.push(position);
        }
    }
    let columns = names
        .into_iter()
        .zip(bound.schema.fields().iter().map(|field| field.data_type().clone()))
        .collect();
    let (workspace, path) = catalog::writable(&create.name, context)?;
    context.storage.new_table(workspace, &path, columns, keys, &context.options)
}

/// Runs the writers and commits the table. Gives their reports.
async fn write(mut table: NewTable, planned: &Planned, context: &Context) -> Result<RecordBatch> {
    block_in_place(|| table.begin())?;
    let mut reports: Vec<_> = stream::run(planned, &context.activity)?.try_collect().await?;
    reports.sort_by_key(|report| {
        report
            .column(0)
            .as_string_view()
            .iter()
            .next()
            .flatten()
            .map(|fragment| (fragment.len(), fragment.to_owned()))
    });
    block_in_place(|| table.commit(&reports))?;
    Ok(arrow::compute::concat_batches(&WriterExec::report_schema(), &reports)?)
}

/// Whether `name` is taken and the statement asked to do nothing then.
fn skips(name: &Name, if_not_exists: bool, context: &Context) -> Result<bool> {
    let (workspace, path) = catalog::writable(name, context)?;
    let skips = if_not_exists && context.storage.is_taken(workspace, &path)?;
    if skips {
        context.activity.notice(format!("relation \"{path}\" already exists, skipping"));
    }
    Ok(skips)
}

async fn create_table(
    statement: &Statement,
    create: &CreateTable,
    parameters: Parameters,
    context: &Context,
) -> Result<Response> {
    let shown = writer_schema(context)?;
    if skips(&create.name, create.if_not_exists, context)? {
        return Ok(Response::with_rows("CREATE TABLE AS", shown.map(RecordBatch::new_empty)));
    }
    let bound = bound(statement, parameters, context)?;
    let table = new_table(create, &bound, context)?;
    let planned = plan(&bound, Some(table.spec()), context).await?;
    let report = write(table, &planned, context).await?;
    let written: i64 = report.column(1).as_primitive::<Int64Type>().values().iter().sum();
    Ok(Response::with_rows(
        &format!("SELECT {written}"),
        shown.map(|_| report.project(&WRITER_COLUMNS)).transpose()?,
    ))
}

fn create_view(create: &CreateView, context: &Context) -> Result<Response> {
    if !skips(&create.name, create.if_not_exists, context)? {
        let (workspace, path) = catalog::writable(&create.name, context)?;
        column_names(
            &create.columns,
            &Binder::new(context, Parameters::default())?.bind_view(
                workspace,
                &path,
                &create.query,
            )?,
        )?;
        let search_path = context.options.text(options::SEARCH_PATH).to_owned();
        let view = View {
            sql: create.sql.clone(),
            columns: create.columns.iter().map(folded).collect(),
            search_path,
        };
        context.storage.create_view(workspace, &path, &view, create.or_replace)?;
    }
    Ok(Response::done("CREATE VIEW"))
}

/// Checks every name before it drops any, so that a mistake loses nothing.
fn drop_all(
    kind: ObjectKind,
    names: &[Name],
    if_exists: bool,
    context: &Context,
) -> Result<Response> {
    let storage = &context.storage;
    let (noun, tag) =
        if kind == ObjectKind::Table { ("table", "DROP TABLE") } else { ("view", "DROP VIEW") };
    let mut found = Vec::new();
    for name in names {
        let (workspace, path) = catalog::writable(name, context)?;
        let exists = if kind == ObjectKind::Table {
            storage.has_own_table(workspace, &path)?
        } else {
            storage.has_view(workspace, &path)?
        };
        match (exists, format!("{noun} \"{path}\" does not exist")) {
            (true, _) => found.push((workspace, path)),
            (false, missing) if if_exists => {
                context.activity.notice(format!("{missing}, skipping"))
            }
            (false, missing) => return Err(Error::new(SqlState::UNDEFINED_TABLE, missing)),
        }
    }
    for (workspace, path) in found {
        if kind == ObjectKind::Table {
            storage.drop_table(workspace, &path)?
        } else {
            storage.drop_view(workspace, &path)?
        }
    }
    Ok(Response::done(tag))
}
