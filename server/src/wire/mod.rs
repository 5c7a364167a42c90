//! The PostgreSQL protocol, version 3.0.
//!
//! A connection is one task. [`startup`] admits it; [`connection`] then takes frames from
//! [`input`], decodes them with [`frontend`] and answers through [`output`], leaving prepared
//! statements and portals to [`extended`]. Rows flow from a [`cursor`] through [`encode`], and
//! parameters come in through [`decode`].

mod connection;
mod cursor;
mod decode;
mod encode;
mod extended;
mod frontend;
mod input;
mod numeric;
mod output;
mod startup;
mod types;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use kiri_common::{Error, SqlState};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::session::Engine;

/// What all connections share.
struct Server {
    engine: Arc<Engine>,
    shutdown: CancellationToken,
}

/// Accepts connections until `stop` completes, then ends them all.
pub async fn serve(listener: TcpListener, engine: Arc<Engine>, stop: impl Future<Output = ()>) {
    let server = Arc::new(Server { engine, shutdown: CancellationToken::new() });
    let connections = TaskTracker::new();
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((socket, _)) => {
                _ = connections.spawn(connection::serve(socket, Arc::clone(&server)))
            }
            Err(error) => {
                // Most likely out of descriptors, and trying again at once would spin.
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    server.shutdown.cancel();
    connections.close();
    connections.wait().await;
}

fn violation(message: impl Into<String>) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

fn connection_lost() -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, "connection to client lost")
}
