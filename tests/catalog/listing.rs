//! Which relations are listed, and under which OIDs.

use tokio_postgres::types::Type;

use crate::support::files::serving;

const OWN_TABLES: &str = "SELECT table_schema, table_name, table_type \
    FROM information_schema.tables WHERE table_schema IN ('public', 'dfs.tmp') ORDER BY 1, 2";

#[tokio::test]
async fn files_folders_views_and_stored_tables_are_listed() {
    let (_server, client) = serving(&[
        ("売上.csv", "id\n1\n"),
        ("logs/2025/a.json", "{}"),
        ("tmp/t.tsv", "a\tb\n"),
        ("notes.txt", "not a table"),
        (".hidden.csv", "a\n"),
    ])
    .await;
    client.run("CREATE TABLE stored AS SELECT 1 AS a; CREATE VIEW v AS SELECT 2 AS b").await;
    assert_eq!(
        client.rows(OWN_TABLES).await,
        [
            "dfs.tmp|t.tsv|BASE TABLE",
            "public|logs|BASE TABLE",
            "public|stored|BASE TABLE",
            "public|tmp|BASE TABLE",
            "public|v|VIEW",
            "public|売上.csv|BASE TABLE",
        ]
    );
    let kinds =
        "SELECT SCHEMA_NAME, TYPE FROM INFORMATION_SCHEMA.`SCHEMATA` WHERE SCHEMA_NAME < 'i'";
    assert_eq!(client.rows(kinds).await, ["dfs.tmp|file"]);
    assert_eq!(
        client.rows("SELECT definition FROM pg_views WHERE schemaname = 'public'").await,
        ["SELECT 2 AS b;"]
    );
    assert_eq!(
        client.rows("SELECT pg_relation_size('\"売上.csv\"'), pg_table_size('logs')").await,
        ["5|2"]
    );
}

#[tokio::test]
async fn oids_outlast_restarts_and_other_files() {
    const OIDS: &str = "SELECT oid, relnamespace FROM pg_class WHERE relname = 'm.csv' ORDER BY 2";
    let (mut server, client) = serving(&[("m.csv", "a\n1\n"), ("tmp/m.csv", "a\n1\n")]).await;
    let before = client.rows(OIDS).await;
    assert_eq!(before.len(), 2);
    server.write("a.csv", "a\n1\n");
    server.write("m.csv", "b,c\n1,2\n");
    server.restart();
    assert_eq!(server.connect().await.rows(OIDS).await, before);
}

#[tokio::test]
async fn names_follow_the_search_path() {
    const SEEN: &str = "SELECT c.oid::regclass, pg_table_is_visible(c.oid) FROM pg_class c \
        JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = 'a.csv' ORDER BY nspname";
    let (_server, client) = serving(&[("a.csv", "a\n1\n"), ("tmp/a.csv", "a\n1\n")]).await;
    assert_eq!(client.rows(SEEN).await, ["\"dfs.tmp\".\"a.csv\"|f", "\"a.csv\"|t"]);
    client.run("USE dfs.tmp").await;
    assert_eq!(client.rows(SEEN).await, ["\"a.csv\"|t", "public.\"a.csv\"|f"]);
    assert_eq!(
        client.rows("SELECT 'dfs.\"a.csv\"'::regclass, 'a.csv'::regclass, to_regclass('b')").await,
        ["public.\"a.csv\"|\"a.csv\"|NULL"]
    );
    client.fails("SELECT 'b'::regclass", "42P01", "relation \"b\" does not exist").await;
}

#[tokio::test]
async fn every_system_relation_can_be_read_and_has_the_columns_that_are_listed() {
    let (_server, client) = serving(&[]).await;
    let listed = client
        .rows(
            "SELECT table_schema || '.' || table_name, string_agg(column_name, ',' ORDER BY ordinal_position) \
             FROM information_schema.columns GROUP BY 1",
        )
        .await;
    assert_eq!([listed.len().to_string()], *client.rows("SELECT count(*) FROM pg_class").await);
    for (table, columns) in listed.iter().map(|row| row.split_once('|').unwrap()) {
        let statement = client.prepare(&format!("SELECT * FROM {table}")).await.unwrap();
        let names: Vec<_> = statement.columns().iter().map(|column| column.name()).collect();
        assert_eq!(names.join(","), columns, "{table}");
        client.query(&statement, &[]).await.expect(table);
    }
}

#[tokio::test]
async fn drivers_get_the_types_that_they_expect() {
    let (_server, client) = serving(&[]).await;
    let sql = "SELECT oid, typname, typtype, ARRAY[typelem], typinput FROM pg_type \
        WHERE oid = $1 AND typelem = ANY ($2)";
    let statement = client.prepare(sql).await.unwrap();
    assert_eq!(statement.params(), [Type::OID, Type::OID_ARRAY]);
    let row = client.query_one(&statement, &[&1007u32, &vec![23u32]]).await.unwrap();
    assert_eq!(row.columns()[1].type_(), &Type::NAME);
    let values: (u32, &str, i8, Vec<u32>, &str) =
        (row.get(0), row.get(1), row.get(2), row.get(3), row.get(4));
    assert_eq!(values, (1007, "_int4", b'b' as i8, vec![23], "array_in"));
}

#[tokio::test]
async fn a_session_alone_sees_its_temporary_and_uncommitted_tables() {
    const SEEN: &str = "SELECT c.oid::regclass, relpersistence, attname FROM pg_class c \
        JOIN pg_attribute ON attrelid = c.oid WHERE relname IN ('old', 'new') ORDER BY attname";
    let (server, client) = serving(&[]).await;
    let other = server.connect().await;
    client.run("CREATE TABLE old (a int)").await;
    client.run("BEGIN; CREATE TABLE new (b int)").await;
    assert_eq!(client.rows(SEEN).await, ["old|p|a", "new|p|b"]);
    assert_eq!(other.rows(SEEN).await, ["old|p|a"]);
    client.run("ROLLBACK; BEGIN; DROP TABLE old").await;
    assert_eq!(client.rows("SELECT to_regclass('old')").await, ["NULL"]);
    client.run("ROLLBACK; CREATE TEMPORARY TABLE old (c int)").await;
    assert_eq!(client.rows(SEEN).await, ["public.old|p|a", "old|t|c"]);
    assert_eq!(other.rows(SEEN).await, ["old|p|a"]);
}
