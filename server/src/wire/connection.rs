//! The life of one connection, and the simple query protocol.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::ScalarValue;
use kiri_common::options::{self, Key};
use kiri_common::{Error, Result, SqlState};
use pgwire::messages::response::{self, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::{BackendKeyData, SecretKey};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::cursor::{Cursor, check_width};
use super::extended::{Portal, Prepared};
use super::frontend::Request;
use super::input::{Frame, Input};
use super::output::Output;
use super::startup::{self, Opening};
use super::{Server, connection_lost};
use crate::session::{Engine, Response, Session, Statement, TransactionStatus};
use crate::watch::Watch;

/// How long a client may take to introduce itself, and to take a last error.
const STARTUP_PATIENCE: Duration = Duration::from_secs(60);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);

/// The options whose values the client is kept told of.
const REPORTED: [Key<String>; 13] = [
    options::DEFAULT_READ_ONLY,
    options::IN_HOT_STANDBY,
    options::IS_SUPERUSER,
    options::SESSION_AUTHORIZATION,
    options::APPLICATION_NAME,
    options::CLIENT_ENCODING,
    options::CONFORMING_STRINGS,
    options::DATE_STYLE,
    options::INTEGER_DATETIMES,
    options::INTERVAL_STYLE,
    options::SERVER_ENCODING,
    options::SERVER_VERSION,
    options::TIME_ZONE,
];

pub struct Connection<'a> {
    pub engine: &'a Engine,
    pub output: &'a mut Output,
    pub session: Session,
    pub statements: HashMap<String, Arc<Prepared>>,
    pub portals: HashMap<String, Portal>,
    /// The text that the message in hand is about, into which an error's location points.
    pub sql: Option<Arc<str>>,
    reported: [Option<String>; REPORTED.len()],
    /// An extended-protocol message has failed, so all is ignored up to the next Sync.
    skipping: bool,
}

pub async fn serve(socket: TcpStream, server: Arc<Server>) {
    // Replies are gathered before they are written, so the kernel has nothing to gain by waiting.
    _ = socket.set_nodelay(true);
    let client = socket.peer_addr().ok();
    let (reader, writer) = socket.into_split();
    let (mut input, mut output) = (Input::new(reader), Output::new(writer));
    let outcome = tokio::select! {
        outcome = converse(&mut input, &mut output, client, &server) => outcome,
        () = server.shutdown.cancelled() => {
            Err(Error::new(SqlState::ADMIN_SHUTDOWN, "terminating connection due to administrator command"))
        }
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, "connection ended");
        if error.state() != SqlState::CONNECTION_FAILURE {
            output.fatal(&error);
            _ = timeout(FAREWELL_PATIENCE, output.flush()).await;
        }
    }
}

/// An error from here ends the connection. Dropping the future stops all of its statements.
async fn converse(
    input: &mut Input,
    output: &mut Output,
    client: Option<std::net::SocketAddr>,
    server: &Server,
) -> Result<()> {
    let opening = timeout(STARTUP_PATIENCE, startup::negotiate(input, output)).await;
    let login = match opening.map_err(|_| connection_lost())?? {
        Opening::Login(login) => login,
        Opening::Cancel { pid, secret } => {
            server.engine.backends.cancel(pid, secret);
            return Ok(());
        }
    };
    let mut connection = Connection {
        engine: &server.engine,
        session: login.admit(&server.engine, client, output)?,
        output,
        statements: HashMap::new(),
        portals: HashMap::new(),
        sql: None,
        reported: Default::default(),
        skipping: false,
    };
    connection.report_options();
    let key = Arc::clone(connection.session.backend());
    connection.output.send(BackendKeyData::new(key.pid, SecretKey::I32(key.secret)));
    connection.ready().await?;
    loop {
        let frame = input.frame().await?;
        if frame.kind == b'X' {
            return Ok(());
        }
        tokio::select! {
            biased;
            outcome = connection.answer(&frame) => outcome?,
            () = input.closed() => return Err(connection_lost()),
        }
    }
}

