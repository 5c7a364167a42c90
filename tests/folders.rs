//! From a name to its files: folders, globs, the columns of a path, and the workspace's walls.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use crate::support::files::serving;

const LOGS: [(&str, &str); 7] = [
    ("logs/top.csv", "n\n1\n"),
    ("logs/1994/a.csv", "n\n2\n"),
    ("logs/1994/Q1/b.csv", "n\n3\n"),
    ("logs/1995/Q1/deep/c.csv", "n\n4\n"),
    ("logs/.hidden.csv", "n\n100\n"),
    ("logs/_temporary/a.csv", "n\n100\n"),
    ("logs/README", "Not data.\n"),
];

#[tokio::test]
async fn a_folder_is_read_at_any_depth() {
    let (_server, client) = serving(&LOGS).await;
    assert_eq!(
        client.all("dfs.logs").await,
        ["1|NULL|NULL|NULL", "2|1994|NULL|NULL", "3|1994|Q1|NULL", "4|1995|Q1|deep"]
    );
    assert!(client.notices()[0].contains("\"/logs/README\" is not read"));
    for pruning in [true, false] {
        client.run(&format!("SET planner.enable_pruning = {pruning}")).await;
        for (filter, expected) in [
            ("dir0 = 1994", "2 3"),
            ("dir0 IS NULL", "1"),
            ("dir1 = 'Q1' AND n > 3", "4"),
            ("dir0 = '1995' OR n = 1", "1 4"),
            ("NOT (dir0 = '1994' AND n = 2)", "1 3 4"),
            ("upper(filename) = 'B.CSV'", "3"),
            ("dir0 = '2000'", ""),
        ] {
            let rows = client.sorted(&format!("SELECT n FROM logs WHERE {filter}")).await;
            assert_eq!(rows.join(" "), expected, "{filter}");
        }
    }
}

#[tokio::test]
async fn globs_match_one_level_each() {
    let (server, client) = serving(&LOGS).await;
    server.write("odd [1]#2%20.csv", "n\n5\n");
    for (glob, expected) in [
        ("logs/*.csv", "1"),
        ("logs/*/*.csv", "2"),
        ("/logs/199?/Q1", "3 4"),
        ("logs/199[5-9]", "4"),
        ("logs/{top.csv,1995}", "1 4"),
        ("logs/1995/../1994/./a.csv", "2"),
        ("odd [1]#2%20.csv", "5"),
    ] {
        let rows = client.sorted(&format!("SELECT n FROM dfs.`{glob}`")).await;
        assert_eq!(rows.join(" "), expected, "{glob}");
    }
    assert_eq!(client.sorted("SELECT dir0 FROM `logs/*/Q1`").await, ["1994", "1995"]);
    client.fails("SELECT * FROM `logs/*.json`", "42P01", "does not exist").await;
    client.fails("SELECT * FROM `logs/[`", "42602", "invalid glob").await;
}

#[tokio::test]
async fn key_value_folders_are_typed_columns() {
    let (_server, client) = serving(&[
        ("t/year=9/day=2024-01-31/zip=007/a.json", "{n: 1}"),
        ("t/year=10/day=2024-02-01/zip=a%2Fb/a.json", "{n: 2}"),
        ("t/year=__HIVE_DEFAULT_PARTITION__/a.json", "{n: 3}"),
    ])
    .await;
    assert_eq!(client.columns("t").await, "n bigint, year bigint, day date, zip text");
    assert_eq!(
        client.all("t").await,
        ["1|9|2024-01-31|007", "2|10|2024-02-01|a/b", "3|NULL|NULL|NULL"]
    );
    assert_eq!(client.rows("SELECT n, dir0 FROM t WHERE year > 9").await, ["2|year=10"]);
}

#[tokio::test]
async fn a_filter_on_the_path_spares_the_other_files() {
    let (_server, client) =
        serving(&[("t/a/1.csv", "1\n"), ("t/b/1.csv", "\"never closed\n")]).await;
    let sql = "SELECT columns[0] FROM t WHERE dir0 = 'a'";
    assert_eq!(client.rows(sql).await, ["1"]);
    client.run("SET planner.enable_pruning = false").await;
    client.fails(sql, "22P04", "\"/t/b/1.csv\", line 1").await;
}

#[tokio::test]
async fn filename_and_its_kin_come_when_named() {
    let (_server, client) =
        serving(&[("d/e/t.csv", "n\n1\n"), ("own.json", "{filename: \"mine\"}")]).await;
    assert_eq!(client.all("`d/e/t.csv`").await, ["1"]);
    assert_eq!(
        client.rows("SELECT filename, suffix, filepath, fqn, lmt > 0 FROM d").await,
        ["t.csv|csv|/d/e|/d/e/t.csv|t"]
    );
    assert_eq!(client.rows("SELECT filename FROM `own.json`").await, ["mine"]);
}

#[tokio::test]
async fn the_files_of_a_folder_merge_by_column_name() {
    let (server, client) = serving(&[
        ("t/1.csv", "id,v\n1,2\n"),
        ("t/2.tsv", "extra\tV\tid\nx\t0.5\t2\n"),
        ("t/empty.csv", ""),
    ])
    .await;
    assert_eq!(client.all("t").await, ["1|2.0|NULL", "2|0.5|x"]);
    server.write("t/3.csv", "3,4\n");
    client.fails("SELECT * FROM t", "22P04", "\"/t/3.csv\" seems to have none").await;
    server.write("t/4.json", "{}");
    client.fails("SELECT * FROM t", "22P04", "both text and json").await;
}

