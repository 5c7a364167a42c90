//! Parquet files that other programs wrote: types, merging, pruning and damage.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array,
    Float64Array, Int8Array, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    TimestampMillisecondArray, TimestampNanosecondArray, UInt32Array, UInt64Array,
};
use arrow::datatypes::{Float64Type, Int64Type};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::files::serving;

const GROUP_ROWS: usize = 60;
const PAGE_ROWS: usize = 10;

fn column(name: &str, values: impl Array + 'static) -> (&str, ArrayRef) {
    (name, Arc::new(values))
}

fn file<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_write_batch_size(PAGE_ROWS)
        .set_dictionary_enabled(false)
        .set_statistics_truncate_length(Some(4))
        .set_column_index_truncate_length(Some(4));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn types_keep_their_values() {
    let (server, client) = serving(&[]).await;
    let bytes = file([
        column("tiny", Int8Array::from(vec![-128])),
        column("u32", UInt32Array::from(vec![u32::MAX])),
        column("u64", UInt64Array::from(vec![u64::MAX])),
        column("d", Decimal128Array::from(vec![-150]).with_precision_and_scale(5, 2).unwrap()),
        column("raw", BinaryArray::from_vec(vec![b"\x00\xff"])),
        column("ms", TimestampMillisecondArray::from(vec![-1]).with_timezone("Asia/Tokyo")),
        column("ns", TimestampNanosecondArray::from(vec![1])),
        column("list", ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(7), None])])),
    ]);
    server.write("t.parquet", &bytes);
    server.write("no_extension", &bytes);
    for table in ["`t.parquet`", "no_extension"] {
        assert_eq!(
            client.all(table).await,
            ["-128|4294967295|18446744073709551615|-1.50|\\x00ff|1969-12-31 23:59:59.999+00|\
              1970-01-01 00:00:00|{7,NULL}"]
        );
    }
    assert_eq!(
        client.rows("SELECT list[0] FROM `t.parquet` WHERE u32 > 5 AND u64 > 5").await,
        ["7"]
    );
}

#[tokio::test]
async fn files_merge_by_column_name_in_any_case() {
    let (server, client) = serving(&[]).await;
    server.write(
        "d/1.parquet",
        file([column("id", Int32Array::from(vec![1])), column("v", Int32Array::from(vec![10]))]),
    );
    server.write(
        "d/2.parquet",
        file([
            column("extra", BooleanArray::from(vec![true])),
            column("v", StringArray::from(vec!["9"])),
            column("ID", Int64Array::from(vec![1 << 40])),
        ]),
    );
    assert_eq!(client.columns("d").await, "id bigint, v text, extra boolean");
    assert_eq!(client.all("d").await, ["1099511627776|9|t", "1|10|NULL"]);
    assert_eq!(client.rows("SELECT v FROM d WHERE id > 5").await, ["9"]);
    assert_eq!(client.rows("SELECT id FROM d WHERE extra IS NULL AND v < '2'").await, ["1"]);
}

#[tokio::test]
async fn an_integer_is_not_rounded_to_match_another_file() {
    let (server, client) = serving(&[]).await;
    let long = Some((1 << 53) + 1);
    server.write(
        "d/1.parquet",
        file([
            column("v", Int64Array::from(vec![long])),
            column("list", ListArray::from_iter_primitive::<Int64Type, _, _>([Some([long])])),
        ]),
    );
    server.write(
        "d/2.parquet",
        file([
            column("v", Float64Array::from(vec![0.5])),
            column(
                "list",
                ListArray::from_iter_primitive::<Float64Type, _, _>([Some([Some(0.5)])]),
            ),
        ]),
    );
    for sql in ["SELECT v FROM d", "SELECT list FROM d"] {
        client.fails(sql, "22003", "\"/d/1.parquet\", row group 0").await;
    }
}

/// Values that drift upwards in runs, so that pages have narrow bounds and some are all NULL or
/// all NaN. Each is an index into a list of `count` values.
fn runs(random: &mut StdRng, rows: usize, count: usize) -> Vec<Option<usize>> {
    let mut picks = Vec::new();
    while picks.len() < rows {
        let near = (picks.len() * count / rows + random.random_range(0..2)) % count;
        let pick = match random.random_range(0..8) {
            0 => None,
            1 => Some(count - 1),
            _ => Some(near),
        };
        picks.extend(vec![pick; *[1, 1, 4, 12, 25, 70].choose(random).unwrap()]);
    }
    picks.truncate(rows);
    picks
}

