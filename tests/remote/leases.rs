//! What keeps files from being deleted too soon, and a dead process from being in the way for ever.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Store, count, numbers};

on_both!(
    replaced_files_wait_for_their_readers,
    one_process_at_a_time_sorts_a_table,
    a_process_dies_at_each_step
);

async fn replaced_files_wait_for_their_readers(store: Store) {
    let store = store.with("kiri.grace", "2s");
    let ((_server, client), (_other, reader)) = (store.serve().await, store.serve().await);
    client.run("ALTER SYSTEM SET `layout.quiet_time` = 0").await;
    client.run(&format!("CREATE TABLE t AS {}", numbers(1, 3))).await;
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t").await;
    store.until("t", |files| count(files, "leases/read-1.") > 0).await;
    client.run("DELETE FROM t WHERE n = 1; SELECT 1").await;
    client.run("DELETE FROM t WHERE n = 2").await;
    tokio::time::sleep(Duration::from_millis(3500)).await;
    client.run("INSERT INTO t VALUES (4)").await;
    assert_eq!(reader.all("t").await, ["1", "2", "3"]);
    reader.run("COMMIT").await;
    store.until("t/_kiri", |files| files.len() == 2 && count(files, "manifest-") == 2).await;
    assert_eq!(reader.all("t").await, ["3", "4"]);
}

async fn one_process_at_a_time_sorts_a_table(store: Store) {
    let (_server, client) = store.serve().await;
    client.run(&format!("CREATE TABLE t AS {}; INSERT INTO t VALUES (0)", numbers(1, 3))).await;
    store.put("t/_kiri/leases/arrange.3600000.another", "").await;
    client.run("SET statement_timeout = 500").await;
    client.fails("VACUUM t", "57014", "timeout").await;
    client.run("RESET statement_timeout; INSERT INTO t VALUES (4)").await;

    // Its holder is dead, and renews it no more.
    let dead = store.path("t/_kiri/leases/arrange.1000.another");
    let live = store.path("t/_kiri/leases/arrange.3600000.another");
    object_store::ObjectStoreExt::rename(&store.client, &live, &dead).await.unwrap();
    client.run("VACUUM t").await;
    assert_eq!(client.rows("SELECT count(*), count(DISTINCT filename) FROM t").await, ["5|1"]);
}

async fn a_process_dies_at_each_step(store: Store) {
    let store = store.with("kiri.grace", "1s");
    let (_server, client) = store.serve().await;
    client.run("ALTER SYSTEM SET `layout.quiet_time` = 0").await;
    let state = async |table: &str| match client
        .simple_query(&format!("SELECT 1 FROM {table}"))
        .await
    {
        Err(error) if error.code().is_some_and(|code| code.code() == "42P01") => "none".to_owned(),
        _ => client.all(table).await.join(" "),
    };
    let mut tables = Vec::new();
    for (sql, before, after) in [
        ("CREATE TABLE @ AS SELECT 1 AS n", "none", "1"),
        ("DELETE FROM @ WHERE n = 1", "1 2", "2"),
        ("DROP TABLE @", "1 2", "none"),
    ] {
        let (mut outcomes, mut step) = (BTreeSet::new(), 1);
        loop {
            let table = format!("t{}", tables.len());
            if before != "none" {
                client.run(&format!("CREATE TABLE {table} AS {}", numbers(1, 2))).await;
            }
            let mut command =
                store.with("kiri.lease", "2s").command(&sql.replace('@', &format!("far.{table}")));
            let output = command.env("KIRI_FAULT", format!("kill:{step}")).output().unwrap();
            let found = state(&table).await;
            assert!(found == before || found == after, "{sql} at step {step}: {found}");
            tables.push((table, found.clone()));
            match output.status.code() {
                Some(0) => break assert_eq!(found, after),
                // On a busy machine so short a lease can lapse.
                Some(_) => assert!(
                    String::from_utf8_lossy(&output.stderr).contains("lapsed"),
                    "{output:?}"
                ),
                None => (_, step) = (outcomes.insert(found), step + 1),
            }
        }
        assert_eq!(outcomes.len(), 2, "{sql}");
    }
    // Each goes on working, and nothing is left of it in the end.
    for (table, found) in &tables {
        match found.as_str() {
            "none" => client.run(&format!("CREATE TABLE {table} AS SELECT 3 AS n")).await,
            _ => client.run(&format!("INSERT INTO {table} VALUES (3)")).await,
        }
        assert_eq!(state(table).await, format!("{found} 3").trim_start_matches("none "));
    }
    let is_left = |name: &String| {
        name.contains("/stage-") || name.contains("/files/") || name.contains("/leases/")
    };
    store.until("", |files| !files.iter().any(is_left)).await;
    for (table, _) in &tables {
        client.run(&format!("DROP TABLE {table}")).await;
    }
    store.until("", <[_]>::is_empty).await;
}