impl Connection<'_> {
    /// Fails only if the client cannot be written to.
    async fn answer(&mut self, frame: &Frame) -> Result<()> {
        if self.skipping && frame.kind != b'S' {
            return Ok(());
        }
        self.session.backend().canceller.reset();
        let outcome = self.dispatch(frame).await;
        let sql = self.sql.take();
        self.skipping = outcome.is_err();
        if let Err(error) = outcome {
            if error.state() == SqlState::INTERNAL_ERROR {
                tracing::error!(%error, "statement failed");
            }
            self.output.error(&error, sql.as_deref().unwrap_or_default());
            self.session.note_failure();
        }
        match frame.kind {
            b'Q' | b'S' | b'F' => self.ready().await,
            _ if self.skipping => self.output.flush().await,
            _ => self.output.flush_if_full().await,
        }
    }

    async fn dispatch(&mut self, frame: &Frame) -> Result<()> {
        match Request::decode(frame)? {
            Request::Query(sql) => self.query(sql).await,
            Request::Parse { name, sql, oids } => self.parse(name, sql, &oids).await,
            Request::Bind(bind) => self.bind(bind),
            Request::Describe(target) => self.describe(target),
            Request::Execute { portal, max_rows } => self.execute(portal, max_rows).await,
            Request::Close(target) => {
                self.close(target);
                Ok(())
            }
            Request::Flush => self.output.flush().await,
            Request::Sync => self.finish().await,
            Request::Copy => Ok(()),
        }
    }

    async fn finish(&mut self) -> Result<()> {
        let watch = self.session.watch();
        watch.run(self.session.finish(watch.activity())).await
    }

    async fn ready(&mut self) -> Result<()> {
        self.skipping = false;
        let status = match self.session.transaction_status() {
            TransactionStatus::Idle => {
                self.portals.clear();
                response::TransactionStatus::Idle
            }
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        self.session.show_waiting();
        self.report_options();
        self.output.send(ReadyForQuery::new(status));
        self.output.flush().await
    }

    fn report_options(&mut self) {
        let options = self.session.options();
        for (key, reported) in REPORTED.into_iter().zip(&mut self.reported) {
            let (name, value) = (key.definition().name, options.text(key));
            if reported.as_deref() != Some(value) {
                self.output.parameter_status(name, value);
                *reported = Some(value.into());
            }
        }
    }

    async fn query(&mut self, sql: &str) -> Result<()> {
        self.statements.remove("");
        self.portals.remove("");
        self.sql = Some(sql.into());
        let statements = self.session.watch().run(self.session.parse(sql)).await?;
        if statements.is_empty() {
            self.output.send(EmptyQueryResponse::new());
        }
        for statement in &statements {
            if statements.len() > 1 {
                self.session.begin_implicit();
            }
            let watch = self.session.watch();
            let outcome = watch.run(self.run_whole(statement, &watch)).await;
            self.output.notices(watch.take_notices());
            outcome?;
        }
        self.finish().await
    }

    async fn run_whole(&mut self, statement: &Arc<Statement>, watch: &Watch) -> Result<()> {
        let response = self.start(statement, Vec::new(), watch).await?;
        if let Some(rows) = &response.rows {
            check_width(&rows.schema)?;
            self.output.row_description(&rows.schema, &[]);
        }
        Cursor::new(response, Arc::default()).send(None, watch, self.engine, self.output).await
    }

    /// Executes a statement, and applies its effects on what the connection holds.
    pub async fn start(
        &mut self,
        statement: &Arc<Statement>,
        parameters: Vec<ScalarValue>,
        watch: &Watch,
    ) -> Result<Response> {
        watch.activity().check()?;
        let was_idle = self.session.transaction_status() == TransactionStatus::Idle;
        let response = self.session.execute(statement, parameters, watch.activity()).await?;
        self.output.notices(watch.take_notices());
        if !was_idle && self.session.transaction_status() == TransactionStatus::Idle {
            self.portals.clear();
        }
        match statement.deallocates() {
            Some(Some(name)) => {
                self.prepared(name)?;
                self.statements.remove(name);
            }
            Some(None) => self.statements.retain(|name, _| name.is_empty()),
            None => {}
        }
        Ok(response)
    }
}
