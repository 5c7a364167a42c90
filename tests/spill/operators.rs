use super::Pair;

const TABLE: &str = "SET max_per_node = 2; SET slice_target = 1; \
    CREATE TABLE t AS SELECT n, n % 3 AS few, nullif(n % 5000, 7) AS many, md5(n::text) AS name \
    FROM generate_series(1, 40000) g(n)";

#[tokio::test]
async fn sorts_spill() {
    let pair = Pair::start("1MB", TABLE).await;
    let sorted = "SELECT n, ARRAY[name], many FROM t ORDER BY many DESC NULLS LAST, name";
    assert_eq!(pair.spills("Sort", sorted).await.len(), 40000);
    pair.spills("TopN", "SELECT n FROM t ORDER BY name LIMIT 3 OFFSET 30000").await;
    let wide = "SELECT n, length(pad) FROM (SELECT n, repeat(md5(n::text), 1000) AS pad \
                FROM generate_series(1, 60) g(n)) w ORDER BY pad";
    pair.spills("Sort", wide).await;
}

#[tokio::test]
async fn groups_and_distinct_aggregates_spill() {
    let pair = Pair::start("4MB", &format!("{TABLE}; SET max_per_node = 1")).await;
    pair.spills(
        "HashAgg",
        "SELECT name, count(*), max(n) FROM t GROUP BY 1 ORDER BY 3 DESC LIMIT 5",
    )
    .await;
    let lists = "SELECT count(a), sum(cardinality(a)), max(a[1]) > 'f' FROM \
                 (SELECT array_agg(name) FILTER (WHERE many > 9) AS a FROM t GROUP BY n % 20000) g";
    assert_eq!(pair.agree(lists).await, ["19960|39920|t"]);
    // A batch of these groups is large.
    let pair = Pair::start("16MB", &format!("{TABLE}; SET max_per_node = 1")).await;
    let all = "count(*), count(DISTINCT name), count(DISTINCT many), sum(DISTINCT many), min(name), \
               count(DISTINCT name) FILTER (WHERE n > 100), count(*) FILTER (WHERE n > 100)";
    let rows = pair.spills("HashAgg", &format!("SELECT {all} FROM t")).await;
    assert!(rows[0].starts_with("40000|40000|4999|12497493|") && rows[0].ends_with("|39900|39900"));
    pair.run("SET max_per_node = 2").await;
    pair.agree("SELECT nullif(few, 1), avg(n), count(DISTINCT name) FROM t GROUP BY 1 ORDER BY 1")
        .await;
    let none = format!("SELECT {all} FROM t WHERE n % 2 > 2");
    assert_eq!(pair.agree(&none).await, ["0|0|0|NULL|NULL|0|0"]);
    let sql = "SELECT sum(c) FROM (SELECT count(*) + count(DISTINCT name) AS c FROM t WHERE n % 100 = 0) s";
    let plan = pair.tight.rows(&format!("EXPLAIN PLAN FOR {sql}")).await.remove(0);
    let json = &plan[plan.find("|{").unwrap() + 1..];
    assert_eq!(pair.tight.rows(&format!("EXECUTE PLAN $plan${json}$plan$")).await, ["800"]);
}

#[tokio::test]
async fn windows_spill() {
    let pair = Pair::start("4MB", TABLE).await;
    let over = |call: &str| {
        format!(
            "SELECT sum(n * w), count(w), max(name) FROM (SELECT *, ({call})::bigint AS w FROM t) s"
        )
    };
    for call in ["sum(n) OVER (PARTITION BY few)", "count(*) FILTER (WHERE name > '8') OVER ()"] {
        pair.spills("Window", &over(call)).await;
    }
    // It holds some bytes for each row of its partition, and two such would not always fit.
    pair.run("SET max_per_node = 1").await;
    pair.spills("Window", &over("ntile(7) OVER (PARTITION BY few ORDER BY n)")).await;
    pair.run("SET max_per_node = 2").await;
    // Each window against the same thing without one.
    for (call, plain) in [
        (
            "sum(n) OVER (PARTITION BY many)",
            "SELECT sum(s * s) FROM (SELECT sum(n) AS s FROM t GROUP BY many) g",
        ),
        (
            "row_number() OVER (PARTITION BY few ORDER BY n)",
            "SELECT sum(n::bigint * ((n + 2) / 3)) FROM t",
        ),
        (
            "lead(n) OVER (PARTITION BY many ORDER BY n)",
            "SELECT sum(n::bigint * (n + 5000)) FROM t WHERE n <= 35000",
        ),
        (
            "count(*) FILTER (WHERE name <> '') OVER (ORDER BY n)",
            "SELECT sum(n::bigint * n) FROM t",
        ),
    ] {
        let (found, expected) = (pair.tight.rows(&over(call)).await, pair.roomy.rows(plain).await);
        assert_eq!(found[0].split('|').next(), Some(&*expected[0]), "{call}");
    }
    let by_row = over("100 * percent_rank() OVER (ORDER BY name)");
    pair.tight.fails(&by_row, "53200", "out of memory").await;
}
