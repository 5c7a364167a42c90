//! CREATE TABLE, INSERT, COPY, DELETE, TRUNCATE and ALTER TABLE.

use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use tokio_postgres::types::Type;

use super::{is_at_rest, seen_from_outside};
use crate::support::files::{eventually, names_in, serving};

#[tokio::test]
async fn insert_fills_converts_and_checks_columns() {
    let (server, client) = serving(&[]).await;
    client
        .run(
            "CREATE TABLE t (id int NOT NULL, name varchar(4) DEFAULT 'n/a' NOT NULL, \
             price numeric(5,2) DEFAULT 1 + 1, day date, tags text[])",
        )
        .await;
    assert!(is_at_rest(&server.root().join("t"), "id,name,price,day,tags", 0));
    let described = ["id|integer|NO", "name|character varying(4)|NO", "price|numeric(5,2)|YES"];
    assert_eq!(client.rows("DESCRIBE t").await[..3], described);
    assert_eq!(client.count("INSERT INTO t VALUES (1, '奈良', 1.005, '2024-02-29', '{a,b}'), (2.5, DEFAULT, NULL, NULL, NULL)").await, 2);
    client.run("INSERT INTO t (day, ID) SELECT '2020-01-01', max(id) + 1 FROM t").await;
    client.run("INSERT INTO t VALUES ((SELECT max(id) + 1 FROM t), 'abcd   ')").await;
    let rows = [
        "1|奈良|1.01|2024-02-29|{a,b}",
        "3|n/a|NULL|NULL|NULL",
        "4|n/a|2.00|2020-01-01|NULL",
        "5|abcd|2.00|NULL|NULL",
    ];
    assert_eq!(client.all("t").await, rows);

    for (sql, code, words) in [
        ("INSERT INTO t DEFAULT VALUES", "23502", "\"id\" of relation \"t\""),
        ("INSERT INTO t VALUES (6), (NULL)", "23502", "not-null"),
        ("INSERT INTO t VALUES (6, 'abcde')", "22001", "varying(4)"),
        ("INSERT INTO t (id, price) VALUES (6, 1000)", "22003", ""),
        ("INSERT INTO t VALUES ('six')", "22P02", "six"),
        ("INSERT INTO t VALUES (true)", "42804", "is of type integer"),
        ("INSERT INTO t (id) VALUES (6, 7)", "42601", "more expressions"),
        ("INSERT INTO t (id, name) SELECT 6", "42601", "more target columns"),
        ("INSERT INTO t (id, id) VALUES (6, 7)", "42701", "more than once"),
        ("INSERT INTO t (nam) VALUES ('a')", "42703", "\"nam\""),
        ("INSERT INTO t SELECT 10 / (5 - n) FROM generate_series(1, 5) g(n)", "22012", "zero"),
        ("INSERT INTO t VALUES (6) RETURNING id", "0A000", "RETURNING"),
        ("INSERT INTO t VALUES (6) ON CONFLICT DO NOTHING", "0A000", "ON CONFLICT"),
        ("INSERT INTO nowhere VALUES (6)", "42P01", "nowhere"),
        ("CREATE TABLE u (id int PRIMARY KEY)", "0A000", "PRIMARY KEY"),
        ("CREATE TABLE u (id int, UNIQUE (id))", "0A000", "UNIQUE"),
        ("CREATE TABLE u (id serial)", "0A000", "serial"),
        ("CREATE TABLE u (id int, ID int)", "42701", "more than once"),
        ("CREATE TABLE u (id int DEFAULT 'x')", "22P02", "x"),
        ("UPDATE t SET id = 1", "0A000", "UPDATE"),
    ] {
        client.fails(sql, code, words).await;
    }
    assert_eq!(client.all("t").await, rows);
    eventually("the table is at rest", || {
        is_at_rest(&server.root().join("t"), "id,name,price,day,tags", 4)
    })
    .await;
}

#[tokio::test]
async fn a_timestamp_is_rounded_to_its_columns_precision() {
    let (_server, client) = serving(&[]).await;
    client
        .run("CREATE TABLE t (a timestamp(3), b timestamptz(0) DEFAULT '2020-01-01 10:00:00.5Z')")
        .await;
    client.run("INSERT INTO t (a) VALUES ('2020-01-01 10:00:00.12351'), (NULL)").await;
    let rows = ["2020-01-01 10:00:00.124|2020-01-01 10:00:01+00", "NULL|2020-01-01 10:00:01+00"];
    assert_eq!(client.all("t").await, rows);
}

