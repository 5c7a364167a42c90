//! One client's state, and the one way in which every front runs a statement.
//!
//! Statements that only change the session run right here. The rest go to the [`Engine`]'s own
//! threads, so that no query can delay a login or a cancel.

mod engine;
mod run;
mod settings;
mod statistics;
mod stream;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
pub use engine::{Engine, EngineConfig, STACK_BYTES};
use futures::StreamExt;
use futures::stream::BoxStream;
use kiri_common::options::Overrides;
use kiri_common::{Activity, Error, Options, Result, SqlState};
use kiri_exec::Settings;
use kiri_exec::calendar::Zone;
pub use kiri_planner::is_complete;
use kiri_planner::syntax::{self, ExplainStyle};
use kiri_planner::{Context, Parameters};

pub struct Statement(syntax::Statement);

impl Statement {
    /// Which of the protocol's prepared statements this one removes: a named one, or all.
    pub fn deallocates(&self) -> Option<Option<&str>> {
        match &self.0 {
            syntax::Statement::Deallocate(name) => Some(name.as_deref()),
            syntax::Statement::DiscardAll => Some(None),
            _ => None,
        }
    }
}

pub struct Identity {
    pub user: String,
    pub database: String,
    pub pid: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}

pub struct Description {
    pub parameters: Vec<DataType>,
    pub columns: Option<SchemaRef>,
}

pub struct Response {
    pub tag: Tag,
    pub rows: Option<Rows>,
}

pub enum Tag {
    /// `SELECT` and the number of rows sent.
    Select,
    Fixed(String),
}

/// A result. Dropping it stops the work behind it.
pub struct Rows {
    pub schema: SchemaRef,
    pub zone: Zone,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Response {
    fn done(tag: &str) -> Self {
        Self { tag: Tag::Fixed(tag.to_owned()), rows: None }
    }

    /// For rows that hold no timestamps.
    fn with_rows(tag: &str, batch: Option<RecordBatch>) -> Self {
        let rows = batch.map(|batch| Rows {
            schema: batch.schema(),
            zone: Zone::UTC,
            batches: futures::stream::iter([Ok(batch)]).boxed(),
        });
        Self { rows, ..Self::done(tag) }
    }
}

/// A transaction holds only settings, since statements that write do not run inside one.
struct Transaction {
    failed: bool,
    started: i64,
    /// The session's options as a rollback leaves them.
    before: Overrides,
    /// What `SET LOCAL` has set.
    local: Overrides,
}

pub struct Session {
    engine: Arc<Engine>,
    identity: Identity,
    overrides: Overrides,
    /// What the client asked for on connecting, to which `RESET` goes back.
    initial: Overrides,
    transaction: Option<Transaction>,
    /// Whether `SET SESSION CHARACTERISTICS` has made every transaction read-only.
    read_only: bool,
}

/// The error for anything but the end of a transaction that has failed.
pub fn transaction_aborted() -> Error {
    Error::new(
        SqlState::IN_FAILED_SQL_TRANSACTION,
        "current transaction is aborted, commands ignored until end of transaction block",
    )
}

fn now() -> i64 {
    chrono::Utc::now().timestamp_micros()
}

/// The command that a statement would write with, if it writes.
fn writing_command(statement: &syntax::Statement) -> Option<&'static str> {
    use syntax::Statement as S;
    match statement {
        S::CreateTable(_) => Some("CREATE TABLE AS"),
        S::CreateView(_) => Some("CREATE VIEW"),
        S::Drop { kind: syntax::ObjectKind::Table, .. } => Some("DROP TABLE"),
        S::Drop { kind: syntax::ObjectKind::View, .. } => Some("DROP VIEW"),
        S::Set { level: syntax::Level::AlterSystem, .. } => Some("ALTER SYSTEM"),
        S::Explain(ExplainStyle::Postgres { analyze: true, .. }, inner) => writing_command(inner),
        _ => None,
    }
}

impl Session {
    pub fn new(engine: Arc<Engine>, identity: Identity) -> Self {
        Self {
            engine,
            identity,
            overrides: Overrides::new(),
            initial: Overrides::new(),
            transaction: None,
            read_only: false,
        }
    }

    pub async fn parse(&self, sql: &str) -> Result<Vec<Arc<Statement>>> {
        let sql = sql.to_owned();
        let parse = async move {
            Ok(kiri_planner::parse(&sql)?
                .into_iter()
                .map(|statement| Arc::new(Statement(statement)))
                .collect())
        };
        self.engine.run(parse).await
    }

    /// The types of a statement's parameters and the columns of its result, without running it.
    pub async fn describe(
        &mut self,
        statement: &Arc<Statement>,
        declared: &[Option<DataType>],
        activity: &Arc<Activity>,
    ) -> Result<Description> {
        self.check_not_failed(&statement.0)?;
        let (context, statement, declared) =
            (self.context(activity)?, Arc::clone(statement), declared.to_vec());
        self.engine.run(async move { run::describe(&statement.0, declared, &context) }).await
    }

