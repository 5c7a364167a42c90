//! Joins whose fragments are asked for rows in turn, as below a small union, or not at all.

use crate::support::Server;

#[tokio::test]
async fn a_join_of_a_union_ends_at_any_width() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE TABLE t AS SELECT nullif(n, 9) AS a FROM generate_series(1, 9) g(n);
             CREATE TABLE one AS SELECT * FROM t WHERE a = 2;
             CREATE TABLE nothing AS SELECT * FROM t WHERE a = 0;
             SET statement_timeout = '20s'",
        )
        .await;
    let both = "(SELECT a FROM t UNION ALL SELECT a + 1 FROM t) u";
    let filled = "(SELECT a, CASE WHEN a < a + 1 THEN a + 1 ELSE 2 END AS b FROM t) f";
    for slice_target in [1, 100_000] {
        client.run(&format!("SET slice_target = {slice_target}")).await;
        for (query, rows) in [
            (format!("SELECT a FROM {both} JOIN one USING (a)"), &["2", "2"][..]),
            (format!("SELECT a FROM {both} WHERE a IN (SELECT a FROM nothing)"), &[]),
            (format!("SELECT count(one.a) FROM one RIGHT JOIN {both} USING (a)"), &["2"]),
            (format!("SELECT b FROM {filled} WHERE b < 3 GROUP BY a, b"), &["2", "2"]),
        ] {
            assert_eq!(client.sorted(&query).await, rows, "{query}");
        }
    }
}

#[tokio::test]
async fn a_broadcast_join_ends_though_some_of_its_fragments_are_never_asked() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(
            "CREATE TABLE big AS SELECT n AS a FROM generate_series(1, 300000) g(n);
             CREATE TABLE few AS SELECT * FROM big WHERE a < 20;
             CREATE TABLE one AS SELECT * FROM big WHERE a = 2;
             SET statement_timeout = '60s'; SET planner.width.max_per_node = 4",
        )
        .await;
    let x = "(SELECT a, c FROM (SELECT a, count(*) c FROM big GROUP BY a) g JOIN few USING (a)) x";
    assert_eq!(client.rows(&format!("SELECT * FROM one LEFT JOIN {x} USING (a)")).await, ["2|1"]);
    let absent =
        format!("SELECT count(*) FROM one WHERE NOT EXISTS (SELECT FROM {x} WHERE a = one.a)");
    assert_eq!(client.rows(&absent).await, ["0"]);
}
