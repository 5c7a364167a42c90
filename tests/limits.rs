//! The server stays up, and says no clearly, whatever it is asked.

use tokio_postgres::NoTls;

use crate::support::files::serving;
use crate::support::{ENDLESS_WORK, Server, wait_until_busy};

#[tokio::test]
async fn generated_sql_runs_up_to_the_limits() {
    let (_server, client) = serving(&[]).await;
    let joined = |count, by: &str, part: fn(usize) -> String| {
        (0..count).map(part).collect::<Vec<_>>().join(by)
    };
    let nested = |depth| format!("SELECT {}1{}", "(".repeat(depth), ")".repeat(depth));
    let from = "FROM generate_series(1, 10) g(n)";
    for (sql, answer) in [
        (format!("SELECT max({}) {from}", joined(500, " + ", |_| "n".into())), "5000"),
        (
            format!(
                "SELECT count(*) {from} WHERE {}",
                joined(5000, " OR ", |n| format!("n = {}", 2 * n))
            ),
            "5",
        ),
        (
            format!(
                "SELECT count(*) {from} WHERE n IN ({})",
                joined(100_000, ", ", |n| (3 * n).to_string())
            ),
            "3",
        ),
        (
            format!(
                "SELECT sum(n) FROM ({}) t",
                joined(500, " UNION ALL ", |n| format!("SELECT {n} AS n"))
            ),
            "124750",
        ),
        (nested(200), "1"),
    ] {
        assert_eq!(client.rows(&sql).await, [answer]);
    }
    for sql in [nested(100_000), format!("SELECT {}", joined(100_000, " + ", |_| "1".into()))] {
        assert_eq!(client.error(&sql).await.code().code(), "54001");
    }
}

#[tokio::test]
async fn a_file_of_too_many_columns_is_refused() {
    let header: Vec<_> = (0..20_001).map(|n| format!("c{n}")).collect();
    let (_server, client) = serving(&[("wide.csvh", &header.join(","))]).await;
    client.fails("SELECT 1 FROM `wide.csvh`", "54000", "more than 20000 columns").await;
}

#[tokio::test]
async fn text_that_would_not_fit_in_memory_is_not_made() {
    let server = Server::start_with(&["--memory-limit", "64MB"]);
    let client = server.connect().await;
    for call in [
        "repeat('ab', 1000000000)",
        "repeat('ab', n * 1000)",
        "lpad('a', 2000000000)",
        "rpad('a', n * 1000, 'b')",
    ] {
        client
            .fails(
                &format!("SELECT max(length({call})) FROM generate_series(1, 5000) g(n)"),
                "53200",
                "out of memory",
            )
            .await;
    }
    let sql = "SELECT length(repeat('神', 1000000)), repeat('a', -1), repeat(NULL, 2), repeat('a', NULL), lpad('a', -1), rpad('a', 3, 'b')";
    assert_eq!(client.rows(sql).await, ["1000000||NULL|NULL||abb"]);
}

#[tokio::test]
async fn queries_wait_in_a_queue() {
    const SMALL: &str = "SELECT count(*) FROM generate_series(1, 3)";
    const LARGE: &str = "SELECT count(*) FROM generate_series(1, 200000)";
    let (server, client) = serving(&[]).await;
    for setting in ["enable = true", "large = 1", "threshold = 100000", "timeout_millis = 200"] {
        client.run(&format!("ALTER SYSTEM SET exec.queue.{setting}")).await;
    }
    let busy = server.connect().await;
    let cancel = busy.cancel_token();
    let others = async {
        let pid = server.pid();
        tokio::task::spawn_blocking(move || wait_until_busy(pid)).await.unwrap();
        client.run("SET exec.queue.enable = false").await;
        client.fails(LARGE, "57014", "queue of large queries").await;
        assert_eq!(client.rows(SMALL).await, ["3"]);
        client.run("ALTER SYSTEM SET exec.queue.threshold = 1; ALTER SYSTEM SET exec.queue.timeout_millis = 30000").await;
        assert_eq!(client.rows("SELECT count(*) FROM pg_stat_activity").await, ["2"]);
        let waiting = client.rows(LARGE);
        let (rows, cancelled) = tokio::join!(waiting, cancel.cancel_query(NoTls));
        assert_eq!((rows, cancelled.is_ok()), (vec!["200000".to_owned()], true));
    };
    let (error, ()) = tokio::join!(busy.error(ENDLESS_WORK), others);
    assert_eq!(error.code().code(), "57014");
}
