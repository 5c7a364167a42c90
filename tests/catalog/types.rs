//! Arrow's types on the wire, in text and in binary.

use std::error::Error;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Decimal128Array, FixedSizeBinaryArray, Float32Array, Int32Array, Int32Builder,
    ListBuilder, MapBuilder, RecordBatch, StringBuilder, StructArray, TimestampMillisecondArray,
    TimestampNanosecondArray,
};
use arrow::datatypes::DataType;
use parquet::arrow::ArrowWriter;
use tokio_postgres::types::{FromSql, Type};

use crate::support::files::serving;

/// A value's bytes, whatever its type.
struct Raw(Vec<u8>);

impl FromSql<'_> for Raw {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(raw.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn parquet(values: ArrayRef) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("v", values)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn case(
    values: impl Array + 'static,
    wire: Type,
    text: &str,
    binary: &[u8],
) -> (Vec<u8>, Type, String, Vec<u8>) {
    (parquet(Arc::new(values)), wire, text.to_owned(), binary.to_vec())
}

#[tokio::test]
async fn every_type_reaches_the_client() {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("鍵");
    map.values().append_null();
    map.append(true).unwrap();
    let mut lists = ListBuilder::new(ListBuilder::new(Int32Builder::new()));
    lists.values().append_value([Some(1)]);
    lists.values().append_value([Some(2), None]);
    lists.append(true);
    let member = Arc::new(Int32Array::from(vec![1])) as ArrayRef;
    let half = arrow::compute::cast(&Float32Array::from(vec![1.5]), &DataType::Float16).unwrap();
    let widest = Decimal128Array::from(vec![1 - 10_i128.pow(38)]).with_precision_and_scale(38, 2);
    let digits = [10, 8, 0x4000, 2].into_iter().chain([9999; 9]).chain([9900]);
    let digits: Vec<_> = digits.flat_map(u16::to_be_bytes).collect();
    let since_2000 = |micros: i64| (micros - 946_684_800_000_000).to_be_bytes();
    let cases = [
        case(
            StructArray::try_from(vec![("a", member)]).unwrap(),
            Type::JSON,
            r#"{"a":1}"#,
            br#"{"a":1}"#,
        ),
        case(map.finish(), Type::JSON, r#"{"鍵":null}"#, r#"{"鍵":null}"#.as_bytes()),
        case(lists.finish(), Type::JSON, "[[1],[2,null]]", b"[[1],[2,null]]"),
        case(widest.unwrap(), Type::NUMERIC, &format!("-{}.99", "9".repeat(36)), &digits),
        case(
            TimestampMillisecondArray::from(vec![253_402_300_799_999]),
            Type::TIMESTAMP,
            "9999-12-31 23:59:59.999",
            &since_2000(253_402_300_799_999_000),
        ),
        // Drivers fail on more than six places, and the two formats must agree.
        case(
            TimestampNanosecondArray::from(vec![-1]),
            Type::TIMESTAMP,
            "1969-12-31 23:59:59.999999",
            &since_2000(-1),
        ),
        case(half, Type::FLOAT4, "1.5", &1.5_f32.to_be_bytes()),
        case(
            FixedSizeBinaryArray::try_from_iter([[0, 255]].iter()).unwrap(),
            Type::BYTEA,
            "\\x00ff",
            &[0, 255],
        ),
    ];
    let (server, client) = serving(&[]).await;
    for (number, (file, wire, text, binary)) in cases.into_iter().enumerate() {
        server.write(format!("{number}.parquet"), file);
        let sql = format!("SELECT v FROM `{number}.parquet`");
        assert_eq!(client.rows(&sql).await, [text.as_str()]);
        let row = client.query_one(&sql, &[]).await.unwrap();
        assert_eq!((row.columns()[0].type_(), row.get::<_, Raw>(0).0), (&wire, binary), "{text}");
    }
}

#[tokio::test]
async fn uuid_json_and_varchar_keep_their_types() {
    let (_server, client) = serving(&[]).await;
    let sql = "SELECT '000102030405060708090A0B0C0D0E0F'::uuid, '{}'::json, 'abc'::varchar(2)";
    let row = client.query_one(sql, &[]).await.unwrap();
    let types: Vec<_> = row.columns().iter().map(|column| column.type_().clone()).collect();
    assert_eq!(types, [Type::UUID, Type::JSON, Type::VARCHAR]);
    assert_eq!(row.get::<_, Raw>(0).0, (0..16).collect::<Vec<u8>>());
    assert_eq!(row.get::<_, &str>(2), "ab");
    client.run("PREPARE p(uuid) AS SELECT $1").await;
    assert_eq!(
        client.rows("EXECUTE p('A0EEBC999C0B4EF8BB6D6BB9BD380A11')").await,
        ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]
    );
    assert_eq!(client.prepare("SELECT $1::uuid").await.unwrap().params(), [Type::UUID]);
}

#[tokio::test]
async fn an_array_parameter_keeps_empty_text_and_the_word_null() {
    let (_server, client) = serving(&[]).await;
    let given = vec![Some(""), Some("NULL"), None];
    let row = client.query_one("SELECT $1::text[]", &[&given]).await.unwrap();
    assert_eq!(row.get::<_, Vec<Option<&str>>>(0), given);
}