    pub async fn execute(
        &mut self,
        statement: &Arc<Statement>,
        parameters: Vec<ScalarValue>,
        activity: &Arc<Activity>,
    ) -> Result<Response> {
        use syntax::Statement as S;
        self.check_not_failed(&statement.0)?;
        self.check_may_write(&statement.0)?;
        let context = self.context(activity)?;
        match &statement.0 {
            S::Set { level, name, value } => {
                self.set(*level, name.as_deref(), value.as_deref(), &context)
            }
            S::Use(schema) => self.use_schema(schema, &context),
            S::Show(name) => Ok(Response::with_rows(
                "SHOW",
                Some(settings::show(name.as_deref(), &context.options)?),
            )),
            S::Begin if self.transaction.is_some() => {
                activity.notice("there is already a transaction in progress");
                Ok(Response::done("BEGIN"))
            }
            S::Begin => {
                self.transaction = Some(Transaction {
                    failed: false,
                    started: now(),
                    before: self.overrides.clone(),
                    local: Overrides::new(),
                });
                Ok(Response::done("BEGIN"))
            }
            S::SetTransaction { read_only, lasting } => {
                self.read_only = read_only.filter(|_| *lasting).unwrap_or(self.read_only);
                Ok(Response::done("SET"))
            }
            S::Commit | S::Rollback => {
                Ok(self.end_transaction(matches!(statement.0, S::Commit), activity))
            }
            S::Deallocate(name) => {
                Ok(Response::done(if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }))
            }
            S::DiscardAll => {
                (self.overrides, self.read_only) = (self.initial.clone(), false);
                Ok(Response::done("DISCARD ALL"))
            }
            _ => {
                let statement = Arc::clone(statement);
                self.engine
                    .run(async move {
                        run::execute(&statement.0, Parameters::Values(parameters), &context).await
                    })
                    .await
            }
        }
    }

    fn end_transaction(&mut self, commit: bool, activity: &Activity) -> Response {
        let kept = match self.transaction.take() {
            None => {
                activity.notice("there is no transaction in progress");
                commit
            }
            Some(transaction) if commit && !transaction.failed => true,
            Some(transaction) => {
                self.overrides = transaction.before;
                false
            }
        };
        Response::done(if kept { "COMMIT" } else { "ROLLBACK" })
    }

    fn check_not_failed(&self, statement: &syntax::Statement) -> Result<()> {
        if self.transaction_status() != TransactionStatus::Failed
            || matches!(statement, syntax::Statement::Commit | syntax::Statement::Rollback)
        {
            return Ok(());
        }
        Err(transaction_aborted())
    }

    fn check_may_write(&self, statement: &syntax::Statement) -> Result<()> {
        let read_only = |command, what| {
            Error::new(
                SqlState::READ_ONLY_SQL_TRANSACTION,
                format!("cannot execute {command} in a read-only {what}"),
            )
        };
        let analyzes = matches!(statement, syntax::Statement::Analyze { .. }).then_some("ANALYZE");
        match (writing_command(statement), analyzes) {
            (Some(command), _) | (_, Some(command)) if self.engine.read_only => {
                Err(read_only(command, "server"))
            }
            (Some(command), _) if self.read_only => Err(read_only(command, "transaction")),
            // A rollback could not undo it.
            (Some(command), _) if self.transaction.is_some() => {
                Err(Error::unsupported(format_args!("{command} inside a transaction block"))
                    .hint("Run it outside BEGIN, or turn the driver's autocommit on."))
            }
            _ => Ok(()),
        }
    }

    fn session_overrides(&self) -> Overrides {
        let local = self.transaction.iter().flat_map(|transaction| &transaction.local);
        self.overrides.iter().chain(local).map(|(name, value)| (*name, value.clone())).collect()
    }

    pub fn options(&self) -> Result<Options> {
        Ok(Options::default().with(&self.engine.system.load()?).with(&self.session_overrides()))
    }

    fn context(&self, activity: &Arc<Activity>) -> Result<Context> {
        let (system, session) = (self.engine.system.load()?, self.session_overrides());
        let options = Options::default().with(&system).with(&session);
        Ok(Context {
            storage: Arc::clone(&self.engine.storage),
            runtime: Arc::clone(&self.engine.environment),
            activity: Arc::clone(activity),
            options,
            system,
            session,
            user: self.identity.user.clone(),
            database: self.identity.database.clone(),
            pid: self.identity.pid,
            now: self.transaction.as_ref().map_or_else(now, |transaction| transaction.started),
        })
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        match &self.transaction {
            None => TransactionStatus::Idle,
            Some(transaction) if transaction.failed => TransactionStatus::Failed,
            Some(_) => TransactionStatus::Open,
        }
    }

    /// Tells the session that its client was sent an error, which fails an open transaction.
    pub fn note_failure(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            transaction.failed = true;
        }
    }
}

fn zone_of(context: &Context) -> Result<Zone> {
    Ok(Settings::from_options(&context.options)?.zone)
}