#[tokio::test]
async fn the_next_query_sees_files_added_replaced_and_removed() {
    let (server, client) = serving(&[("t/1.csv", "a\n1\n")]).await;
    let prepared = client.prepare("SELECT count(*) FROM t").await.unwrap();
    let count = async || client.query_one(&prepared, &[]).await.unwrap().get::<_, i64>(0);
    assert_eq!(count().await, 1);
    server.write("t/2.csv", "a\n2\n");
    assert_eq!(count().await, 2);
    fs::remove_file(server.root().join("t/2.csv")).unwrap();
    assert_eq!(client.all("t").await, ["1"]);

    // The same size and modification time, as `cp -p` may leave.
    let path = server.root().join("t/1.csv");
    let modified = path.metadata().unwrap().modified().unwrap();
    server.write("t/1.csv", "b\n7\n");
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(client.rows("SELECT b FROM t").await, ["7"]);

    fs::remove_file(path).unwrap();
    client.fails("SELECT * FROM t", "42P01", "holds no data files").await;
}

#[tokio::test]
async fn schemas_are_listed_and_used() {
    let (server, client) =
        serving(&[("t.csv", "n\n1\n"), ("tmp/t.csv", "n\n2\n"), ("notes.txt", "")]).await;
    for name in ["\"t.csv\"", "public.\"t.csv\"", "dfs.`t.csv`", "dfs.`/t.csv`", "dfs.root.`t.csv`"]
    {
        assert_eq!(client.all(name).await, ["1"]);
    }
    assert!(client.rows("SHOW SCHEMAS").await.contains(&"dfs.tmp".to_owned()));
    assert_eq!(client.rows("SHOW TABLES").await, ["public|t.csv", "public|tmp"]);
    assert!(client.rows("SHOW FILES").await[0].starts_with("notes.txt|f|t|0|"));
    let error = client.fails("SELECT * FROM t", "42P01", "does not exist").await;
    assert!(error.detail().unwrap().contains(server.root().file_name().unwrap().to_str().unwrap()));
    assert!(error.hint().unwrap().contains("t.csv"));
    client.run("USE dfs.tmp").await;
    assert_eq!(client.all("`t.csv`").await, ["2"]);
    assert_eq!(client.rows("SHOW TABLES").await, ["dfs.tmp|t.csv"]);
}

#[tokio::test]
async fn no_path_or_link_leaves_its_workspace() {
    let outside = TempDir::new().unwrap();
    fs::write(outside.path().join("t.csv"), "n\n9\n").unwrap();
    let (server, client) =
        serving(&[("t.csv", "n\n1\n"), ("tmp/t.csv", "n\n2\n"), ("d/t.csv", "n\n3\n")]).await;
    symlink(outside.path(), server.root().join("out")).unwrap();
    symlink(outside.path().join("t.csv"), server.root().join("d/link.csv")).unwrap();
    symlink("../t.csv", server.root().join("tmp/up.csv")).unwrap();
    let sibling = outside.path().file_name().unwrap().to_str().unwrap();
    for sql in [
        &format!("SELECT * FROM dfs.`../{sibling}/t.csv`"),
        "SELECT * FROM dfs.`out/t.csv`",
        "SELECT * FROM dfs.`ou*/*.csv`",
        "SELECT * FROM dfs.d",
        "SELECT * FROM table(dfs.`d/link.csv`(type => 'text'))",
        "SELECT * FROM dfs.tmp.`../t.csv`",
        "SELECT * FROM dfs.tmp.`up.csv`",
        "SHOW FILES IN dfs.`out`",
        "CREATE TABLE dfs.`out/new` AS SELECT 1 AS a",
        "CREATE VIEW dfs.`out/new` AS SELECT 1 AS a",
        "DROP TABLE dfs.`out`",
    ] {
        client.fails(sql, "42501", "outside the workspace").await;
    }
    let absolute = format!("SELECT * FROM dfs.`{}/t.csv`", outside.path().display());
    client.fails(&absolute, "42P01", "does not exist").await;
    assert_eq!(outside.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn links_within_the_workspace_are_followed_once() {
    let (server, client) = serving(&[("t.csv", "n\n1\n"), ("d/t.csv", "n\n2\n")]).await;
    for (target, link) in [("../t.csv", "d/link.csv"), (".", "d/loop"), ("gone", "d/dangling.csv")]
    {
        symlink(target, server.root().join(link)).unwrap();
    }
    assert_eq!(client.sorted("SELECT n, filename FROM d").await, ["1|link.csv", "2|t.csv"]);
}

#[tokio::test]
async fn the_data_directory_is_out_of_reach() {
    let server = crate::support::Server::start_with(&["--data-dir", "d/state"]);
    server.write("d/t.json", "{n: 1}");
    let client = server.connect().await;
    client.run("ALTER SYSTEM SET store.format = 'json'").await;
    symlink("d/state/options.json", server.root().join("link.json")).unwrap();
    for sql in [
        "SELECT * FROM `d/state/options.json`",
        "SELECT * FROM `d/state/*`",
        "SELECT * FROM `link.json`",
        "SHOW FILES IN dfs.`d/state`",
        "CREATE TABLE `d/state/t` AS SELECT 1 AS a",
    ] {
        client.fails(sql, "42501", "data directory").await;
    }
    assert_eq!(client.all("d").await, ["1"]);
    client.fails("SELECT * FROM `d/*/options.json`", "42P01", "does not exist").await;
}
