//! Row estimates, with and without `ANALYZE`.

use super::{explain_as, star};
use crate::support::{Client, Server};

async fn estimate(client: &Client, query: &str) -> f64 {
    let text = explain_as(client, "INCLUDING ALL ATTRIBUTES", query).await.0;
    text.split("rowcount = ").nth(1).unwrap().split(',').next().unwrap().parse().unwrap()
}

async fn assert_within(factor: f64, client: &Client, query: &str) {
    let rows: f64 =
        client.rows(&format!("SELECT count(*) FROM ({query}) q")).await[0].parse().unwrap();
    let estimate = estimate(client, query).await;
    assert!(
        (rows / factor..=rows * factor).contains(&estimate),
        "{estimate} for {rows} rows: {query}"
    );
}

/// The first rows are no guide to the rest: all are `early`, and no code repeats among them.
fn skewed(rows: usize) -> String {
    let row = |n: usize| {
        format!(
            "{},{},{:06}x\n",
            100_000 + n,
            if n < rows / 4 { "early" } else { "later" },
            n % 15_000
        )
    };
    (0..rows).fold("id,stage,code\n".to_owned(), |text, n| text + &row(n))
}

#[tokio::test]
async fn text_and_json_are_estimated_from_samples() {
    let server = Server::start();
    let city = |n: usize| ["Nara", "Kobe", "Kobe", "Otsu", "Kobe"][n % 5];
    server.write(
        "t.csv",
        (0..40_000).fold("id,city,score\n".to_owned(), |text, n| {
            text + &format!("{},{},{:03}x\n", 100_000 + n, city(n), n * 7 % 1000)
        }),
    );
    server.write(
        "t.json",
        (0..20_000)
            .map(|n| format!("{{\"id\": {}, \"city\": \"{}\"}}\n", 100_000 + n, city(n)))
            .collect::<String>(),
    );
    let client = server.connect().await;
    for query in [
        "SELECT * FROM t.csv",
        "SELECT * FROM t.json",
        "SELECT * FROM t.csv WHERE city = 'Kobe'",
        "SELECT * FROM t.json WHERE lower(city) LIKE '%ar%'",
        "SELECT * FROM t.csv WHERE score BETWEEN '200' AND '450'",
        "SELECT columns[0] FROM t.csv WHERE columns[1] IN ('Nara', 'Otsu')",
        "SELECT city FROM t.csv GROUP BY city",
        "SELECT 1 FROM t.csv a JOIN t.json b ON a.id = b.id",
    ] {
        assert_within(1.3, &client, query).await;
    }
}

#[tokio::test]
async fn stored_tables_and_bare_parquet_files_are_estimated() {
    let (server, client) = star().await;
    client.run("SET slice_target = 1000000; CREATE TABLE ordered AS SELECT n AS id, n / 4 AS parent FROM generate_series(1, 200000) g(n)").await;
    std::fs::copy(server.root().join("ordered/0_0_0.parquet"), server.root().join("bare.parquet"))
        .unwrap();
    for query in [
        "SELECT * FROM fact WHERE day IN (1, 2) AND k < 100",
        "SELECT * FROM fact JOIN dim ON k = key WHERE name LIKE 'name 7%'",
        "SELECT k FROM fact GROUP BY k",
        "SELECT * FROM bare.parquet WHERE id > 150000",
        "SELECT parent FROM bare.parquet GROUP BY parent",
    ] {
        assert_within(1.5, &client, query).await;
    }
}

#[tokio::test]
async fn analyze_lasts_until_the_files_change() {
    let mut server = Server::start();
    server.write("t.csv", skewed(60_000));
    let (later, codes) =
        ("SELECT * FROM t.csv WHERE stage = 'later'", "SELECT DISTINCT code FROM t.csv");
    let client = server.connect().await;
    assert!(estimate(&client, later).await < 1000.0 && estimate(&client, codes).await > 40_000.0);
    assert_eq!(
        client.rows("ANALYZE TABLE t.csv COMPUTE STATISTICS").await,
        ["t|Collected statistics for table t.csv: 60000 rows."]
    );

    server.restart();
    let client = server.connect().await;
    assert_eq!(
        client.rows("REFRESH TABLE METADATA t.csv").await,
        ["t|Successfully updated metadata for table t.csv."]
    );
    for query in [later, codes, "SELECT * FROM t.csv WHERE id >= 130000"] {
        assert_within(1.1, &client, query).await;
    }

    server.write("t.csv", skewed(40_000));
    assert!(estimate(&client, later).await < 1000.0);
    assert_eq!(client.rows("SELECT count(*), max(id) FROM t.csv").await, ["40000|139999"]);
    assert!(client.rows("ANALYZE t.csv (stage)").await.is_empty());
    assert_within(1.1, &client, later).await;
    assert_eq!(client.error("ANALYZE t.csv (nope)").await.code().code(), "42703");
    assert_eq!(client.error("ANALYZE nope").await.code().code(), "42P01");
}
