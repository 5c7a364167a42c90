//! Writers, readers and the background on one table at once, from two processes.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;

use super::is_at_rest;
use crate::support::Server;
use crate::support::files::eventually;

const WRITERS: i64 = 4;
const ROUNDS: i64 = 12;

#[tokio::test]
async fn nothing_is_lost_and_readers_see_whole_commits() {
    let first = Server::start();
    // With a data directory of its own, so that the two share nothing but the table.
    let second = Server::start_with(&["--root", first.root().to_str().unwrap()]);
    let servers = [&first, &second];
    for server in servers {
        server.connect().await.run("ALTER SYSTEM SET `layout.quiet_time` = 0").await;
    }
    let client = first.connect().await;
    client
        .run("CREATE TABLE t (id bigint, amount int) SORTKEY PREDICATES (amount > 0, id % 2 = 0)")
        .await;

    // Every commit adds or removes rows whose amounts add up to nothing.
    let write = async |writer: i64| {
        let client = servers[writer as usize % 2].connect().await;
        for id in (0..ROUNDS).map(|round| writer * ROUNDS + round) {
            client.run(&format!("INSERT INTO t VALUES ({id}, 5), ({id}, -2), ({id}, -3)")).await;
            if id % 3 == 2 {
                assert_eq!(client.count(&format!("DELETE FROM t WHERE id = {}", id - 1)).await, 3);
            }
            if id % ROUNDS == 5 {
                client.run("VACUUM SORT t").await;
            }
        }
    };
    let done = AtomicBool::new(false);
    let read = async |server: &Server| {
        let client = server.connect().await;
        while !done.load(Ordering::Relaxed) {
            let sql = "SELECT coalesce(sum(amount), 0), count(*) - 3 * (SELECT count(*) FROM t WHERE amount > 0) FROM t";
            assert_eq!(client.rows(sql).await, ["0|0"]);
        }
        assert_eq!(client.notices(), [""; 0]);
    };
    let writers = async {
        join_all((0..WRITERS).map(write)).await;
        done.store(true, Ordering::Relaxed);
    };
    tokio::join!(writers, read(&first), read(&second));

    let expected: Vec<_> =
        (0..WRITERS * ROUNDS).filter(|id| id % 3 != 1).map(|id| format!("{id}|3")).collect();
    assert_eq!(client.rows("SELECT id, count(*) FROM t GROUP BY id ORDER BY id").await, expected);
    let table = first.root().join("t");
    eventually("the table is at rest", || is_at_rest(&table, "id,amount", 2 * WRITERS * ROUNDS))
        .await;
}

#[tokio::test]
async fn the_background_spares_an_open_transaction() {
    let server = Server::start();
    let (mine, other) = (server.connect().await, server.connect().await);
    for table in ["t", "witness"] {
        mine.run(&format!("CREATE TABLE {table} (n int)")).await;
        for n in 0..5 {
            mine.run(&format!("INSERT INTO {table} VALUES ({n}), (9)")).await;
        }
    }
    mine.run("BEGIN; DELETE FROM t WHERE n = 1").await;
    other.run("ALTER SYSTEM SET `layout.quiet_time` = 0").await;
    other.until("SELECT file_count FROM sys.layouts ORDER BY table_name", &["5", "1"]).await;
    mine.run("COMMIT").await;
    other
        .until(
            "SELECT file_count, row_count FROM sys.layouts ORDER BY table_name",
            &["1|9", "1|10"],
        )
        .await;
}