const INTEGERS: [i32; 6] = [i32::MIN, -1, 0, 3, 4, i32::MAX];
const FLOATS: [f64; 8] = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 0.1, 2.0, f64::INFINITY, f64::NAN];
const TEXTS: [&str; 7] = ["", "Z", "a", "abcdef", "abcdeg", "é", "神奈川県"];

fn random_file(random: &mut StdRng, first_id: i64) -> Vec<u8> {
    const ROWS: usize = 400;
    fn pick<T: Copy>(random: &mut StdRng, from: &[T]) -> Vec<Option<T>> {
        runs(random, ROWS, from.len()).into_iter().map(|at| at.map(|at| from[at])).collect()
    }
    let decimals = Decimal128Array::from(pick(random, &[-150, 0, 10, 300, 99999]));
    file([
        column("id", Int64Array::from_iter_values((first_id..).take(ROWS))),
        column("i", Int32Array::from(pick(random, &INTEGERS))),
        column("u", UInt32Array::from(pick(random, &[0, 3, 1 << 31, u32::MAX]))),
        column("f", Float64Array::from(pick(random, &FLOATS))),
        column("r", Float32Array::from(pick(random, &FLOATS.map(|value| value as f32)))),
        column("n", decimals.with_precision_and_scale(20, 2).unwrap()),
        column("s", StringArray::from(pick(random, &TEXTS))),
        column("d", Date32Array::from(pick(random, &[-1, 0, 1, 365]))),
        column("b", BooleanArray::from(pick(random, &[false, true]))),
    ])
}

fn random_filter(random: &mut StdRng, depth: u32) -> String {
    if depth > 0 && random.random_bool(0.5) {
        let (left, right) = (random_filter(random, depth - 1), random_filter(random, depth - 1));
        return match random.random_range(0..4) {
            0 => format!("NOT ({left})"),
            1 => format!("({left} OR {right})"),
            _ => format!("({left} AND {right})"),
        };
    }
    let numbers = &["-1", "0", "0.1", "3", "3.5", "2147483647", "2147483648"][..];
    let floats = &["-1.5", "0", "'-0'", "0.1", "2", "'Infinity'", "'NaN'"][..];
    let (name, values) = *[
        ("i", numbers),
        ("u", numbers),
        ("n", numbers),
        ("f", floats),
        ("f", floats),
        ("r", floats),
        ("s", &["''", "'a'", "'abcd'", "'abcdef'", "'abce'", "'é'", "'神奈川県'"]),
        ("d", &["'1969-12-31'", "'1970-01-02'", "TIMESTAMP '1970-01-01 12:00'"]),
        ("b", &["true", "false"]),
    ]
    .choose(random)
    .unwrap();
    let (a, b) = (values.choose(random).unwrap(), values.choose(random).unwrap());
    match random.random_range(0..12) {
        0 => format!("{name} IS NULL"),
        1 => format!("{name} IS NOT NULL"),
        2 => format!("{name} IN ({a}, {b})"),
        3 => format!("{name} NOT IN ({a}, {b})"),
        4 => format!("{name} BETWEEN {a} AND {b}"),
        5 => format!("({name} IS DISTINCT FROM {a})"),
        6 if name == "s" => format!("s {}LIKE 'abcde%'", ["", "NOT "].choose(random).unwrap()),
        _ => format!("{name} {} {a}", ["=", "<>", "<", "<=", ">", ">="].choose(random).unwrap()),
    }
}

