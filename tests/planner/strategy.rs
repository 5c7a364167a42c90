//! Golden plans, each beside its rows and its near miss.

use super::{explain, explain_as, star};
use crate::support::{Client, Server};

const STAR: &str = "SELECT count(*), min(name) FROM fact JOIN dim ON k = key";

/// The joins, exchanges, sorts and scans of a plan, with a scan reduced to its table.
async fn outline(client: &Client, query: &str) -> String {
    let step = |line: &str| {
        let (name, rest) =
            line[5..].trim_start().split_once('(').unwrap_or((line[5..].trim_start(), ""));
        let is_shown = name.ends_with("Join")
            || ["BroadcastExchange", "HashToRandomExchange", "Sort"].contains(&name);
        match rest.split_once("[[dfs, ") {
            Some((_, table)) => table.split(']').next().map(String::from),
            None => is_shown.then(|| name.to_owned()),
        }
    };
    explain(client, query).await.lines().filter_map(step).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn the_whole_text_of_a_plan() {
    let (_server, client) = star().await;
    let query = "SELECT count(*) FROM fact JOIN dim ON k = key WHERE name LIKE '%7'";
    assert_eq!(client.rows(query).await, ["20000"]);
    assert_eq!(
        explain_as(&client, "EXCLUDING ATTRIBUTES", query).await.0,
        "00-00    Screen
00-01      StreamAgg
00-02        UnionExchange
01-01          StreamAgg
01-02            HashJoin
01-04              Scan
01-03              BroadcastExchange
02-01                Scan
"
    );
    let text = explain(&client, query).await;
    assert!(text.contains("HashJoin(condition=[=(k, key)], joinType=[inner])"), "{text}");
    assert!(text.contains("numFiles=1, numRowGroups=1, filter=LIKE(name, '%7'), columns=[`key`, `name`], files=[/dim/0_0_0.parquet]"), "{text}");

    let logical = explain_as(&client, "WITHOUT IMPLEMENTATION", query).await.0;
    assert!(
        logical.starts_with("DrillScreenRel\n")
            && logical.contains("DrillJoinRel(condition=[=(k, key)]")
            && !logical.contains("Exchange"),
        "{logical}"
    );

    let all = explain_as(&client, "INCLUDING ALL ATTRIBUTES", query).await.0;
    let parts = [
        " : rowcount = ",
        ", cumulative cost = {",
        " rows, ",
        " cpu, ",
        " io, ",
        " network, ",
        " memory}, id = ",
    ];
    assert!(all.lines().all(|line| parts.iter().all(|part| line.contains(part))), "{all}");
    assert!(all.contains("alternative = [distributed would cost "), "{all}");

    let analyzed = client.rows(&format!("EXPLAIN ANALYZE {query}")).await;
    let join = analyzed.iter().find(|line| line.contains("HashJoin")).unwrap();
    assert!(
        join.contains("(cost=") && join.contains("(actual time=") && join.contains(" rows=20000)"),
        "{join}"
    );
    assert!(analyzed.last().unwrap().starts_with("Execution Time: "));
    assert!(!client.rows(&format!("EXPLAIN {query}")).await.concat().contains("actual"));
}

#[tokio::test]
async fn options_choose_the_distribution_and_the_algorithm() {
    let (_server, client) = star().await;
    let (broadcast, distributed) = (
        "HashJoin fact BroadcastExchange dim",
        "HashJoin HashToRandomExchange fact HashToRandomExchange dim",
    );
    for (options, plan, alternative) in [
        ("", broadcast, "distributed would cost"),
        ("SET broadcast_threshold = 1001", broadcast, "distributed would cost"),
        (
            "SET broadcast_threshold = 1000",
            distributed,
            "broadcast ruled out by planner.broadcast_threshold = 1000",
        ),
        ("SET broadcast_factor = 2", broadcast, "distributed would cost"),
        ("SET broadcast_factor = 10000", distributed, "broadcast would cost"),
        (
            "SET enable_broadcast_join = false",
            distributed,
            "broadcast ruled out by planner.enable_broadcast_join = false",
        ),
        (
            "SET enable_hashjoin = false",
            "MergeJoin Sort fact BroadcastExchange Sort dim",
            "distributed would cost",
        ),
        (
            "SET enable_hashjoin = false; SET enable_broadcast_join = false",
            "MergeJoin Sort HashToRandomExchange fact Sort HashToRandomExchange dim",
            "ruled out",
        ),
        ("SET slice_target = 1000000", "HashJoin fact dim", "would cost"),
        ("SET planner.width.max_per_node = 1", "HashJoin fact dim", "would cost"),
    ] {
        client.run(&format!("RESET ALL; SET planner.width.max_per_node = 2; {options}")).await;
        assert_eq!(outline(&client, STAR).await, plan, "{options}");
        assert!(
            explain_as(&client, "INCLUDING ALL ATTRIBUTES", STAR).await.0.contains(alternative),
            "{options}"
        );
        assert_eq!(client.rows(STAR).await, ["200000|name 0"], "{options}");
    }
}

#[tokio::test]
async fn a_side_whose_rows_are_kept_is_never_broadcast() {
    let (_server, client) = star().await;
    for (query, plan, rows) in [
        (
            "SELECT count(*) FROM fact LEFT JOIN dim ON k = key",
            "HashJoin fact BroadcastExchange dim",
            "200000",
        ),
        (
            "SELECT count(*) FROM dim RIGHT JOIN fact ON k = key",
            "HashJoin fact BroadcastExchange dim",
            "200000",
        ),
        (
            "SELECT count(*) FROM dim LEFT JOIN fact ON k = key",
            "HashJoin HashToRandomExchange fact HashToRandomExchange dim",
            "200000",
        ),
        (
            "SELECT count(*) FROM dim FULL JOIN fact ON k = key",
            "HashJoin HashToRandomExchange fact HashToRandomExchange dim",
            "200000",
        ),
        (
            "SELECT count(*) FROM fact WHERE k IN (SELECT key FROM dim WHERE key < 5)",
            "HashJoin fact BroadcastExchange dim",
            "1000",
        ),
    ] {
        assert_eq!(outline(&client, query).await, plan, "{query}");
        assert_eq!(client.rows(query).await, [rows], "{query}");
    }
}

#[tokio::test]
async fn a_join_runs_when_the_options_leave_it_no_way() {
    let (_server, client) = star().await;
    client
        .run("SET slice_target = 1; SET enable_hashjoin = false; SET enable_mergejoin = false")
        .await;
    let equal = "SELECT count(*) FROM dim JOIN days.csv ON key = day";
    assert_eq!(outline(&client, equal).await, "NestedLoopJoin dim BroadcastExchange days.csv");
    client.run("SET enable_nestedloopjoin = false; SET enable_broadcast_join = false").await;
    assert_eq!(client.rows(equal).await, ["10"]);
    assert_eq!(client.rows("SELECT count(*) FROM dim JOIN days.csv ON key < day").await, ["45"]);
    assert_eq!(
        client.rows("SELECT count(*) FROM dim WHERE key NOT IN (SELECT day FROM days.csv)").await,
        ["990"]
    );
}

#[tokio::test]
async fn the_order_of_the_from_list_does_not_matter() {
    let (_server, client) = star().await;
    let query = |from| {
        format!(
            "SELECT count(*) FROM {from} WHERE k = key AND fact.day = d.day AND kind = 'holiday'"
        )
    };
    for from in ["fact, dim, days.csv d", "dim, days.csv d, fact", "days.csv d, fact, dim"] {
        assert_eq!(
            outline(&client, &query(from)).await,
            "HashJoin HashJoin fact BroadcastExchange days.csv BroadcastExchange dim",
            "{from}"
        );
        assert_eq!(client.rows(&query(from)).await, ["20000"]);
    }
    client.run("SET enable_join_reorder = false").await;
    assert_eq!(
        outline(&client, &query("fact, dim, days.csv d")).await,
        "HashJoin HashJoin fact BroadcastExchange dim BroadcastExchange days.csv"
    );
}

#[tokio::test]
async fn many_tables_are_joined_without_a_cross_product() {
    let server = Server::start();
    server.write(
        "t.csv",
        (0..30).fold("a,b\n".to_owned(), |text, row| text + &format!("{row},{}\n", (row + 1) % 30)),
    );
    let client = server.connect().await;
    for count in [12, 20] {
        // Even tables first, so that no two neighbours in the list share a key.
        let tables = (0..count)
            .step_by(2)
            .chain((1..count).step_by(2))
            .map(|n| format!("t.csv t{n}"))
            .collect::<Vec<_>>()
            .join(", ");
        let chain =
            (1..count).map(|n| format!("t{}.b = t{n}.a", n - 1)).collect::<Vec<_>>().join(" AND ");
        let query =
            format!("SELECT t0.a, t{}.b FROM {tables} WHERE {chain} AND t0.a < 2", count - 1);
        assert_eq!(outline(&client, &query).await.matches("HashJoin").count(), count - 1);
        assert_eq!(client.sorted(&query).await, [format!("0|{count}"), format!("1|{}", count + 1)]);
    }
}

#[tokio::test]
async fn a_filter_on_a_dimension_skips_partitions_of_the_facts() {
    let (_server, client) = star().await;
    let query =
        "SELECT count(*) FROM fact JOIN days.csv d ON fact.day = d.day WHERE kind = 'holiday'";
    for (pruning, read) in [(true, "rows=20000 "), (false, "rows=200000 ")] {
        client.run(&format!("SET enable_pruning = {pruning}")).await;
        let lines = client.rows(&format!("EXPLAIN (ANALYZE, COSTS OFF) {query}")).await;
        let scan = lines.iter().find(|line| line.contains("[dfs, fact]")).unwrap();
        assert!(scan.contains(read) && scan.contains("morsels_skipped=9") == pruning, "{scan}");
        assert_eq!(client.rows(query).await, ["20000"]);
    }
}

#[tokio::test]
async fn a_scan_shows_the_files_left_after_pruning() {
    let (server, client) = star().await;
    for (condition, files, rows) in [
        ("day = 3", 1, "20000"),
        ("day % 5 = 3", 2, "40000"),
        ("day = 3 OR k = 4", 5, "20200"),
        ("id > 200000", 0, "0"),
    ] {
        let query = format!("SELECT count(*) FROM fact WHERE {condition}");
        let text = explain(&client, &query).await;
        assert!(
            text.contains(&format!("numFiles={files},"))
                && text.matches(".parquet").count() == files,
            "{text}"
        );
        assert_eq!(client.rows(&query).await, [rows]);
    }
    assert!(
        explain(&client, "CREATE TABLE copy PARTITION BY (day) AS SELECT * FROM fact")
            .await
            .contains("Writer(format=[parquet], partitionBy=[day])")
    );
    assert!(!server.root().join("copy").exists());
}

#[tokio::test]
async fn one_round_of_a_recursion_skips_nothing_for_the_next() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE edge PARTITION BY (a) AS SELECT n % 10 AS a, n + 1 AS b FROM generate_series(0, 999) g(n)").await;
    let query = "WITH RECURSIVE t(n) AS (SELECT 0 UNION ALL SELECT b FROM edge JOIN t ON a = n AND b % 1000 = n + 1) SELECT max(n) FROM t";
    assert_eq!(client.rows(query).await, ["10"]);
}

#[tokio::test]
async fn a_small_union_keeps_the_order_of_its_arms() {
    let server = Server::start();
    server.write("t.csv", "a\n1\n2\n");
    let client = server.connect().await;
    let query = "SELECT a FROM t.csv UNION ALL SELECT 3 UNION ALL SELECT a * 4 FROM t.csv";
    assert_eq!(client.rows(query).await, ["1", "2", "3", "4", "8"]);
    assert_eq!(client.rows(&format!("{query} LIMIT 2 OFFSET 1")).await, ["2", "3"]);
    assert!(!explain(&client, query).await.contains("Exchange"));
}