#[tokio::test]
async fn parameters_take_their_columns_types() {
    let (_server, client) = serving(&[]).await;
    client.run("CREATE TABLE t (id bigint, day date, ok boolean)").await;
    let insert = client.prepare("INSERT INTO t (ok, id) VALUES ($1, $2)").await.unwrap();
    assert_eq!(insert.params(), [Type::BOOL, Type::INT8]);
    for id in 0..3i64 {
        assert_eq!(client.execute(&insert, &[&(id == 1), &id]).await.unwrap(), 1);
    }
    assert_eq!(client.execute("DELETE FROM t WHERE id = $1", &[&2i64]).await.unwrap(), 1);
    assert_eq!(client.all("t").await, ["0|NULL|f", "1|NULL|t"]);
}

#[tokio::test]
async fn copy_adds_all_of_its_rows_or_none() {
    let (_server, client) = serving(&[]).await;
    client.run("CREATE TABLE t (id int NOT NULL, name text, n int DEFAULT 7) SORTKEY (id)").await;
    let copy = async |data: &'static str| {
        let mut sink = pin!(client.copy_in("COPY t (name, id) FROM STDIN (FORMAT csv)").await?);
        sink.send(Bytes::from(data)).await?;
        sink.finish().await
    };
    assert_eq!(copy("b,2\n\"a,\",1\n").await.unwrap(), 2);
    assert_eq!(copy("c,3\nd,\n").await.unwrap_err().code().unwrap().code(), "23502");
    assert_eq!(client.rows("SELECT * FROM t").await, ["1|a,|7", "2|b|7"]);
}

#[tokio::test]
async fn only_what_kiri_wrote_is_changed() {
    let (server, client) = serving(&[("a.csv", "x\n1\n"), ("folder/b.csv", "x\n1\n")]).await;
    client.run("CREATE VIEW v AS SELECT 1 AS x").await;
    for name in ["\"a.csv\"", "folder", "v"] {
        for sql in [
            "INSERT INTO @ VALUES (1)",
            "DELETE FROM @",
            "DELETE FROM @ WHERE x = 1",
            "TRUNCATE @",
            "ALTER TABLE @ ADD y int",
            "VACUUM SORT @",
        ] {
            client.fails(&sql.replace('@', name), "42809", "not a table").await;
        }
    }
    // A stranger's file that has the next file's name is neither read nor overwritten.
    client.run("CREATE TABLE t AS SELECT 1 AS x").await;
    server.write("t/0_0_1.parquet", "mine");
    client.run("INSERT INTO t VALUES (2)").await;
    client.run("DELETE FROM t WHERE x = 1").await;
    assert_eq!(client.all("t").await, ["2"]);
    client.run("DROP TABLE t").await;
    assert_eq!(std::fs::read(server.root().join("t/0_0_1.parquet")).unwrap(), b"mine");
}

