//! A process is killed, or finds the disk full, at each step of each kind of write in turn.

use super::is_at_rest;
use crate::support::files::eventually;
use crate::support::{Client, Server, kiri};

const SUMMARY: &str = "SELECT count(*), count(DISTINCT n), sum(n) FROM";

/// Two files that are out of order and have no bits, under a layout that wants both.
async fn make(client: &Client, table: &str) {
    client
        .run(&format!(
            "CREATE TABLE {table} AS SELECT n FROM generate_series(1, 20) g(n); \
             INSERT INTO {table} SELECT n FROM generate_series(21, 40) g(n); \
             ALTER TABLE {table} ALTER SORTKEY PREDICATES (n % 2 = 0, n > 30)"
        ))
        .await;
}

/// Breaks `sql` at each of its steps. The table is then as before or as `after`, whichever the
/// process reported if it lived, and goes on working.
async fn break_each_step(sql: &str, after: &str, columns: &str) {
    let server = Server::start();
    let client = server.connect().await;
    let mut outcomes = std::collections::BTreeSet::new();
    for kind in ["kill", "full"] {
        for step in 1.. {
            let table = format!("{kind}{step}");
            make(&client, &table).await;
            let mut command = kiri(server.root());
            let output = command
                .args(["sql", &sql.replace('@', &table)])
                .env("KIRI_FAULT", format!("{kind}:{step}"))
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            let state = client.rows(&format!("{SUMMARY} {table}")).await.remove(0);
            let is_after = state == after
                && client.columns(&table).await.split(", ").count() == columns.split(',').count();
            assert!(is_after || state == "40|40|820", "{sql} at {table}: {state}");
            match output.status.code() {
                Some(0) => assert!(is_after, "{sql} at {table} succeeded and did nothing"),
                Some(_) => assert!(
                    said.contains("53100") || said.contains("no storage space"),
                    "{sql} at {table}: {said}"
                ),
                None => _ = outcomes.insert(is_after),
            }
            assert!(
                output.status.code().is_none_or(|code| code == 0)
                    || !is_after
                    || after == "40|40|820" && columns == "n"
            );

            for filter in ["n % 2 = 0", "n > 30"] {
                let sql = format!("{SUMMARY} {table} WHERE {filter}");
                let with_layout = client.rows(&sql).await;
                assert_eq!(
                    client
                        .rows(&format!("BEGIN; SET LOCAL `layout.enabled` = false; {sql}; COMMIT"))
                        .await,
                    with_layout
                );
            }
            client.run(&format!("INSERT INTO {table} (n) VALUES (100)")).await;
            client.run(&format!("VACUUM SORT {table}")).await;
            let rows = state.split('|').next().unwrap().parse::<i64>().unwrap() + 1;
            let (folder, columns) =
                (server.root().join(&table), if is_after { columns } else { "n" });
            eventually(&format!("{table} is at rest"), || is_at_rest(&folder, columns, rows)).await;
            client.run(&format!("DROP TABLE {table}")).await;
            if output.status.success() && !said.contains("injected") {
                assert!(step > 4, "{sql} has too few steps: is this a debug build?");
                break;
            }
        }
    }
    assert!(!outcomes.is_empty());
}

#[tokio::test]
async fn insert() {
    break_each_step("INSERT INTO @ VALUES (41), (42)", "42|42|903", "n").await;
}

#[tokio::test]
async fn delete() {
    break_each_step("DELETE FROM @ WHERE n BETWEEN 11 AND 30", "20|20|410", "n").await;
}

#[tokio::test]
async fn alter() {
    break_each_step("ALTER TABLE @ ADD COLUMN x int", "40|40|820", "n,x").await;
}

#[tokio::test]
async fn transaction() {
    break_each_step("BEGIN; TRUNCATE @; INSERT INTO @ VALUES (7); COMMIT", "1|1|7", "n").await;
}

#[tokio::test]
async fn replacement() {
    break_each_step("BEGIN; DROP TABLE @; CREATE TABLE @ AS SELECT 7 AS n; COMMIT", "1|1|7", "n")
        .await;
}

#[tokio::test]
async fn stages_of_a_layout() {
    break_each_step(
        "ALTER TABLE @ ALTER SORTKEY PREDICATES (n > 30, n % 2 = 0); OPTIMIZE TABLE @",
        "40|40|820",
        "n",
    )
    .await;
}
