//! Bits for Parquet files that Kiri did not write.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::support::files::{names_in, serving};

const QUERY: &str = "SELECT count(*), sum(n) FROM data WHERE n % 100 = 7";

/// Files of any `first` have the same size.
fn write(path: &Path, first: i64) {
    let batch = RecordBatch::try_from_iter([(
        "n",
        Arc::new(Int64Array::from_iter_values(first..first + 20_000)) as ArrayRef,
    )])
    .unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_max_row_group_row_count(Some(7000));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties.build()))
            .unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

fn bytes_of_bitmaps(root: &Path) -> u64 {
    let folders = root.join(".kiri/bitmaps").read_dir().unwrap();
    let files =
        folders.flat_map(|folder| folder.unwrap().path().read_dir().unwrap()).map(Result::unwrap);
    files
        .filter(|file| file.file_name() != "layout.json")
        .map(|file| file.metadata().unwrap().len())
        .sum()
}

#[tokio::test]
async fn bits_are_tied_to_one_version_of_a_file() {
    let (mut server, client) = serving(&[("a.csv", "x\n1\n")]).await;
    let (folder, file) = (server.root().join("data"), server.root().join("data/a.parquet"));
    write(&file, 0);
    write(&folder.join("b.parquet"), 20_000);
    let before = (fs::read(&file).unwrap(), file.metadata().unwrap().modified().unwrap());
    let answer = client.rows(QUERY).await;
    client.run("OPTIMIZE TABLE data").await;
    client.fails("OPTIMIZE TABLE \"a.csv\"", "42809", "nor Parquet").await;
    assert_eq!(
        client.rows("SELECT table_name, kind, stage FROM sys.layouts").await,
        ["data|predicates|done"]
    );
    assert_eq!((fs::read(&file).unwrap(), file.metadata().unwrap().modified().unwrap()), before);
    assert_eq!(names_in(&folder), ["a.parquet", "b.parquet"]);

    server.restart();
    let client = server.connect().await;
    assert_eq!(client.counter(QUERY, "layout_rows_skipped").await, 39_600);
    assert_eq!(client.either_way(QUERY).await, answer);

    // In place, with the size and the time that it had.
    write(&file, 50);
    File::options().write(true).open(&file).unwrap().set_modified(before.1).unwrap();
    assert_eq!(file.metadata().unwrap().len(), before.0.len() as u64);
    assert_ne!(client.either_way(QUERY).await, answer);
    assert_eq!(client.counter(QUERY, "layout_rows_skipped").await, 19_800);
}

#[tokio::test]
async fn frequent_predicates_get_bits_within_the_cap() {
    const STAGE: &str = "SELECT stage FROM sys.layouts";
    let (server, client) = serving(&[]).await;
    for (name, first) in [("a", 0), ("b", 20_000)] {
        write(&server.root().join(format!("data/{name}.parquet")), first);
    }
    client.run("ALTER SYSTEM SET `layout.quiet_time` = 0").await;
    for _ in 0..5 {
        client.run(QUERY).await;
    }
    client.until(STAGE, &["done"]).await;
    assert_eq!(client.counter(QUERY, "layout_rows_skipped").await, 39_600);

    let cap = bytes_of_bitmaps(server.root()) - 1;
    client.run(&format!("ALTER SYSTEM SET `layout.cache_size` = {cap}")).await;
    client.run("OPTIMIZE TABLE data").await;
    assert!((1..=cap).contains(&bytes_of_bitmaps(server.root())));
    client.either_way(QUERY).await;
}