#[tokio::test]
async fn every_format_can_be_changed() {
    let (_server, client) = serving(&[]).await;
    for format in ["parquet", "json", "csv", "csvh", "tsv", "psv"] {
        client.run(&format!("SET `store.format` = '{format}'")).await;
        client.run("CREATE TABLE t (id int) ; SET `store.format` = 'json'; SET `store.split_size` = 64").await;
        client.run("INSERT INTO t SELECT nullif(n, 1) FROM generate_series(1, 500) g(n)").await;
        client.run("ALTER TABLE t ADD COLUMN name text DEFAULT '', RENAME id TO n").await;
        assert_eq!(client.count("DELETE FROM t WHERE n BETWEEN 3 AND 499").await, 497, "{format}");
        client.run("INSERT INTO t VALUES (7, 'a,b')").await;
        client.run("VACUUM t").await;
        assert_eq!(client.all("t").await, ["2|", "500|", "7|a,b", "NULL|"], "{format}");
        client.run("ALTER TABLE t DROP COLUMN name").await;
        assert_eq!(client.all("t").await, ["2", "500", "7", "NULL"], "{format}");
        client.run("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn delete_rewrites_only_the_files_it_touches() {
    let (server, client) = serving(&[("gone.csv", "id\n4\n4\n5\n")]).await;
    let table = server.root().join("t");
    client.run("CREATE TABLE t PARTITION BY (part) AS SELECT n, n % 3 AS part, nullif(n, 6) AS m FROM generate_series(1, 12) g(n)").await;
    let before = names_in(&table);
    assert_eq!(client.count("DELETE FROM t WHERE n > 100").await, 0);
    assert_eq!(names_in(&table), before);
    // A row for which the condition is NULL stays.
    assert_eq!(client.count("DELETE FROM t AS x WHERE x.part = 0 AND m < 10").await, 2);
    assert_eq!(names_in(&table).iter().filter(|name| !before.contains(name)).count(), 1);
    assert_eq!(client.count("DELETE FROM t USING \"gone.csv\" g WHERE g.id = t.n").await, 2);
    assert_eq!(
        client.count("DELETE FROM t WHERE n IN (SELECT max(n) FROM t GROUP BY part)").await,
        3
    );
    assert_eq!(
        client
            .count("DELETE FROM t WHERE NOT EXISTS (SELECT 1 FROM t u WHERE u.n = t.n + 1)")
            .await,
        2
    );
    client.fails("DELETE FROM t WHERE 1 / (n - 7) = 0", "22012", "zero").await;
    assert_eq!(client.sorted("SELECT n FROM t").await, ["1", "6", "7"]);
    assert_eq!(client.rows("SELECT n FROM t WHERE part = 0").await, ["6"]);
    assert_eq!(client.count("DELETE FROM t").await, 3);
    client.run("INSERT INTO t VALUES (1, 1, 1)").await;
    client.run("TRUNCATE t").await;
    assert!(client.all("t").await.is_empty());
    eventually("the table is at rest", || is_at_rest(&table, "n,part,m", 0)).await;
}

#[tokio::test]
async fn delete_finds_its_rows_among_row_groups_and_pages() {
    let (_server, client) = serving(&[]).await;
    client.run("CREATE TABLE t SORTKEY (n) AS SELECT n FROM generate_series(1, 300000) g(n)").await;
    assert_eq!(client.count("DELETE FROM t WHERE n BETWEEN 200001 AND 200003").await, 3);
    assert_eq!(
        client.rows("SELECT n FROM t WHERE n BETWEEN 200000 AND 200004").await,
        ["200000", "200004"]
    );
    assert_eq!(client.rows("SELECT row_count, sorted_share FROM sys.layouts").await, ["299997|1"]);
}

#[tokio::test]
async fn columns_are_added_dropped_and_renamed() {
    let (server, client) = serving(&[]).await;
    client.run("CREATE TABLE t (a int, b text, p int) PARTITION BY (p); INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2)").await;
    client.run("ALTER TABLE t DROP COLUMN b; ALTER TABLE t ADD b int").await;
    client.run("ALTER TABLE t RENAME COLUMN p TO part").await;
    client.run("ALTER TABLE t ADD COLUMN c text NOT NULL DEFAULT 'new'").await;
    assert_eq!(client.columns("t").await, "a integer, part integer, b integer, c text");
    assert_eq!(client.all("t WHERE part > 0").await, ["1|1|NULL|new", "2|2|NULL|new"]);
    assert_eq!(
        seen_from_outside(&server.root().join("t")).unwrap(),
        vec![("a,part,b,c".to_owned(), 1); 2]
    );
    client.run("ALTER TABLE t ADD IF NOT EXISTS a int, DROP IF EXISTS z; ALTER TABLE IF EXISTS u DROP a").await;
    assert_eq!(client.notices().len(), 3);
    for (sql, code, words) in [
        ("ADD A int", "42701", "already exists"),
        ("RENAME a TO b", "42701", "already exists"),
        ("DROP z", "42703", "does not exist"),
        ("DROP part", "42P16", "partition key"),
        ("ADD d int, ADD e int NOT NULL", "23502", "not-null"),
        ("ADD d float DEFAULT random()", "0A000", "from row to row"),
        ("ALTER COLUMN a TYPE text", "0A000", "ALTER COLUMN"),
        ("RENAME TO u", "0A000", "RENAME TO"),
    ] {
        client.fails(&format!("ALTER TABLE t {sql}"), code, words).await;
    }
    assert_eq!(client.columns("t").await, "a integer, part integer, b integer, c text");
}

#[tokio::test]
async fn small_files_are_merged_in_the_background() {
    let (server, client) = serving(&[]).await;
    client.run("CREATE TABLE t (n int)").await;
    for n in 0..6 {
        client.run(&format!("INSERT INTO t VALUES ({n})")).await;
    }
    let table = server.root().join("t");
    assert_eq!(seen_from_outside(&table).unwrap().len(), 6);
    client.run("ALTER SYSTEM SET `layout.quiet_time` = 0").await;
    eventually("the files are one", || {
        seen_from_outside(&table) == Some(vec![("n".to_owned(), 6)])
    })
    .await;
    assert_eq!(client.rows("SELECT * FROM t").await, ["0", "1", "2", "3", "4", "5"]);
}
