//! The part of a session that other threads see: who it is, what it is doing, and how to stop it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::SocketAddr;
use std::sync::Arc;

use kiri_common::options::{Definition, Overrides, Value};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::portal::Listing;
use super::prepared::Prepared;
use super::{Engine, TransactionStatus, now};
use crate::watch::Canceller;

#[derive(Clone)]
pub struct Identity {
    pub user: String,
    pub database: String,
    /// Whether the user may write, and may see and stop the statements of others.
    pub admin: bool,
    /// `None` inside the process.
    pub client: Option<SocketAddr>,
}

/// What PostgreSQL calls the process behind a connection.
pub struct Backend {
    pub(super) engine: Arc<Engine>,
    pub identity: Identity,
    pub pid: i32,
    /// What a cancel request must give beside `pid`.
    pub secret: i32,
    pub canceller: Arc<Canceller>,
    /// Set by `pg_terminate_backend`.
    pub terminated: CancellationToken,
    pub(super) started: i64,
    pub(super) status: Mutex<Status>,
    /// What the client asked for on connecting, to which `RESET` goes back.
    pub(super) initial: Mutex<Overrides>,
    pub(super) statements: Mutex<BTreeMap<String, Arc<Prepared>>>,
    pub(super) cursors: Mutex<BTreeMap<String, Listing>>,
    requested: Mutex<Vec<RequestedSetting>>,
}

#[derive(Clone, Default)]
pub(super) struct Status {
    pub application: String,
    /// `None` while a statement runs.
    pub waiting: Option<TransactionStatus>,
    pub changed: i64,
    pub transaction_started: Option<i64>,
    /// The last statement, and when it started.
    pub query: Option<(Arc<str>, i64)>,
}

/// A call of `set_config`, which the session applies once the statement is over.
pub(super) struct RequestedSetting {
    pub option: &'static Definition,
    pub value: Option<Value>,
    pub local: bool,
}

impl Backend {
    pub(super) fn show_running(&self, text: &Arc<str>, transaction_started: i64) {
        let mut status = self.status.lock();
        (status.waiting, status.changed) = (None, now());
        status.transaction_started = Some(transaction_started);
        status.query = Some((Arc::clone(text), status.changed));
    }

    pub(super) fn show_waiting(&self, state: TransactionStatus) {
        let mut status = self.status.lock();
        (status.waiting, status.changed) = (Some(state), now());
        status.transaction_started.take_if(|_| state == TransactionStatus::Idle);
    }

    /// Only the last request for an option is kept, since a query may make one for each row.
    pub(super) fn request_setting(&self, request: RequestedSetting) {
        let mut requested = self.requested.lock();
        requested
            .retain(|old| (old.option.name, old.local) != (request.option.name, request.local));
        requested.push(request);
    }

    pub(super) fn take_requested_settings(&self) -> Vec<RequestedSetting> {
        std::mem::take(&mut self.requested.lock())
    }
}

/// Every session of the process.
#[derive(Default)]
pub struct Backends(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_pid: i32,
    by_pid: BTreeMap<i32, Arc<Backend>>,
}

impl Backends {
    pub(super) fn add(&self, engine: &Arc<Engine>, identity: Identity) -> Arc<Backend> {
        let mut table = self.0.lock();
        loop {
            let pid = table.last_pid.checked_add(1).unwrap_or(1);
            table.last_pid = pid;
            if let Entry::Vacant(free) = table.by_pid.entry(pid) {
                let started = now();
                let status = Status {
                    waiting: Some(TransactionStatus::Idle),
                    changed: started,
                    ..Status::default()
                };
                return Arc::clone(free.insert(Arc::new(Backend {
                    engine: Arc::clone(engine),
                    identity,
                    pid,
                    secret: rand::random(),
                    canceller: Arc::default(),
                    terminated: CancellationToken::new(),
                    started,
                    status: Mutex::new(status),
                    initial: Mutex::default(),
                    statements: Mutex::default(),
                    cursors: Mutex::default(),
                    requested: Mutex::default(),
                })));
            }
        }
    }

    pub(super) fn remove(&self, pid: i32) {
        self.0.lock().by_pid.remove(&pid);
    }

    pub(super) fn get(&self, pid: i32) -> Option<Arc<Backend>> {
        self.0.lock().by_pid.get(&pid).cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<Backend>> {
        self.0.lock().by_pid.values().cloned().collect()
    }

    /// Answers a cancel request. A wrong key is ignored in silence, as in PostgreSQL.
    pub fn cancel(&self, pid: i32, secret: i32) {
        if let Some(backend) = self.get(pid).filter(|backend| backend.secret == secret) {
            backend.canceller.cancel();
        }
    }
}
