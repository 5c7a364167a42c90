//! `kiri serve`: listens until a signal says to stop.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use kiri_common::{Error, Result, SqlState};
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::session::{Engine, STACK_BYTES};
use crate::wire;

pub fn serve(config: Config) -> Result<()> {
    let address = SocketAddr::new(loopback(&config.host)?, config.port);
    let engine = Engine::open(config.engine)?;
    // Apart from the engine's threads, so that a heavy query cannot delay a login or a cancel.
    let runtime = Builder::new_multi_thread()
        .thread_name("kiri-socket")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Error::io("start the socket threads", &error))?;
    let outcome = runtime.block_on(listen(address, engine));
    runtime.shutdown_background();
    outcome
}

async fn listen(address: SocketAddr, engine: Arc<Engine>) -> Result<()> {
    let failed = |error: io::Error| {
        let failure = Error::io(format_args!("listen on {address}"), &error);
        match error.kind() {
            io::ErrorKind::AddrInUse => {
                failure.hint("Choose another with --port; 0 picks a free one.")
            }
            _ => failure,
        }
    };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    // Before the announcement, since whoever reads that may send a signal at once.
    let stop = stop_signal().map_err(|error| Error::io("watch for signals", &error))?;
    announce(&engine, listener.local_addr().map_err(failed)?);
    wire::serve(listener, engine, stop).await;
    Ok(())
}

fn loopback(host: &str) -> Result<IpAddr> {
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    host.parse().ok().filter(IpAddr::is_loopback).ok_or_else(|| {
        Error::new(
            SqlState::INVALID_PARAMETER_VALUE,
            format!("host \"{host}\" is not a loopback address"),
        )
        .detail("Kiri asks for no password, so anyone who could connect could read the files.")
        .hint("Use 127.0.0.1, ::1 or localhost, and an SSH tunnel from other machines.")
    })
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn announce(engine: &Engine, address: SocketAddr) {
    let (version, root) = (env!("CARGO_PKG_VERSION"), engine.root().display());
    let (host, port) = (address.ip(), address.port());
    let text =
        format!("Kiri {version} is serving {root}\nConnect with: psql -h {host} -p {port}\n");
    // A closed standard output is no reason not to serve.
    _ = io::stdout().write_all(text.as_bytes());
}
