//! Every node writes, the foreman commits once, and layouts work across nodes.

use std::collections::BTreeSet;

use super::Nodes;

const TOTALS: &str = "SELECT count(*), sum(id) FROM t";

#[tokio::test]
async fn every_node_writes_and_the_foreman_commits_once() {
    let (nodes, client) = Nodes::start().await;
    nodes.write_numbers(&client, 3000).await;
    let writers = client.rows("CREATE TABLE t PARTITION BY (k) AS SELECT * FROM numbers.csv").await;
    let names: Vec<_> = writers.iter().map(|row| row.split('|').next().unwrap()).collect();
    assert_eq!(names, ["1_0", "1_1", "1_2", "1_3", "1_4", "1_5"]);
    assert!(writers.iter().all(|row| !row.ends_with("|0")), "{writers:?}");
    let manifests = std::fs::read_dir(nodes[0].root().join("t/_kiri")).unwrap();
    let manifests = manifests.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(manifests.filter(|name| name.starts_with("manifest")).count(), 1);

    let other = nodes[2].connect().await;
    client.run("BEGIN").await;
    client.spread_plan("INSERT INTO t SELECT * FROM numbers.csv").await;
    client.run("INSERT INTO t SELECT * FROM numbers.csv").await;
    client.spread_plan(TOTALS).await;
    assert_eq!(client.rows(TOTALS).await, ["6000|9003000"]);
    assert_eq!(other.rows(TOTALS).await, ["3000|4501500"]);
    client.run("COMMIT; DELETE FROM t WHERE id IN (SELECT id FROM numbers.csv WHERE id > 1)").await;
    assert_eq!(other.rows(TOTALS).await, ["2|2"]);
}

#[tokio::test]
async fn a_key_can_be_kept_on_one_writer() {
    let (nodes, client) = Nodes::start().await;
    nodes.write_numbers(&client, 3000).await;
    client.run("SET hash_distribute = true").await;
    for (name, key) in [("t", ""), ("sorted", "SORTKEY (id)")] {
        client
            .run(&format!(
                "CREATE TABLE {name} PARTITION BY (k) {key} AS SELECT * FROM numbers.csv"
            ))
            .await;
        let files = format!("SELECT count(DISTINCT filename), count(*) FROM {name}");
        assert_eq!(client.rows(&files).await, ["7|3000"]);
    }
}

#[tokio::test]
async fn an_order_by_still_gives_one_file_in_order() {
    let (nodes, client) = Nodes::start().await;
    nodes.write_numbers(&client, 3000).await;
    client.run("CREATE TABLE t AS SELECT * FROM numbers.csv ORDER BY id DESC").await;
    assert_eq!(client.rows("SELECT id FROM t LIMIT 2").await, ["3000", "2999"]);
}

#[tokio::test]
async fn temporary_tables_stay_on_their_node() {
    let (nodes, client) = Nodes::start().await;
    nodes.write_numbers(&client, 3000).await;
    client.run("CREATE TEMPORARY TABLE t AS SELECT * FROM numbers.csv").await;
    assert_eq!(client.rows("SELECT count(*) FROM t JOIN numbers.csv USING (id)").await, ["3000"]);
}

#[tokio::test]
async fn workers_use_a_layout_and_their_telemetry_comes_back() {
    let (nodes, client) = Nodes::start().await;
    nodes.write_numbers(&client, 3000).await;
    let writers = client
        .rows("CREATE TABLE t SORTKEY PREDICATES (id % 10 = 3) AS SELECT * FROM numbers.csv")
        .await;
    assert_eq!(writers.iter().collect::<BTreeSet<_>>().len(), 3, "each node sorts its own rows");
    let query = format!("{TOTALS} WHERE id % 10 = 3");
    let plan = client.spread_plan(&format!("ANALYZE {query}")).await;
    assert!(plan.contains("layout=[") && plan.contains("layout_rows_skipped=2700"), "{plan}");
    assert_eq!(client.rows(&query).await, ["300|449400"]);

    client.spread_plan(&format!("{TOTALS} WHERE id % 100 = 7")).await;
    client.run(&format!("{TOTALS} WHERE id % 100 = 7")).await;
    let recorded = "SELECT scans, rows_scanned, rows_filtered FROM sys.scan_predicates WHERE predicate LIKE '%100%'";
    client.until(recorded, &["1|3000|2970"]).await;
}

#[tokio::test]
async fn one_node_at_a_time_sorts_a_table() {
    let (nodes, client) = Nodes::start().await;
    nodes.write_numbers(&client, 3000).await;
    client.run("CREATE TABLE t SORTKEY (id) AS SELECT * FROM numbers.csv").await;
    let clients = futures::future::join_all(nodes.iter().map(|node| node.connect())).await;
    futures::future::join_all(clients.iter().map(|client| client.run("VACUUM SORT t"))).await;
    assert_eq!(client.rows(TOTALS).await, ["3000|4501500"]);
    assert_eq!(client.rows("SELECT sorted_share, file_count FROM sys.layouts").await, ["1|1"]);
}
