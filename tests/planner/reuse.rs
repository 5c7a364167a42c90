//! A grouping that a query makes twice is done once, and two that differ are never confused.

use crate::support::Server;

#[tokio::test]
async fn only_the_same_grouping_is_shared() {
    let server = Server::start();
    let client = server.connect().await;
    let rows =
        "SELECT n % 10 AS k, n % 4 AS j, n AS a, n + 1 AS b FROM generate_series(1, 1000) g(n)";
    client.run(&format!("CREATE TABLE t AS {rows}; CREATE TABLE u AS {rows} LIMIT 500")).await;
    let first = "SELECT k, sum(a * 2) AS s FROM t WHERE a > 100 GROUP BY 1";
    for slice_target in [1, 100_000] {
        client.run(&format!("SET slice_target = {slice_target}")).await;
        for (from, to, is_shared) in [
            ("t", "t", true),
            ("FROM t", "FROM u", false),
            ("a * 2", "b * 2", false),
            ("a * 2", "a * 3", false),
            ("a * 2", "a + 2", false),
            ("a > 100", "b > 100", false),
            ("a > 100", "a > 101", false),
            ("sum(", "max(", false),
            ("SELECT k", "SELECT j", false),
            (" AS s", " FILTER (WHERE j > 0) AS s", false),
        ] {
            let second = first.replace(from, to);
            let most = client.rows(&format!("SELECT max(s) FROM ({second}) y")).await.remove(0);
            let gaps = |most: &str| format!("SELECT k, s - {most} FROM ({first}) x ORDER BY k");
            let query = gaps(&format!("(SELECT max(s) FROM ({second}) y)"));
            assert_eq!(client.rows(&query).await, client.rows(&gaps(&most)).await, "{query}");
            let plan = client.rows(&format!("EXPLAIN ANALYZE {query}")).await.join("\n");
            assert_eq!(plan.matches("bytes_scanned").count() == 1, is_shared, "{plan}");
        }
    }
}
