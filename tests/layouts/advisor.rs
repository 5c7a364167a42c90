//! What scans record, and what the advisor makes of it.

use super::events;
use crate::support::files::names_in;
use crate::support::{Client, Server};

const LAYOUT: &str = "SELECT kind, keys FROM sys.layouts WHERE table_name = 't'";
const DASHBOARD: [&str; 3] =
    ["lower(region) LIKE '%united states%'", "code IS NULL", "a IN (1, 2)"];
const KEYS: &str = "predicates|code IS NULL, lower(region) LIKE '%united states%', a IN (1, 2)";

/// A table of 16 blocks, which allows four predicates.
async fn table(key: &str) -> (Server, Client) {
    let server = Server::start();
    let client = server.connect().await;
    client.run("ALTER SYSTEM SET `layout.block_rows` = 500").await;
    client.run(&format!("CREATE TABLE t {key} AS SELECT * FROM {}", events(8000))).await;
    (server, client)
}

async fn scan(client: &Client, filters: &[impl AsRef<str>], times: usize) {
    for filter in filters.iter().cycle().take(filters.len() * times) {
        client.run(&format!("SELECT count(*) FROM t WHERE {}", filter.as_ref())).await;
    }
}

#[tokio::test]
async fn scans_record_what_each_predicate_and_column_filtered() {
    const SEEN: &str =
        "SELECT kind, predicate, scans, rows_scanned, rows_filtered FROM sys.scan_predicates";
    let (mut server, client) = table("SORTKEY (id)").await;
    scan(&client, &["id BETWEEN 1001 AND 2000 AND id % 4 = 0", "id <= 100"], 2).await;
    // None of these counts.
    client.run("EXPLAIN SELECT * FROM t WHERE a = 1").await;
    client
        .run("BEGIN; SET LOCAL `layout.enabled` = false; SELECT * FROM t WHERE a = 2; COMMIT")
        .await;
    let seen = client.sorted(SEEN).await;
    assert_eq!(
        seen,
        [
            "column|id|4|32000|29800",
            "predicate|(id % 4) = 0|2|16000|12000",
            "predicate|id <= 100|2|16000|15800",
            "predicate|id <= 2000 AND id >= 1001|2|16000|14000",
        ]
    );
    server.restart();
    let client = server.connect().await;
    assert_eq!(client.sorted(SEEN).await, seen);
    let folder = server.root().join(".kiri/telemetry");
    assert!(
        !std::fs::read_to_string(folder.join(&names_in(&folder)[0])).unwrap().contains("Region")
    );

    // Another table of the same name starts afresh.
    client.run("DROP TABLE t; CREATE TABLE t AS SELECT 1 AS id").await;
    assert!(client.rows(SEEN).await.is_empty());
}

#[tokio::test]
async fn optimize_follows_the_workload() {
    let (_server, client) = table("").await;
    client.run("OPTIMIZE TABLE t").await;
    assert_eq!(client.rows(LAYOUT).await, ["none|NULL"]);

    scan(&client, &DASHBOARD, 3).await;
    scan(&client, &["x = 5"], 1).await;
    for _ in 0..2 {
        client.run("OPTIMIZE TABLE t").await;
        assert_eq!(client.rows(LAYOUT).await, [KEYS]);
        scan(&client, &DASHBOARD, 1).await;
    }
    assert_eq!(
        client.rows("SELECT stage, sorted_share, is_auto FROM sys.layouts").await,
        ["done|1|t"]
    );
    assert_eq!(
        client
            .rows("SELECT matching_rows, rows_filtered FROM sys.layout_predicates WHERE bit = 0")
            .await,
        ["135|39325"]
    );

    let ranges: Vec<_> =
        (0..30).map(|n| format!("x BETWEEN {} AND {}", n * 3000, n * 3000 + 500)).collect();
    scan(&client, &ranges, 1).await;
    client.run("OPTIMIZE TABLE t").await;
    assert_eq!(client.rows(LAYOUT).await, ["column|x"]);

    scan(&client, &["true"], 5).await;
    client.run("OPTIMIZE TABLE t").await;
    assert_eq!(client.rows(LAYOUT).await, ["none|NULL"]);

    let many: Vec<_> = (0..9).map(|n| format!("id % 100 = {n}")).collect();
    scan(&client, &many, 2).await;
    client.run("OPTIMIZE TABLE t").await;
    assert_eq!(client.rows("SELECT count(*) FROM sys.layout_predicates").await, ["4"]);
}

#[tokio::test]
async fn a_key_set_by_hand_stays_and_the_advice_can_be_run() {
    let (_server, client) = table("SORTKEY NONE").await;
    let filters = [
        "region ILIKE '%it''s%' OR length(region) > 20",
        "x::float8 / 3 < 1.5",
        "x BETWEEN 7 AND 90",
        "a NOT IN (1, 2, 3, 4) IS FALSE",
    ];
    scan(&client, &filters, 3).await;
    assert!(client.rows("OPTIMIZE TABLE t").await[0].contains("by hand"));
    assert_eq!(client.rows(LAYOUT).await, ["none|NULL"]);

    let advice =
        client.rows("SELECT ddl FROM sys.layout_advice WHERE chosen AND benefit > 0").await;
    assert!(advice[0].starts_with("ALTER TABLE t ALTER SORTKEY PREDICATES ("), "{advice:?}");
    client.run(&advice[0]).await;
    client.run("VACUUM SORT t").await;
    for filter in filters {
        let line = client.scan_line(&format!("SELECT id FROM t WHERE {filter}")).await;
        assert!(line.contains("layout=") && !line.contains("filter="), "{filter}\n{line}");
    }
}

#[tokio::test]
async fn the_advisor_waits_for_the_payback_and_the_interval() {
    const REASON: &str = "SELECT reason ~ 'would have saved', reason ~ 'min_interval' FROM sys.layout_advice WHERE chosen";
    let (_server, client) = table("").await;
    client.run("ALTER SYSTEM SET `layout.quiet_time` = 0").await;
    scan(&client, &DASHBOARD, 3).await;
    assert_eq!(client.rows(REASON).await, ["t|f"]);
    client.run("ALTER SYSTEM SET `layout.background` = false").await;
    scan(&client, &DASHBOARD, 5).await;
    assert_eq!(client.rows(LAYOUT).await, ["none|NULL"]);
    client.run("ALTER SYSTEM RESET `layout.background`").await;
    client.until(LAYOUT, &[KEYS]).await;
    client.until("SELECT stage FROM sys.layouts", &["done"]).await;

    scan(&client, &["id % 100 = 1"], 25).await;
    assert_eq!(client.rows(REASON).await, ["f|t"]);
    client.run("ALTER SYSTEM SET `layout.min_interval` = 0").await;
    client.until(LAYOUT, &["predicates|(id % 100) = 1"]).await;
}
