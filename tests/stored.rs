//! The tables that Kiri writes: formats, partitions, atomic creation and DROP.

use std::fs::{self, File};
use std::path::Path;
use std::pin::pin;

use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use tokio_postgres::NoTls;

use crate::support::Server;
use crate::support::files::{eventually, names_in, serving};

const FORMATS: [&str; 6] = ["parquet", "json", "csv", "csvh", "tsv", "psv"];
const MANIFEST: &str = "_kiri/manifest-0000000001.json";

/// Each type, with values that are easy to get wrong.
const VALUES: [(&str, [&str; 3]); 16] = [
    ("boolean", ["true", "false", "true"]),
    ("smallint", ["-32768", "0", "32767"]),
    ("int", ["-2147483648", "0", "2147483647"]),
    ("bigint", ["-9223372036854775808", "9007199254740993", "9223372036854775807"]),
    ("real", ["0.1", "NaN", "-Infinity"]),
    ("double precision", ["0.30000000000000004", "NaN", "5e-324"]),
    ("numeric(9,2)", ["-0.01", "1.50", "9999999.99"]),
    ("numeric(38,0)", ["0", "-1", "99999999999999999999999999999999999999"]),
    ("text", ["", "\\N", "a,b|c\t\"d\"\r\n神 "]),
    ("text", ["007", " ", "NULL"]),
    ("bytea", ["", "\\x00ff", "\\x22"]),
    ("date", ["0001-01-01", "2024-02-29", "9999-12-31"]),
    ("time", ["00:00", "12:00:00.5", "23:59:59.999999"]),
    ("timestamp", ["0001-01-01 00:00", "1969-12-31 23:59:59.999999", "9999-12-31 00:00"]),
    ("timestamptz", ["2024-01-01 00:00+09", "1900-01-01 00:00Z", "2024-07-01 00:00:00.000001Z"]),
    ("text[]", ["{}", "{NULL,\"NULL\",\"\"}", "{\"a,b\",\"{\"}"]),
];

fn data_files(table: impl AsRef<Path>) -> Vec<String> {
    names_in(table).into_iter().filter(|name| name != "_kiri").collect()
}

fn parquet(path: impl AsRef<Path>) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap()
}

fn leftovers(server: &Server) -> usize {
    names_in(server.root()).iter().filter(|name| name.starts_with(".kiri-")).count()
}

#[tokio::test]
async fn every_type_comes_back_from_every_format() {
    let (_server, client) = serving(&[]).await;
    let row = |at: usize| {
        let value = |(name, values): &(&str, [&str; 3])| match values.get(at) {
            Some(value) => format!("CAST('{value}' AS {name})"),
            None => format!("CAST(NULL AS {name})"),
        };
        format!("({}, {at} / 3.0)", VALUES.iter().map(value).collect::<Vec<_>>().join(", "))
    };
    let rows = [0, 1, 2, 3].map(row).join(", ");
    let names: Vec<_> = (0..=VALUES.len()).map(|at| format!("c{at}")).collect();
    client.run("SET TimeZone = 'Asia/Tokyo'").await;
    client.run(&format!("CREATE VIEW v ({}) AS VALUES {rows}", names.join(", "))).await;
    let (columns, expected) = (client.columns("v").await, client.all("v").await);
    // The keys of a partitioned table are also kept as text, in its manifest.
    let keys = format!("PARTITION BY ({})", names[..VALUES.len() - 1].join(", "));
    for format in FORMATS {
        for partitioning in ["", &keys] {
            client.run(&format!("SET store.format = '{format}'")).await;
            client.run(&format!("CREATE TABLE t {partitioning} AS SELECT * FROM v")).await;
            assert_eq!(client.columns("t").await, columns, "{format}");
            assert_eq!(client.all("t").await, expected, "{format}");
            if format == "parquet" {
                for (name, (data_type, [.., last])) in names.iter().zip(VALUES) {
                    let filter = format!("WHERE {name} = CAST('{last}' AS {data_type})");
                    let both =
                        format!("SELECT count(*) FROM t {filter}; SELECT count(*) FROM v {filter}");
                    let counts = client.rows(&both).await;
                    assert_eq!(counts[0], counts[1], "{partitioning} {filter}");
                }
            }
            client.run("DROP TABLE t").await;
        }
    }
}

