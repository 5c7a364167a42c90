use super::Pair;

const PARALLEL: &str = "SET max_per_node = 2; SET slice_target = 1";

/// Few rows, but wide. Half of `a` has the key -1 and half of `b` the key -2, and each has a
/// little of the other's. Some keys are NULL, and some have no partner.
fn tables(rows: usize, pad: usize) -> String {
    let table = |name, rows, heavy, rare, step| {
        format!(
            "CREATE VIEW {name} AS SELECT n, repeat(md5(n::text), {pad}) AS pad, \
                 CASE WHEN n % 2 = 0 THEN {heavy} WHEN n < 4 THEN {rare} \
                      WHEN n % 25 <> 0 THEN n * {step} / 4 END AS k \
             FROM generate_series(1, {rows}) g(n);"
        )
    };
    table("a", rows, -1, -2, 2) + &table("b", rows * 5 / 4, -2, -1, 3)
}

/// Each kind of join, with either table first, so that each side of each is the inner one once.
fn queries(condition: &str) -> Vec<String> {
    let pairs = "SELECT count(*), count(x.n), count(y.n), sum(x.n * 7 + y.n), sum(x.n), sum(y.n), \
                 sum(ascii(x.pad)), sum(ascii(y.pad))";
    let kept = "SELECT count(*), sum(x.n), sum(ascii(x.pad))";
    let mut all = Vec::new();
    for (x, y) in [("a", "b"), ("b", "a")] {
        for kind in ["INNER", "LEFT", "FULL"] {
            all.push(format!("{pairs} FROM {x} x {kind} JOIN {y} y ON {condition}"));
        }
        for test in ["EXISTS", "NOT EXISTS", "x.n % 10 = 0 OR EXISTS"] {
            all.push(format!(
                "{kept} FROM {x} x WHERE {test} (SELECT 1 FROM {y} y WHERE {condition})"
            ));
        }
    }
    all
}

#[tokio::test]
async fn every_hash_join_spills() {
    let pair =
        Pair::start("1MB", &format!("{} SET enable_mergejoin = false", tables(800, 20))).await;
    for options in
        ["SET max_per_node = 1", &format!("{PARALLEL}; SET enable_broadcast_join = false")]
    {
        pair.run(options).await;
        for sql in queries("x.k = y.k AND x.pad < y.pad") {
            pair.spills("HashJoin", &sql).await;
        }
    }
    let sql = "SELECT count(*), sum(x.n * y.n) FROM a x JOIN b y \
               ON nullif(x.pad, repeat(md5('7'), 20)) IS NOT DISTINCT FROM nullif(y.pad, repeat(md5('9'), 20))";
    assert_eq!(pair.spills("HashJoin", sql).await, ["799|170986733"]);
}

#[tokio::test]
async fn a_broadcast_spills_when_the_estimate_was_wrong() {
    // Each filter is thought to pass a part of the rows, and they all pass.
    let setup = format!(
        "{PARALLEL}; \
         CREATE TABLE facts AS SELECT n, n % 30000 AS k FROM generate_series(1, 40000) g(n); \
         CREATE VIEW few AS SELECT n AS k, md5(n::text) AS pad, ARRAY[md5(n::text)] AS list \
         FROM generate_series(1, 20000) g(n) WHERE n % 1 = 0 AND n * 0 = 0 AND n / 99999 = 0"
    );
    let pair = Pair::start("2MB", &setup).await;
    let select = "SELECT count(*), count(pad), sum(n), max(pad), min(list[1]) FROM facts";
    let sql = format!("{select} JOIN few USING (k)");
    assert!(
        pair.tight.rows(&format!("EXPLAIN {sql}")).await.join("").contains("BroadcastExchange")
    );
    assert!(pair.spills("HashJoin", &sql).await[0].starts_with("30000|30000|550015000|"));
    pair.spills("HashJoin", &format!("{select} LEFT JOIN few USING (k)")).await;
    let first = "SELECT count(pad) FROM (SELECT pad FROM facts JOIN few USING (k) LIMIT 5) t";
    assert_eq!(pair.agree(first).await, ["5"]);
    // No sort follows this join, since it keeps the order of its outer side.
    pair.run("SET max_per_node = 1; SET enable_join_reorder = false; SET enable_mergejoin = false")
        .await;
    let ordered =
        "SELECT n, pad FROM generate_series(1, 40000) g(n) JOIN few ON k = n % 30000 ORDER BY n";
    assert_eq!(pair.spills("HashJoin", ordered).await.len(), 30000);
    pair.run(&format!("{PARALLEL}; SET enable_hashjoin = false; SET enable_mergejoin = true"))
        .await;
    pair.spills("MergeJoin", &sql).await;
}

#[tokio::test]
async fn not_in_minds_null_when_it_spills() {
    let pair = Pair::start("1MB", &format!("{} {PARALLEL}", tables(800, 20))).await;
    let count = async |condition: &str| {
        let sql = format!(
            "SELECT count(pad), count(k) FROM a WHERE k NOT IN (SELECT k FROM b WHERE {condition})"
        );
        pair.spills("HashJoin", &sql).await.remove(0)
    };
    assert_eq!(count("n > 0").await, "0|0");
    assert_eq!(count("n % 2 > 2").await, "800|784");
    assert_eq!(count("n = 1").await, "384|384");
    count("k IS NOT NULL").await;
}

#[tokio::test]
async fn every_nested_loop_spills() {
    let pair = Pair::start("1MB", &format!("{} {PARALLEL}", tables(60, 300))).await;
    for sql in queries("x.k > y.k + 9 AND x.pad < y.pad") {
        pair.spills("NestedLoopJoin", &sql).await;
    }
    let sql = "SELECT count(*), sum(length(a.pad) + length(b.pad)) FROM a, b";
    assert_eq!(pair.spills("NestedLoopJoin", sql).await, ["4500|86400000"]);
}
