//! Options across connections and restarts, and the hints that errors give.

use crate::support::Server;

#[tokio::test]
async fn an_option_belongs_to_its_connection() {
    let server = Server::start();
    let (one, other) = (server.connect().await, server.connect().await);
    one.run("SET cast_empty_string_to_null = true").await;
    assert_eq!(one.rows("SELECT ''::int").await, ["NULL"]);
    let error = other.error("SELECT ''::int").await;
    assert_eq!(error.code().code(), "22P02");
    assert!(error.hint().unwrap().contains("cast_empty_string_to_null"));
}

#[tokio::test]
async fn session_beats_system_beats_default() {
    let server = Server::start();
    let (one, other) = (server.connect().await, server.connect().await);
    one.run("ALTER SESSION SET store.format = 'csv'").await;
    other.run("ALTER SYSTEM SET store.format = 'json'").await;
    assert_eq!(one.rows("SHOW store.format").await, ["csv"]);
    one.run("RESET store.format").await;
    assert_eq!(one.rows("SHOW store.format").await, ["json"]);
    other.run("ALTER SYSTEM RESET ALL").await;
    assert_eq!(one.rows("SHOW store.format").await, ["parquet"]);
}

#[tokio::test]
async fn only_system_options_outlive_a_restart() {
    let mut server = Server::start();
    let client = server.connect().await;
    client.run("ALTER SYSTEM SET store.format = 'json'; SET max_rows = 5").await;
    drop(client);
    server.restart();
    let client = server.connect().await;
    assert_eq!(client.rows("SHOW store.format; SHOW max_rows").await, ["json", "0"]);
}

#[tokio::test]
async fn an_unknown_name_gets_the_nearest_as_a_hint() {
    let server = Server::start();
    let error = server.connect().await.error("SET store.formt = 'json'").await;
    assert!(error.hint().unwrap().contains("\"store.format\""));
}
