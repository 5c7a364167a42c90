//! Large values cannot spill.

use crate::support::Server;

#[tokio::test]
async fn values_that_would_not_fit_are_not_made() {
    let server = Server::start_with(&["--memory-limit", "16MB"]);
    let client = server.connect().await;
    let long = "repeat('a', 100000)";
    let mut statements = vec![
        "SELECT generate_series(1, 2000000000)".to_owned(),
        "SELECT generate_series(1, n * 100000000) FROM generate_series(1, 3) g(n)".into(),
        "SELECT generate_series(timestamp '2000-01-01', timestamp '2100-01-01', interval '1 second')".into(),
        "SELECT generate_series(timestamp '2000-01-01', timestamp '9000-01-01', interval '1 second')".into(),
        "WITH RECURSIVE r(s) AS (SELECT 'a'::text UNION ALL SELECT s || s FROM r) SELECT count(*) FROM r".into(),
        "WITH RECURSIVE r(a) AS (SELECT ARRAY[1] UNION ALL SELECT a || a FROM r) SELECT count(*) FROM r".into(),
        "SELECT array_agg(n) OVER () FROM generate_series(1, 9000) g(n)".into(),
        "SELECT string_agg(n::text, ',') OVER (ORDER BY n) FROM generate_series(1, 9000) g(n)".into(),
        "SELECT n % 2, array_agg(n) FROM generate_series(1, 5000000) g(n) GROUP BY 1".into(),
        "SELECT array_agg(repeat(n::text, 50)) FROM generate_series(1, 200000) g(n) GROUP BY n % 2".into(),
    ];
    for aggregate in [
        "array_agg(n)",
        "string_agg(n::text, repeat(',', 100))",
        "array_agg(repeat(n::text, 50))",
        "json_agg(n)",
        "median(n)",
    ] {
        statements.push(format!("SELECT {aggregate} FROM generate_series(1, 2000000000) g(n)"));
    }
    for call in [
        "repeat('ab', 1000000000)".to_owned(),
        "repeat('ab', n * 1000)".into(),
        "lpad('a', 2000000000)".into(),
        "rpad('a', n * 1000, 'b')".into(),
        format!("replace({long}, 'a', {long})"),
        format!("regexp_replace({long}, 'a', {long}, 'g')"),
        format!("regexp_replace({long}, '.*', repeat('\\&', 100000))"),
        format!("format(repeat('%1$s', 100000), {long})"),
        format!("array_to_string(string_to_array({long}, NULL), {long})"),
        format!("{long} || n"),
        format!("concat({long}, n)"),
        format!("concat_ws({long}, n, n)"),
        format!("ARRAY[{long}, n::text]::text"),
        "string_to_array(repeat(',', 1000000), ',')::text".into(),
        "regexp_split_to_array(repeat(',', 1000000), ',')::text".into(),
    ] {
        statements.push(format!("SELECT max(length({call})) FROM generate_series(1, 5000) g(n)"));
    }
    for sql in statements {
        client.fails(&sql, "53200", "out of memory").await;
    }
    let sql = "SELECT length(repeat('神', 500000)), repeat('a', -1), repeat(NULL, 2), repeat('a', NULL), lpad('a', -1), rpad('a', 3, 'b')";
    assert_eq!(client.rows(sql).await, ["500000||NULL|NULL||abb"]);
}

#[tokio::test]
async fn values_that_fit_a_few_at_a_time_are_made_so() {
    let server = Server::start_with(&["--memory-limit", "16MB"]);
    let client = server.connect().await;
    let rows = "generate_series(1, 2000) g(n)";
    let list = "(SELECT array_agg(m) FROM generate_series(1, 100000) h(m))";
    for (sql, answer) in [
        (format!("SELECT count(*), sum(m) FROM (SELECT generate_series(1, n) AS m FROM {rows}) t"), "2001000|1335334000"),
        (format!("SELECT count(*) FROM (SELECT n, generate_series(1, 100000) FROM {rows} LIMIT 250000) t"), "250000"),
        (format!("SELECT sum(a[n]) FROM {rows}, {list} l(a)"), "2001000"),
        (
            "SELECT count(m), count(k), sum(a[m]) FROM (SELECT a, unnest(a) AS m, unnest(a[1:9000]) AS k \
             FROM (SELECT array_agg(m) FROM generate_series(1, 20000) h(m)) l(a)) t".into(),
            "20000|9000|200010000",
        ),
    ] {
        assert_eq!(client.rows(&sql).await, [answer], "{sql}");
    }
    // Without the smaller batches, the last three would each take over a gigabyte.
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < 500_000, "{peak}");
}

#[tokio::test]
async fn concatenations_are_told_apart() {
    let server = Server::start();
    let sql = "SELECT a || b, b || a, max(a || '!'), max(b || '!') FROM (VALUES ('x', 'y'), ('x', 'y'), ('', 'xy'), (NULL, 'z')) t(a, b) \
               GROUP BY a || b, b || a ORDER BY a || b, b || a";
    assert_eq!(
        server.connect().await.rows(sql).await,
        ["xy|xy|!|xy!", "xy|yx|x!|y!", "NULL|NULL|NULL|z!"]
    );
}
