//! Nodes that die or fall silent in the middle of a statement.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{Nodes, minor_fragments};
use crate::support::{Client, PATIENCE, signal, wait_until_busy, wait_until_idle};

/// Takes each of six fragments four seconds, and no processor.
const SLOWLY: &str = "SELECT id, pg_sleep(0.04) AS nap FROM numbers.csv";

/// Waits until the foreman has heard that the last node works on the statement with `words`.
async fn wait_for_last_node(nodes: &Nodes, words: &str) {
    let start = Instant::now();
    let is_at_work = |profile| {
        minor_fragments(&profile).any(|minor| minor["endpoint"]["address"] == nodes.addresses[2])
    };
    while !nodes.profile("runningQueries", words).is_some_and(is_at_work) {
        assert!(start.elapsed() < PATIENCE, "the statement did not reach the node");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Hits the last node while a query and a CTAS run, and while a cursor has given some rows.
async fn lose_a_node(how: Signal) -> (Nodes, Client) {
    let (nodes, reader) = Nodes::start().await;
    nodes.write_numbers(&reader, 600).await;
    let (writer, cursor) = (nodes[0].connect().await, nodes[0].connect().await);
    let endless = "SELECT a.id FROM numbers.csv a, numbers.csv b, numbers.csv c, numbers.csv d";
    cursor.spread_plan(endless).await;
    cursor.run(&format!("BEGIN; DECLARE c CURSOR FOR {endless}; FETCH 10 FROM c")).await;
    let (query, ctas) = (
        format!("SELECT count(nap), sum(id) FROM ({SLOWLY}) s"),
        format!("CREATE TABLE t AS {SLOWLY}"),
    );
    let hit = async {
        wait_for_last_node(&nodes, "count(nap)").await;
        wait_for_last_node(&nodes, "CREATE TABLE").await;
        signal(nodes[2].pid(), how);
    };
    let (rows, _, ()) = tokio::join!(reader.rows(&query), writer.run(&ctas), hit);

    let lost = format!("lost node {}", nodes.addresses[2]);
    assert_eq!(rows, ["600|180300"]);
    for client in [&reader, &writer] {
        let notices = client.notices();
        assert!(notices.len() == 1 && notices[0].starts_with(&lost), "{notices:?}");
        assert!(notices[0].ends_with("again on 2 node(s)"), "{notices:?}");
    }
    let error = cursor.error("MOVE ALL FROM c").await;
    assert_eq!(error.code().code(), "58K01");
    assert!(error.message().starts_with(&lost), "{error:?}");
    reader.sees(2).await;
    (nodes, reader)
}

async fn check_table(nodes: &Nodes, client: &Client) {
    assert_eq!(client.rows("SELECT count(*), sum(id) FROM t").await, ["600|180300"]);
    let names = |path| {
        let entries = std::fs::read_dir(nodes[0].root().join(path)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap())
    };
    assert_eq!(names("t").filter(|name| name.ends_with(".parquet")).count(), 4);
    assert_eq!(names("").filter(|name| name.starts_with(".kiri-")).count(), 0);
    client.until("SELECT sum(direct_current) FROM sys.memory", &["0"]).await;
}

#[tokio::test]
async fn a_node_is_killed_and_comes_back() {
    let (mut nodes, client) = lose_a_node(Signal::KILL).await;
    nodes[2].kill();
    nodes[2].restart();
    client.sees(3).await;
    client.spread_plan("SELECT count(*) FROM numbers.csv").await;
    check_table(&nodes, &client).await;
}

#[tokio::test]
async fn a_node_is_paused_and_goes_on() {
    let (nodes, client) = lose_a_node(Signal::STOP).await;
    signal(nodes[2].pid(), Signal::CONT);
    client.sees(3).await;
    check_table(&nodes, &client).await;
}

#[tokio::test]
async fn a_node_is_shut_down() {
    let (nodes, client) = lose_a_node(Signal::TERM).await;
    check_table(&nodes, &client).await;
}

const ENDLESS: &str = "SELECT count(*) FROM numbers.csv a, numbers.csv b, numbers.csv c \
    WHERE (a.id + b.id + c.id) % 7 = 3";

#[tokio::test(flavor = "multi_thread")]
async fn work_stops_on_every_node_after_a_cancel_or_the_death_of_the_foreman() {
    let (mut nodes, client) = Nodes::start().await;
    nodes.write_numbers(&client, 10_000).await;
    client.spread_plan(ENDLESS).await;
    let cancel = client.cancel_token();
    let running = tokio::spawn(async move { (client.error(ENDLESS).await, client) });
    nodes.iter().for_each(|node| wait_until_busy(node.pid()));
    cancel.cancel_query(tokio_postgres::NoTls).await.unwrap();
    let (error, client) = running.await.unwrap();
    assert_eq!(error.code().code(), "57014");
    nodes.iter().for_each(|node| wait_until_idle(node.pid()));
    client.until("SELECT sum(direct_current) FROM sys.memory", &["0"]).await;

    let running = tokio::spawn(async move { client.simple_query(ENDLESS).await });
    nodes.iter().for_each(|node| wait_until_busy(node.pid()));
    nodes[0].kill();
    assert!(running.await.unwrap().is_err());
    nodes[1..].iter().for_each(|node| wait_until_idle(node.pid()));
    nodes[1].connect().await.until("SELECT sum(direct_current) FROM sys.memory", &["0"]).await;
}
