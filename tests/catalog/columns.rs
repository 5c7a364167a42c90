//! The columns that are listed, and which files are opened to find them.
//!
//! A damaged file raises a notice whenever it is opened, so no notice means that it was not.

use crate::support::files::serving;

const FILES: &[(&str, &str)] = &[
    ("a.csv", "id,name\n1,x\n"),
    ("b.json", r#"{"tags": ["x"], "owner": {"id": 1}}"#),
    ("broken.parquet", "not Parquet"),
    ("tmp/c.csv", "day,n\n2024-01-01,1\n"),
];

#[tokio::test]
async fn columns_have_their_true_types() {
    let (_server, client) = serving(FILES).await;
    client
        .run(
            "CREATE TABLE t AS SELECT 1.5::numeric(38,10) AS p, now() AS at, 1::smallint AS s; \
             CREATE VIEW v AS SELECT p / 3 AS q, 'a'::varchar(20) AS code FROM t",
        )
        .await;
    let sql = "SELECT table_name, column_name, data_type, udt_name, \
        coalesce(numeric_precision, character_maximum_length), numeric_scale \
        FROM information_schema.columns WHERE table_name IN ('a.csv', 'b.json', 't', 'v')";
    assert_eq!(
        client.rows(sql).await,
        [
            "a.csv|id|bigint|int8|64|0",
            "a.csv|name|text|text|NULL|NULL",
            "b.json|tags|ARRAY|_text|NULL|NULL",
            "b.json|owner|json|json|NULL|NULL",
            "t|p|numeric|numeric|38|10",
            "t|at|timestamp with time zone|timestamptz|NULL|NULL",
            "t|s|smallint|int2|16|0",
            "v|q|numeric|numeric|NULL|NULL",
            "v|code|character varying|varchar|20|NULL",
        ]
    );
}

#[tokio::test]
async fn only_the_tables_asked_about_are_opened() {
    let (_server, client) = serving(FILES).await;
    for sql in [
        "SELECT attname FROM pg_attribute WHERE attrelid = 'a.csv'::regclass",
        "SELECT column_name FROM information_schema.columns WHERE table_name LIKE 'a%.csv'",
        "SELECT attname FROM pg_attribute a, pg_type t, pg_class c \
         WHERE t.oid = atttypid AND attrelid = c.oid AND relname ~ '^a.csv$'",
        "SELECT attname FROM pg_class c LEFT JOIN pg_attribute ON c.oid = attrelid AND attnum > 0 \
         WHERE relname IN ('a.csv', 'z') AND pg_table_is_visible(c.oid)",
        "SELECT attname FROM (SELECT relname, attname, row_number() OVER (PARTITION BY attrelid) \
         FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relname = 'a.csv') x",
        "SELECT attname FROM pg_attribute WHERE attrelid IN (SELECT oid FROM pg_class WHERE relname = 'a.csv')",
        "SELECT attname FROM pg_attribute WHERE attrelid = (SELECT oid FROM pg_class WHERE relname = 'a.csv')",
        "SELECT unnest(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid)) \
         FROM pg_class c WHERE relname = 'a.csv'",
    ] {
        assert_eq!(client.sorted(sql).await, ["id", "name"], "{sql}");
        assert_eq!(client.notices(), [""; 0], "{sql}");
    }
    let by_schema =
        "SELECT column_name FROM information_schema.columns WHERE table_schema = 'dfs.tmp'";
    assert_eq!(client.rows(by_schema).await, ["day", "n"]);
    client
        .run("SELECT *, pg_table_size(oid) FROM pg_class; SELECT * FROM information_schema.tables")
        .await;
    assert_eq!(client.notices(), [""; 0]);
}

/// A `LIMIT` hides all conditions from the catalog, so the same query over one has all columns.
#[tokio::test]
async fn opening_fewer_tables_changes_no_answer() {
    let (_server, client) = serving(FILES).await;
    let is_a = "'a.csv'::regclass";
    for sql in [
        format!(
            "SELECT relname FROM pg_class c LEFT JOIN $ a ON attrelid = c.oid WHERE attrelid IS NULL OR c.oid = {is_a}"
        ),
        format!(
            "SELECT count(*), count(c.oid) FROM $ a LEFT JOIN pg_class c ON attrelid = c.oid AND c.oid = {is_a}"
        ),
        format!(
            "SELECT count(*), count(attrelid) FROM $ a FULL JOIN pg_class c ON attrelid = c.oid AND attrelid = {is_a}"
        ),
        format!(
            "SELECT count(*) FROM pg_class c LEFT JOIN $ a ON attrelid = c.oid WHERE coalesce(attrelid, {is_a}) = {is_a}"
        ),
        format!(
            "SELECT n FROM (SELECT attrelid, count(*) OVER () AS n FROM $ a) x WHERE attrelid = {is_a}"
        ),
        format!(
            "SELECT count(*) FROM $ a WHERE attrelid NOT IN (SELECT oid FROM pg_class WHERE oid = {is_a})"
        ),
        format!("SELECT count(*) FROM $ a WHERE attrelid = {is_a} OR attname = 'day'"),
        format!(
            "SELECT y.attrelid FROM $ x JOIN $ y USING (attnum) WHERE x.attrelid = {is_a} AND y.attname = 'day'"
        ),
        format!(
            "SELECT attrelid FROM $ a WHERE attname = 'id' EXCEPT SELECT oid FROM pg_class WHERE oid <> {is_a}"
        ),
        format!(
            "SELECT count(*) FROM $ a JOIN (SELECT max(oid) AS m FROM pg_class WHERE oid = {is_a}) c ON attrelid = m"
        ),
    ] {
        let all =
            client.sorted(&sql.replace('$', "(SELECT * FROM pg_attribute LIMIT 1000000)")).await;
        assert!(!all.is_empty(), "{sql}");
        assert_eq!(client.sorted(&sql.replace('$', "pg_attribute")).await, all, "{sql}");
    }
}

#[tokio::test]
async fn an_unreadable_table_is_listed_without_columns() {
    let (server, client) = serving(FILES).await;
    server.write("gone.csv", "a\n1\n");
    client.run("CREATE VIEW stale AS SELECT * FROM `gone.csv`").await;
    std::fs::remove_file(server.root().join("gone.csv")).unwrap();
    let sql = "SELECT relname, count(attname) FROM pg_class c LEFT JOIN pg_attribute ON attrelid = c.oid \
        WHERE relnamespace = 'public'::regnamespace AND relname <> 'tmp' GROUP BY 1 ORDER BY 1";
    assert_eq!(client.rows(sql).await, ["a.csv|2", "b.json|2", "broken.parquet|0", "stale|0"]);
    let notices = client.notices();
    assert_eq!(notices.len(), 2, "{notices:?}");
    assert!(
        notices[0].starts_with("the columns of \"broken.parquet\" are not listed"),
        "{notices:?}"
    );
}

#[tokio::test]
async fn every_one_of_many_tables_has_its_columns() {
    let (server, client) = serving(&[]).await;
    (0..500)
        .for_each(|number| server.write(format!("{number}.csv"), format!("id,c{number}\n1,2\n")));
    let sql = "SELECT count(*), count(DISTINCT table_name) FROM information_schema.columns \
        WHERE table_schema = 'public' AND column_name IN ('id', 'c' || replace(table_name, '.csv', ''))";
    assert_eq!(client.rows(sql).await, ["1000|500"]);
}

#[tokio::test]
async fn a_stored_table_keeps_what_it_was_declared_with() {
    let (_server, client) = serving(&[]).await;
    client
        .run(
            "CREATE TABLE t (id uuid NOT NULL, code varchar(3) DEFAULT 'x', doc json, note varchar); \
             INSERT INTO t (id, doc) VALUES ('A0EEBC999C0B4EF8BB6D6BB9BD380A11', '{\"a\": 1}'); \
             CREATE TABLE u AS SELECT * FROM t",
        )
        .await;
    let sql = "SELECT table_name, data_type, character_maximum_length, is_nullable, column_default \
        FROM information_schema.columns WHERE table_schema = 'public'";
    assert_eq!(
        client.rows(sql).await,
        [
            "t|uuid|NULL|NO|NULL",
            "t|character varying|3|YES|'x'",
            "t|json|NULL|YES|NULL",
            "t|character varying|NULL|YES|NULL",
            "u|uuid|NULL|YES|NULL",
            "u|character varying|3|YES|NULL",
            "u|json|NULL|YES|NULL",
            "u|character varying|NULL|YES|NULL",
        ]
    );
    assert_eq!(
        client
            .rows("SELECT id, doc ->> 'a' FROM u WHERE id = 'a0eebc999c0b4ef8bb6d6bb9bd380a11'")
            .await,
        ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|1"]
    );
    client.fails("INSERT INTO u (doc) VALUES ('{')", "22P02", "json").await;
    client.fails("INSERT INTO u (code) VALUES ('long')", "22001", "too long").await;
}
