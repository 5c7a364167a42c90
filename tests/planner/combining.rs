//! Groups that are few, ascending, many, or one after the other, against a plain count.

use std::collections::BTreeMap;

use crate::support::Server;

const ROWS: i64 = 60_000;

#[tokio::test]
async fn groups_come_out_whole_however_their_keys_arrive() {
    type Key = fn(i64) -> Option<i64>;
    let keys: [(&str, Key); 6] = [
        ("nullif(n % 5, 3)", |n| Some(n % 5).filter(|key| *key != 3)),
        ("n / 7 - 4000", |n| Some(n / 7 - 4000)),
        ("n / 3 % 9000", |n| Some(n / 3 % 9000)),
        ("n * 7919 % 10007", |n| Some(n * 7919 % 10007)),
        ("CASE WHEN n < 30000 THEN n % 3 ELSE n % 5000 END", |n| {
            Some(if n < 30000 { n % 3 } else { n % 5000 })
        }),
        ("CASE WHEN n < 50000 THEN n / 2 END", |n| (n < 50000).then_some(n / 2)),
    ];
    let server = Server::start();
    let client = server.connect().await;
    for (sql, key) in keys {
        // All rows, those with a value, their sum and the greatest.
        let mut groups = BTreeMap::<_, [i64; 4]>::new();
        for n in 1..=ROWS {
            let [rows, values, sum, most] = groups.entry(key(n)).or_default();
            (*rows, *values, *sum, *most) =
                (*rows + 1, *values + i64::from(n % 11 > 0), *sum + n, n);
        }
        let line = |(key, [rows, values, sum, most]): (Option<i64>, [i64; 4])| {
            format!("{}|{rows}|{values}|{sum}|{most}", key.map_or("NULL".into(), |k| k.to_string()))
        };
        let mut expected: Vec<_> = groups.into_iter().map(line).collect();
        expected.sort();
        client
            .run(&format!(
                "DROP TABLE IF EXISTS t; SET planner.width.max_per_node = 1;
                 CREATE TABLE t AS SELECT n, k, k::int AS narrow, k::text AS short,
                   'a text that is not inline ' || k AS long, nullif(n % 11, 0) AS v
                 FROM (SELECT n, {sql} AS k FROM generate_series(1::bigint, {ROWS}) g(n)) s;
                 SET planner.width.max_per_node = 2; SET slice_target = 1"
            ))
            .await;
        for (shown, by) in [("k", "k"), ("narrow", "narrow"), ("short", "long, short, narrow")] {
            let query =
                format!("SELECT {shown}, count(*), count(v), sum(n), max(n) FROM t GROUP BY {by}");
            assert!(client.sorted(&query).await == expected, "{sql}: {query}");
        }
    }
}
