//! Which PostgreSQL type stands for which of Kiri's.

use arrow::datatypes::DataType;
use kiri_exec::calendar::MICROS_PER_DAY;
use kiri_exec::types::{self, Base, Family};
use postgres_types::{Kind, Type};

/// Binary dates and timestamps count from 2000, and Kiri's from 1970.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

impl Format {
    /// The format of one value. No codes mean text, and a single code is for all values.
    pub fn at(codes: &[Self], index: usize) -> Self {
        codes.get(index).or(codes.first()).copied().unwrap_or(Self::Text)
    }
}

/// The type that clients are told for a canonical type.
pub fn wire_type(data_type: &DataType) -> Type {
    if types::is_json(data_type) {
        return Type::JSON;
    }
    match types::array_parts(data_type) {
        Some((element, _)) => scalar_and_array(element).1,
        None => scalar_and_array(data_type).0,
    }
}

fn scalar_and_array(data_type: &DataType) -> (Type, Type) {
    match (Family::of(data_type), data_type) {
        (Family::Boolean, _) => (Type::BOOL, Type::BOOL_ARRAY),
        (_, DataType::Int16) => (Type::INT2, Type::INT2_ARRAY),
        (_, DataType::Int32) => (Type::INT4, Type::INT4_ARRAY),
        (_, DataType::Int64) => (Type::INT8, Type::INT8_ARRAY),
        (_, DataType::Float32) => (Type::FLOAT4, Type::FLOAT4_ARRAY),
        (_, DataType::Float64) => (Type::FLOAT8, Type::FLOAT8_ARRAY),
        (Family::Decimal, _) => (Type::NUMERIC, Type::NUMERIC_ARRAY),
        (Family::Bytes, _) => (Type::BYTEA, Type::BYTEA_ARRAY),
        (Family::Date, _) => (Type::DATE, Type::DATE_ARRAY),
        (Family::Time, _) => (Type::TIME, Type::TIME_ARRAY),
        (Family::Timestamp, _) => (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY),
        (Family::TimestampTz, _) => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        (Family::Interval, _) => (Type::INTERVAL, Type::INTERVAL_ARRAY),
        _ => (Type::TEXT, Type::TEXT_ARRAY),
    }
}

/// The type that holds every value of `wire`, if Kiri has one.
pub fn data_type(wire: &Type) -> Option<DataType> {
    if let Kind::Array(element) = wire.kind() {
        return Some(types::array_of(data_type(element)?, Base::One));
    }
    Some(match *wire {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC => types::NUMERIC,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => types::TEXT,
        Type::BYTEA => types::BYTES,
        Type::DATE => DataType::Date32,
        Type::TIME => types::TIME,
        Type::TIMESTAMP => types::TIMESTAMP,
        Type::TIMESTAMPTZ => types::timestamptz(),
        Type::INTERVAL => types::INTERVAL,
        _ => return None,
    })
}

/// `pg_type.typlen`: the bytes of a value, or -1 if they vary.
pub fn size(wire: &Type) -> i16 {
    match *wire {
        Type::BOOL => 1,
        Type::INT2 => 2,
        Type::INT4 | Type::FLOAT4 | Type::DATE => 4,
        Type::INT8 | Type::FLOAT8 | Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ => 8,
        Type::INTERVAL => 16,
        _ => -1,
    }
}

/// `pg_attribute.atttypmod`: a numeric's precision and scale, packed as by PostgreSQL's
/// `make_numeric_typmod`, or -1.
pub fn modifier(data_type: &DataType) -> i32 {
    match *types::array_parts(data_type).map_or(data_type, |(element, _)| element) {
        types::NUMERIC => -1,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            ((i32::from(precision) << 16) | (i32::from(scale) & 0x7ff)) + 4
        }
        _ => -1,
    }
}