#[tokio::test]
async fn nested_values_and_array_bases_are_kept() {
    let (_server, client) =
        serving(&[("n.json", "{a: [5, 6], o: {p: [{q: 1.5}, null]}, m: [[1], []]} {}")]).await;
    client.run("CREATE VIEW v AS SELECT *, ARRAY[5, 6] AS built FROM `n.json`").await;
    for format in FORMATS {
        client
            .run(&format!("SET store.format = '{format}'; CREATE TABLE t AS SELECT * FROM v"))
            .await;
        assert_eq!(client.all("t").await, client.all("v").await, "{format}");
        assert_eq!(client.sorted("SELECT a[1], built[1] FROM t").await, ["6|5", "NULL|5"]);
        client.run("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn json_tables_are_read_in_ranges() {
    let (_server, client) = serving(&[]).await;
    client.run("SET store.format = 'json'; SET store.split_size = 37").await;
    for one_line in [true, false] {
        client.run(&format!("SET store.json.writer.uglify = {one_line}")).await;
        let rows = r"SELECT n, E'}\n{' AS s FROM generate_series(1, 100) g(n)";
        client.run(&format!("CREATE TABLE t AS {rows}; DELETE FROM t WHERE n > 90")).await;
        let totals = client.rows("SELECT count(*), sum(n), sum(length(s)) FROM t").await;
        assert_eq!(totals, ["90|4095|270"]);
        client.run("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn lone_nulls_and_empty_tables_survive() {
    let (_server, client) = serving(&[]).await;
    for format in FORMATS {
        client.run(&format!("SET store.format = '{format}'")).await;
        client.run("CREATE TABLE one (a) AS VALUES (NULL), (''), (' '), ('\\N')").await;
        assert_eq!(client.all("one").await, ["", " ", "NULL", "\\N"], "{format}");
        client
            .run(
                "CREATE TABLE nothing PARTITION BY (a) AS SELECT a, true AS b FROM one WHERE false",
            )
            .await;
        assert_eq!(client.columns("nothing").await, "a text, b boolean");
        assert_eq!(client.rows("SELECT count(*) FROM nothing WHERE a IS NULL").await, ["0"]);
        client.run("DROP TABLE one, nothing").await;
    }
}

#[tokio::test]
async fn options_shape_the_text_that_is_written() {
    let (server, client) = serving(&[]).await;
    let query = "SELECT 'x' AS a, CAST(NULL AS int) AS b, CAST('NaN' AS float8) AS c";
    for (format, option, expected) in [
        ("csv", "text.writer.add_header = true", "a,b,c\nx,,NaN\n"),
        ("csv", "text.writer.add_header = false", "x,,NaN\n"),
        ("csv", "text.writer.force_quotes = true", "\"a\",\"b\",\"c\"\n\"x\",,\"NaN\"\n"),
        ("json", "json.writer.uglify = true", "{\"a\":\"x\",\"c\":NaN}\n"),
        ("json", "json.writer.allow_nan_inf = false", "{\n  \"a\": \"x\",\n  \"c\": \"NaN\"\n}\n"),
        (
            "json",
            "json.writer.skip_null_fields = false",
            "{\n  \"a\": \"x\",\n  \"b\": null,\n  \"c\": NaN\n}\n",
        ),
    ] {
        client.run(&format!("SET store.format = '{format}'; SET store.{option}")).await;
        client.run(&format!("CREATE TABLE t AS {query}; RESET ALL")).await;
        let written = fs::read_to_string(server.root().join(format!("t/0_0_0.{format}"))).unwrap();
        assert_eq!(written, expected, "{option}");
        assert_eq!(client.all("t").await, ["x|NULL|NaN"], "{option}");
        client.run("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn parquet_files_are_ordinary_and_follow_the_options() {
    let (server, client) = serving(&[]).await;
    assert_eq!(client.rows("CREATE TABLE t AS SELECT 1 AS a, 'x' AS b").await, ["0_0|1"]);
    let file = parquet(server.root().join("t/0_0_0.parquet"));
    assert_eq!(file.metadata().row_group(0).column(0).compression(), Compression::SNAPPY);
    let fields = file.parquet_schema().root_schema().get_fields().iter();
    let ids: Vec<_> = fields.map(|field| (field.name(), field.get_basic_info().id())).collect();
    assert_eq!(ids, [("a", 1), ("b", 2)]);

    client.run("SET `store.parquet.block-size` = '1kB'").await;
    for codec in ["zstd", "gzip", "lz4", "brotli", "none"] {
        client.run(&format!("SET store.parquet.compression = '{codec}'")).await;
        client
            .run(&format!("CREATE TABLE {codec}_t AS SELECT n FROM generate_series(1, 20000) g(n)"))
            .await;
        assert_eq!(client.rows(&format!("SELECT sum(n) FROM {codec}_t")).await, ["200010000"]);
        let folder = server.root().join(format!("{codec}_t"));
        let files = data_files(&folder);
        assert!(files.len() > 2, "{files:?}");
        let used = parquet(folder.join(&files[0])).metadata().row_group(0).column(0).compression();
        assert!(
            used.to_string().to_lowercase().starts_with(&codec.replace("none", "uncompressed"))
        );
    }
}

#[tokio::test]
async fn each_file_holds_one_key_and_null_is_not_empty_text() {
    let line = |id: usize| format!("{id},{}\n", ["", "\"\"", "神奈川県", "a/b"][id % 4]);
    let contents = "id,k\n".to_owned() + &(0..2000).map(line).collect::<String>();
    let (server, client) = serving(&[("in.csv", &contents)]).await;
    client.run("SET max_per_node = 3; SET slice_target = 1; SET store.split_size = 500").await;
    for distribute in [false, true] {
        client.run(&format!("SET store.partition.hash_distribute = {distribute}")).await;
        let report = client
            .rows("CREATE TABLE dfs.tmp.`/t/` PARTITION BY (k) AS SELECT * FROM `in.csv`")
            .await;
        let (fragments, counts): (Vec<_>, Vec<_>) =
            report.iter().map(|row| row.split_once('|').unwrap()).unzip();
        assert_eq!(fragments[..2], ["1_0", "1_1"]);
        assert_eq!(counts.iter().map(|count| count.parse::<i64>().unwrap()).sum::<i64>(), 2000);

        let folder = server.root().join("tmp/t");
        let files = data_files(&folder);
        let pairs = client.rows("SELECT DISTINCT filename, k FROM dfs.tmp.t").await;
        assert_eq!(pairs.len(), files.len());
        assert!(!distribute || files.len() == 4, "{files:?}");
        let number = |name: &String| {
            let (fragment, number) =
                name.strip_suffix(".parquet").unwrap().rsplit_once('_').unwrap();
            assert!(fragments.contains(&fragment), "{name}");
            number.parse::<u32>().unwrap()
        };
        assert_eq!(
            files.iter().map(number).collect::<std::collections::HashSet<_>>().len(),
            files.len()
        );
        let rows = |name| parquet(folder.join(name)).metadata().file_metadata().num_rows();
        assert_eq!(files.iter().map(rows).sum::<i64>(), 2000);

        for (filter, first) in [("k IS NULL", 0), ("k = ''", 1), ("k = _UTF16'神奈川県'", 2)] {
            let sql = format!("SELECT count(*), min(id) FROM dfs.tmp.t WHERE {filter}");
            assert_eq!(client.rows(&sql).await, [format!("500|{first}")]);
        }
        client.run("DROP TABLE dfs.tmp.t").await;
    }
}

#[tokio::test]
async fn thousands_of_keys_fit_in_little_memory() {
    let server = Server::start_with(&["--memory-limit", "16MB"]);
    let client = server.connect().await;
    client.run("SET max_per_node = 2; SET slice_target = 1; SET hash_distribute = true").await;
    client
        .run("CREATE TABLE t PARTITION BY (k) AS SELECT n % 2000 AS k, n FROM generate_series(1, 20000) g(n)")
        .await;
    assert_eq!(data_files(server.root().join("t")).len(), 2000);
    assert_eq!(
        client.rows("SELECT count(*), sum(n), count(DISTINCT k) FROM t WHERE n % 2000 = k").await,
        ["20000|200010000|2000"]
    );
    assert_eq!(client.rows("SELECT count(*), min(n) FROM t WHERE k = 1234").await, ["10|1234"]);
}

#[tokio::test]
async fn a_bad_request_writes_nothing() {
    let (server, client) = serving(&[("theirs/a.csv", "n\n1\n")]).await;
    client.run("CREATE TABLE t AS SELECT 1 AS a").await;
    client.run("CREATE TABLE IF NOT EXISTS t AS SELECT 2 AS a").await;
    for (sql, code) in [
        ("t AS SELECT 2 AS a", "42P07"),
        ("theirs AS SELECT 2 AS a", "42P07"),
        ("tmp AS SELECT 2 AS a", "42P07"),
        ("`t/inner` AS SELECT 2 AS a", "42602"),
        ("`_hidden` AS SELECT 2 AS a", "42602"),
        ("`a*` AS SELECT 2 AS a", "42602"),
        ("u AS SELECT 1 AS a, 2 AS \"A\"", "42701"),
        ("u PARTITION BY (b) AS SELECT 1 AS a", "42703"),
        ("u PARTITION BY (a) AS SELECT ARRAY[1] AS a", "0A000"),
        ("u AS SELECT INTERVAL '1 day' AS a", "0A000"),
        ("`deep/u` AS SELECT 1 / (n - 50000) AS a FROM generate_series(1, 50000) g(n)", "22012"),
    ] {
        client.fails(&format!("CREATE TABLE {sql}"), code, "").await;
    }
    eventually("the failed table is cleared away", || leftovers(&server) == 0).await;
    assert_eq!(client.rows("SHOW TABLES").await, ["public|t", "public|theirs"]);
    assert_eq!(client.all("t").await, ["1"]);
}

#[tokio::test]
async fn one_of_several_racing_creates_wins_whole() {
    let (server, client) = serving(&[]).await;
    let race = async |id: usize| {
        let sql = format!("CREATE TABLE t AS SELECT {id} AS id FROM generate_series(1, 30000)");
        let outcome = server.connect().await.simple_query(&sql).await;
        outcome
            .inspect_err(|error| assert_eq!(error.code().unwrap().code(), "42P07"))
            .ok()
            .map(|_| id)
    };
    let outcomes = futures::future::join_all((0..6).map(race)).await;
    let winners: Vec<_> = outcomes.into_iter().flatten().map(|id| format!("{id}|30000")).collect();
    assert_eq!(client.rows("SELECT id, count(*) FROM t GROUP BY id").await, winners);
    assert_eq!(leftovers(&server), 0);
}

#[tokio::test]
async fn a_cancelled_create_leaves_no_table() {
    let (server, client) = serving(&[]).await;
    let other = server.connect().await;
    let cancel = async {
        eventually("writing starts", || leftovers(&server) == 1).await;
        other.fails("SELECT * FROM t", "42P01", "").await;
        // Clearing up after others must spare a writer that is alive.
        other.run("CREATE TABLE u AS SELECT 1 AS a; DROP TABLE u").await;
        assert_eq!(leftovers(&server), 1);
        client.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    let sql = "CREATE TABLE t AS SELECT pg_sleep(60) AS a";
    tokio::join!(client.fails(sql, "57014", ""), cancel);
    eventually("its files are cleared away", || leftovers(&server) == 0).await;
    assert!(client.rows("SHOW TABLES").await.is_empty());
}

#[tokio::test]
async fn a_killed_create_leaves_no_table_and_is_cleared_away() {
    let (mut server, client) = serving(&[]).await;
    let root = server.root().to_owned();
    let sql = "CREATE TABLE t AS SELECT n FROM generate_series(1, 1000000000000) g(n)";
    let kill = async {
        let has_files =
            |name: &String| name.starts_with(".kiri-") && !names_in(root.join(name)).is_empty();
        eventually("a file is written", || names_in(&root).iter().any(has_files)).await;
        server.kill();
    };
    assert!(tokio::join!(client.simple_query(sql), kill).0.is_err());
    server.restart();
    let client = server.connect().await;
    client.fails("SELECT * FROM t", "42P01", "").await;
    eventually("its files are cleared away", || leftovers(&server) == 0).await;
    client.run("CREATE TABLE t AS SELECT 1 AS a").await;
}

#[tokio::test]
async fn a_foreign_file_is_not_read_and_survives_drop() {
    let (server, client) = serving(&[]).await;
    client
        .run("CREATE TABLE `all/t` AS SELECT 1 AS a; CREATE TABLE `all/u` AS SELECT 2 AS a")
        .await;
    let folder = server.root().join("all/t");
    fs::copy(folder.join("0_0_0.parquet"), folder.join("copy.parquet")).unwrap();
    for (table, sum) in [("all/t", "1"), ("all/t/*.parquet", "1"), ("all", "3"), ("all/*", "3")] {
        assert_eq!(client.rows(&format!("SELECT sum(a) FROM `{table}`")).await, [sum]);
        assert!(client.notices()[0].contains("\"copy.parquet\" is not part of the table"));
    }
    client.run("DROP TABLE `all/t`, `all/u`").await;
    assert_eq!(names_in(server.root().join("all")), ["t"]);
    assert_eq!(names_in(folder), ["copy.parquet"]);
}

#[tokio::test]
async fn drop_refuses_what_kiri_did_not_write() {
    let (server, client) = serving(&[("a.csv", "n\n1\n"), ("theirs/a.csv", "n\n1\n")]).await;
    client.run("CREATE TABLE `all/t` AS SELECT 1 AS a").await;
    for name in ["a.csv", "theirs", "all", "all/t/0_0_0.parquet", "all/t/_kiri", "/"] {
        client.fails(&format!("DROP TABLE IF EXISTS `all/t`, dfs.`{name}`"), "42809", "").await;
    }
    client.fails("DROP TABLE `all/*`", "42P01", "").await;
    client.run("DROP TABLE IF EXISTS missing").await;
    assert_eq!(client.all("`all/t`").await, ["1"]);
    assert_eq!(names_in(server.root().join("theirs")), ["a.csv"]);
}

#[tokio::test]
async fn a_reader_keeps_its_table_through_a_drop() {
    let (server, reader) = serving(&[]).await;
    let create = |letter: char| {
        format!(
            "CREATE TABLE t PARTITION BY (k) AS SELECT n % 40 AS k, repeat('{letter}', 10000) AS pad \
             FROM generate_series(1, 4000) g(n)"
        )
    };
    reader.run(&create('a')).await;
    // The rows are far more than the socket holds, so most files are opened after the drop.
    let rows = reader.query_raw("SELECT pad FROM t", [0; 0]).await.unwrap();
    let mut letters = pin!(rows.map_ok(|row| row.get::<_, &str>(0).as_bytes()[0]));
    letters.next().await.unwrap().unwrap();
    let writer = server.connect().await;
    writer.run("DROP TABLE t").await;
    writer.fails("SELECT * FROM t", "42P01", "").await;
    writer.run(&create('b')).await;
    assert_eq!(letters.try_collect::<Vec<_>>().await.unwrap(), [b'a'; 3999]);
    reader.run("DROP TABLE t").await;
    eventually("both tables are cleared away", || leftovers(&server) == 0).await;
}

#[tokio::test]
async fn a_newer_or_damaged_table_is_refused() {
    let (server, client) = serving(&[]).await;
    client.run("CREATE TABLE t AS SELECT 1 AS a").await;
    let path = server.root().join("t").join(MANIFEST);
    let manifest = fs::read_to_string(&path).unwrap();
    let mut newer: serde_json::Value = serde_json::from_str(&manifest).unwrap();
    let mut endless = newer.clone();
    endless["files"][0]["rows"] = u64::MAX.into();
    newer["version"] = 99.into();
    for (contents, code, words) in [
        (newer.to_string(), "0A000", "newer release"),
        (endless.to_string(), "XX001", "out of range"),
        (manifest[..20].to_owned(), "XX001", "is damaged"),
        (manifest.replace("0_0_0.parquet", "../other.parquet"), "XX001", "is damaged"),
    ] {
        fs::write(&path, contents).unwrap();
        client.fails("SELECT * FROM t", code, words).await;
        client.fails("DROP TABLE t", code, words).await;
    }
    fs::write(&path, manifest).unwrap();
    fs::remove_file(server.root().join("t/0_0_0.parquet")).unwrap();
    client.fails("SELECT count(*) FROM t", "XX001", "/t/0_0_0.parquet").await;
    client.run("DROP TABLE t").await;
}

#[tokio::test]
async fn a_read_only_server_changes_nothing() {
    let server = Server::start_with(&["--read-only"]);
    server.write("t.csv", "n\n1\n");
    let client = server.connect().await;
    for sql in [
        "CREATE TABLE t AS SELECT 1 AS a",
        "CREATE VIEW v AS SELECT 1 AS a",
        "DROP TABLE t",
        "DROP VIEW v",
        "ALTER SYSTEM SET store.format = 'json'",
    ] {
        client.fails(sql, "25006", "").await;
    }
    assert_eq!(client.all("`t.csv`").await, ["1"]);
    assert_eq!(names_in(server.root()), ["t.csv"]);
}
