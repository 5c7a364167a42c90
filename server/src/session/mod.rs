//! One client's state, and the one way in which every front runs a statement.
//!
//! Statements that only change the session run right here. The rest go to the [`Engine`]'s own
//! threads, so that no query can delay a login or a cancel.

mod backend;
mod engine;
mod live;
mod run;
mod settings;
mod statistics;
mod stream;
mod system;
mod transaction;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
pub use backend::{Backend, Identity};
use datafusion::common::ScalarValue;
pub use engine::{Engine, EngineConfig, STACK_BYTES};
use futures::StreamExt;
use futures::stream::BoxStream;
use kiri_common::options::Overrides;
use kiri_common::{Activity, Error, Options, Result, SqlState};
use kiri_connectors::Writes;
use kiri_exec::Settings;
use kiri_exec::calendar::Zone;
pub use kiri_planner::is_complete;
use kiri_planner::syntax::{self, Discard};
use kiri_planner::{Context, Parameters};
pub use transaction::TransactionStatus;

use self::settings::Layers;
use self::transaction::Transaction;
use crate::watch::Watch;

pub struct Statement {
    syntax: Arc<syntax::Statement>,
    text: Arc<str>,
}

impl Statement {
    pub fn text(&self) -> &Arc<str> {
        &self.text
    }

    /// Which of the protocol's prepared statements this one removes: a named one, or all.
    pub fn deallocates(&self) -> Option<Option<&str>> {
        match &*self.syntax {
            syntax::Statement::Deallocate(name) => Some(name.as_deref()),
            syntax::Statement::Discard(Discard::All) => Some(None),
            _ => None,
        }
    }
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

pub struct Session {
    engine: Arc<Engine>,
    backend: Arc<Backend>,
    system: Arc<Overrides>,
    /// What the client asked for on connecting, to which `RESET` goes back.
    initial: Overrides,
    layers: Layers,
    options: Options,
    transaction: Option<Transaction>,
    writes: Writes,
}

fn now() -> i64 {
    chrono::Utc::now().timestamp_micros()
}

impl Session {
    pub fn new(engine: Arc<Engine>, identity: Identity) -> Self {
        let mut session = Self {
            backend: engine.backends.add(&engine, identity),
            system: engine.system.latest(),
            initial: Overrides::new(),
            layers: Layers::default(),
            options: Options::default(),
            transaction: None,
            writes: Writes::new(&engine.storage),
            engine,
        };
        session.settle_options();
        session
    }

    pub fn backend(&self) -> &Arc<Backend> {
        &self.backend
    }

    /// The watch for a statement that is about to start.
    pub fn watch(&self) -> Watch {
        Watch::new(&self.options, &self.backend.canceller)
    }

    /// Tells whoever looks at `pg_stat_activity` that the session waits for its client.
    pub fn show_waiting(&self) {
        self.backend.show_waiting(self.transaction_status());
    }

    pub async fn parse(&mut self, sql: &str) -> Result<Vec<Arc<Statement>>> {
        self.refresh()?;
        let sql = sql.to_owned();
        self.engine.run(async move { parse(&sql) }).await
    }

    /// The types of a statement's parameters and the columns of its result, without running it.
    pub async fn describe(
        &mut self,
        statement: &Arc<Statement>,
        declared: &[Option<DataType>],
        activity: &Arc<Activity>,
    ) -> Result<Description> {
        self.check_not_failed(Some(&statement.syntax))?;
        let (context, statement, declared) =
            (self.context(activity), Arc::clone(&statement.syntax), declared.to_vec());
        self.engine.run(async move { run::describe(&statement, declared, &context) }).await
    }

    pub async fn execute(
        &mut self,
        statement: &Arc<Statement>,
        parameters: Vec<ScalarValue>,
        activity: &Arc<Activity>,
    ) -> Result<Response> {
        self.take_requested_settings();
        self.perform(statement, parameters, activity).await
    }

    /// Every statement passes through here once.
    async fn perform(
        &mut self,
        statement: &Statement,
        parameters: Vec<ScalarValue>,
        activity: &Arc<Activity>,
    ) -> Result<Response> {
        use syntax::Statement as S;
        let context = self.context(activity);
        self.backend.show_running(&statement.text, context.now);
        self.check_not_failed(Some(&statement.syntax))?;
        self.check_may_write(&statement.syntax, &context)?;
        match &*statement.syntax {
            S::Set { level, name, value } => {
                self.set(*level, name.as_deref(), value.as_deref(), &context)
            }
            S::Use(schema) => self.use_schema(schema, &context),
            S::Show(name) => Ok(Response::with_rows(
                "SHOW",
                Some(settings::show(name.as_deref(), &context.options)?),
            )),
            S::Transaction(statement) => self.control(statement, activity).await,
            S::Deallocate(name) => {
                Ok(Response::done(if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }))
            }
            S::Discard(what) => self.discard(*what),
            _ => {
                self.transaction.iter_mut().for_each(|transaction| transaction.has_queried = true);
                let statement = Arc::clone(&statement.syntax);
                self.engine
                    .run(async move {
                        run::execute(&statement, Parameters::Values(parameters), &context).await
                    })
                    .await
            }
        }
    }

    /// There are no cached plans and no sequences to forget.
    fn discard(&mut self, what: Discard) -> Result<Response> {
        Ok(Response::done(match what {
            Discard::All if self.transaction_status() != TransactionStatus::Idle => {
                let message = "DISCARD ALL cannot run inside a transaction block";
                return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
            }
            Discard::All => {
                self.reset_all();
                self.writes.discard_temporary();
                "DISCARD ALL"
            }
            Discard::Temporary => {
                self.writes.discard_temporary();
                "DISCARD TEMP"
            }
            Discard::Plans => "DISCARD PLANS",
            Discard::Sequences => "DISCARD SEQUENCES",
        }))
    }

    pub fn check_usable(&self) -> Result<()> {
        self.check_not_failed(None)
    }

    fn context(&self, activity: &Arc<Activity>) -> Context {
        let identity = &self.backend.identity;
        Context {
            storage: Arc::clone(&self.engine.storage),
            writes: self.writes.for_statement(),
            server: Arc::clone(&self.backend) as _,
            runtime: Arc::clone(&self.engine.environment),
            activity: Arc::clone(activity),
            options: self.options.clone(),
            system: Overrides::clone(&self.system),
            session: self.layers.merged(),
            user: identity.user.clone(),
            admin: identity.admin,
            database: identity.database.clone(),
            pid: self.backend.pid,
            now: self.transaction.as_ref().map_or_else(now, |transaction| transaction.started),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.engine.backends.remove(self.backend.pid);
    }
}

fn parse(sql: &str) -> Result<Vec<Arc<Statement>>> {
    let statement = |(syntax, text): (_, &str)| {
        Arc::new(Statement { syntax: Arc::new(syntax), text: text.into() })
    };
    Ok(syntax::parse_with_texts(sql)?.into_iter().map(statement).collect())
}

fn zone_of(context: &Context) -> Result<Zone> {
    Ok(Settings::from_options(&context.options)?.zone)
}
