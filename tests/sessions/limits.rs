//! How many may connect, for how long, and how much they may send.

use std::time::Instant;

use futures::future::join_all;

use super::{converse, start};
use crate::support::raw::Raw;
use crate::support::{ENDLESS_WORK, PATIENCE, Server, wait_until_busy};

fn greeting(server: &Server) -> String {
    Raw::open(server).startup(3 << 16, &["user", "tester"]).until_ready()
}

#[test]
fn a_full_server_says_so_and_still_takes_cancel_requests() {
    let server = Server::start_with(&["--max-connections", "2"]);
    let (idle, mut busy) = (Raw::connect(&server), Raw::connect(&server));
    assert_eq!(greeting(&server), "FATAL 53300; EOF");
    converse(&mut busy, &[("SHOW max_connections", "Row 2; SHOW; Ready I")]);
    busy.query(ENDLESS_WORK);
    wait_until_busy(server.pid());
    busy.cancel();
    assert!(busy.until_ready().ends_with("ERROR 57014; Ready I"));
    drop(idle);
    let start = Instant::now();
    while !greeting(&server).ends_with("Ready I") {
        assert!(start.elapsed() < PATIENCE, "the seat was not given back");
    }
}

#[test]
fn a_login_must_not_dawdle() {
    let server = Server::start_with(&["--login-timeout", "1"]);
    assert_eq!(Raw::open(&server).write(b"\0\0").until_ready(), "FATAL 57014; EOF");
}

#[test]
fn a_message_must_fit() {
    let server = Server::start_with(&["--max-message-size", "1KB"]);
    let mut raw = Raw::connect(&server);
    assert_eq!(raw.query(&" ".repeat(900)).until_ready(), "Empty; Ready I");
    assert_eq!(raw.write(b"Q\0\0\x08\0").until_ready(), "FATAL 08P01; EOF");
}

#[test]
fn idle_connections_can_be_timed_out() {
    let (server, mut raw) = start();
    raw.query("SET idle_session_timeout = 100").until_ready();
    assert_eq!(raw.until_ready(), "FATAL 57P05; EOF");
    let mut raw = Raw::connect(&server);
    raw.query("SET idle_in_transaction_session_timeout = 100; BEGIN").until_ready();
    assert_eq!(raw.until_ready(), "FATAL 25P03; EOF");
}

#[tokio::test]
async fn two_hundred_clients_at_once() {
    let server = Server::start();
    server.write("t.csv", "n,square\n1,1\n2,4\n3,9\n");
    let clients = join_all((0..200).map(|_| server.connect())).await;
    let asked = clients.iter().zip(0i64..).map(async |(client, own)| {
        let row = client
            .query_one(r#"SELECT max(square) + $1::bigint FROM "t.csv""#, &[&own])
            .await
            .unwrap();
        assert_eq!(row.get::<_, i64>(0), own + 9);
    });
    join_all(asked).await;
    assert_eq!(clients[0].rows("SELECT count(DISTINCT pid) FROM pg_stat_activity").await, ["200"]);
}