#[tokio::test]
async fn pruning_never_changes_an_answer() {
    let (server, pruned) = serving(&[]).await;
    let mut random = StdRng::seed_from_u64(2);
    pruned.run("SET store.partition.hash_distribute = true").await;
    server.write("t/1.parquet", random_file(&mut random, 0));
    server.write("t/2.parquet", random_file(&mut random, 1000));
    server.write("t/3.parquet", file([column("id", Int64Array::from(vec![2000]))]));
    pruned.run("CREATE TABLE by_float PARTITION BY (f) AS SELECT * FROM t").await;
    pruned.run("CREATE TABLE by_text PARTITION BY (s) AS SELECT * FROM t").await;
    let whole = server.connect().await;
    whole.run("SET planner.enable_pruning = false").await;

    let mut queries: Vec<_> = (0..90)
        .map(|_| format!("SELECT count(*), sum(id) FROM @ WHERE {}", random_filter(&mut random, 2)))
        .collect();
    // Sorts with a limit, and joins, hand the scan filters while it runs.
    for name in ["i", "f", "r", "s"] {
        for order in ["ASC", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"] {
            queries.push(format!("SELECT id FROM @ ORDER BY {name} {order}, id LIMIT 3"));
        }
        for id in [5, 200, 399] {
            queries.push(format!(
                "SELECT count(*) FROM (SELECT {name} FROM t WHERE id = {id}) a JOIN @ b USING ({name})"
            ));
        }
        queries.push(format!("SELECT min({name}), max({name}) FROM @"));
    }
    for (query, stored) in queries.iter().zip(["by_float", "by_text"].into_iter().cycle()) {
        let expected = whole.rows(&query.replace('@', "t")).await;
        for table in ["t", stored] {
            let sql = query.replace('@', table);
            assert_eq!(pruned.rows(&sql).await, expected, "{sql}");
        }
    }
}

#[tokio::test]
async fn damage_is_named_and_is_not_met_where_nothing_is_needed() {
    let (server, client) = serving(&[]).await;
    let ids = || Int64Array::from_iter_values(0..3 * GROUP_ROWS as i64);
    let intact = file([column("id", ids()), column("other", ids())]);
    let footer =
        ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(intact.clone())).unwrap();
    // The first page of `other` in the rows from 60 on.
    let page = footer.row_group(1).column(1).data_page_offset() as usize;
    let mut damaged = intact.clone();
    damaged[page..page + 16].fill(0xff);
    server.write("t.parquet", damaged);

    let place = "\"/t.parquet\", row group 1";
    client.fails("SELECT sum(other) FROM `t.parquet`", "22P04", place).await;
    assert_eq!(client.rows("SELECT sum(id) FROM `t.parquet`").await, ["16110"]);
    let elsewhere = [5, 100].map(|id| format!("SELECT other FROM `t.parquet` WHERE id = {id}"));
    assert_eq!(client.rows(&elsewhere.join(";")).await, ["5", "100"]);
    client.run("SET planner.enable_pruning = false").await;
    for sql in elsewhere {
        client.fails(&sql, "22P04", place).await;
    }

    for broken in [&intact[..intact.len() - 1], &intact[intact.len() - 20..], b"a,b\n", b""] {
        server.write("t.parquet", broken);
        client.fails("SELECT * FROM `t.parquet`", "22P04", "\"/t.parquet\", footer").await;
    }
}

#[tokio::test]
async fn the_dates_that_early_drill_shifted_are_set_right() {
    const SHIFT: i32 = 4_881_176;
    let written_by = |writer: &str, days: Vec<i32>| {
        let batch = RecordBatch::try_from_iter([column("day", Date32Array::from(days))]).unwrap();
        let properties = WriterProperties::builder().set_created_by(writer.to_owned()).build();
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    };
    let (server, client) = serving(&[]).await;
    server.write("t/drill.parquet", written_by("parquet-mr", vec![SHIFT - 1, SHIFT + 16_000]));
    server.write("t/spark.parquet", written_by("parquet-mr version 1.13.1", vec![0, 2_932_896]));
    assert_eq!(client.all("t").await, ["1969-12-31", "1970-01-01", "2013-10-22", "9999-12-31"]);
    assert_eq!(client.all("t WHERE day < '1970-01-01'").await, ["1969-12-31"]);
}

#[tokio::test]
async fn a_dictionary_offset_of_zero_means_none() {
    let bytes = bytes::Bytes::from(file([column("n", Int64Array::from(vec![1, 2]))]));
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
    let group = metadata.row_group(0).clone();
    let chunk = group.column(0).clone().into_builder().set_dictionary_page_offset(Some(0));
    let (start, length) = group.column(0).byte_range();
    let group = group.into_builder().set_column_metadata(vec![chunk.build().unwrap()]).build();
    let metadata = metadata.into_builder().set_row_groups(vec![group.unwrap()]).build();
    let mut odd = bytes[..(start + length) as usize].to_vec();
    parquet::file::metadata::ParquetMetaDataWriter::new(&mut odd, &metadata).finish().unwrap();
    let (server, client) = serving(&[]).await;
    server.write("t.parquet", odd);
    assert_eq!(client.all("`t.parquet`").await, ["1", "2"]);
}
