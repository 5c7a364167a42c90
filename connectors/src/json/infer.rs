//! Finds the columns of JSON files. Where types conflict the column is text, so nothing is lost.

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use kiri_common::{Activity, Result};
use kiri_exec::types::{self, Base};

use super::records::Records;
use super::tape::{Kind, Value, WRAPPERS};
use crate::Storage;
use crate::cache::Cached;
use crate::files::FileReader;
use crate::format::{Format, JsonFormat};
use crate::table::{Columns, Sampling, TableFile};
use crate::text::survives_as_double;

/// What the values at one place have been so far.
#[derive(Clone, Default, PartialEq)]
enum Shape {
    #[default]
    Null,
    /// Integers that a double also holds exactly.
    SmallInteger,
    Scalar(DataType),
    Array(Box<Shape>),
    Object(IndexMap<String, Shape>),
}

const TEXT: Shape = Shape::Scalar(types::TEXT);
pub(super) const HUGE_INTEGER: DataType = DataType::Decimal128(38, 0);

fn scalar_shape(value: Value, format: &JsonFormat) -> Shape {
    Shape::Scalar(match value.kind() {
        Kind::Null => return Shape::Null,
        _ if format.all_text => types::TEXT,
        Kind::Boolean => DataType::Boolean,
        Kind::Integer | Kind::Float if format.numbers_as_double => DataType::Float64,
        Kind::Integer => match value.text().parse::<i64>() {
            Ok(integer) if integer.unsigned_abs() <= 1 << 53 => return Shape::SmallInteger,
            Ok(_) => DataType::Int64,
            Err(_) if value.text().trim_start_matches('-').len() <= 38 => HUGE_INTEGER,
            Err(_) => types::TEXT,
        },
        Kind::Float if is_double(value.text()) => DataType::Float64,
        Kind::Wrapped(wrapper) => WRAPPERS[usize::from(wrapper)].1(),
        _ => types::TEXT,
    })
}

/// A number as a double, unless it is too large for one.
pub(super) fn as_double(text: &str) -> Option<f64> {
    fast_float2::parse(text)
        .ok()
        .filter(|double: &f64| !double.is_infinite() || text.ends_with("Infinity"))
}

/// Whether a double holds what `text` means. Any program may print a double to 17 digits.
fn is_double(text: &str) -> bool {
    let Some(double) = as_double(text) else { return false };
    if !double.is_finite() || (text.len() <= 18 && double != 0.0) {
        return true;
    }
    let mantissa = text.chars().take_while(|c| !matches!(c, 'e' | 'E'));
    let digits: String = mantissa.filter(char::is_ascii_digit).collect();
    (digits.trim_matches('0').len() <= 17 && double != 0.0) || survives_as_double(text, &digits)
}

/// Whether a scalar loses nothing as `data_type`.
pub(super) fn fits(value: Value, data_type: &DataType, format: &JsonFormat) -> bool {
    let mut shape = Shape::Scalar(data_type.clone());
    shape.merge(&scalar_shape(value, format));
    shape == Shape::Scalar(data_type.clone())
}

impl Shape {
    fn add(&mut self, value: Value, format: &JsonFormat) {
        match (&mut *self, value.kind()) {
            (Self::Null, Kind::Array | Kind::Object) => {
                *self = if value.kind() == Kind::Array {
                    Self::Array(Box::default())
                } else {
                    Self::Object(IndexMap::new())
                };
                self.add(value, format);
            }
            (Self::Array(element), Kind::Array) => {
                value.items().for_each(|item| element.add(item, format))
            }
            (Self::Object(members), Kind::Object) => {
                for (position, (key, member)) in value.members().enumerate() {
                    let usual = members
                        .get_index(position)
                        .filter(|(known, _)| *known == key)
                        .map(|_| position);
                    let index = usual
                        .or_else(|| members.get_index_of(key))
                        .unwrap_or_else(|| members.insert_full(key.to_owned(), Self::Null).0);
                    members[index].add(member, format);
                }
            }
            (_, Kind::Array | Kind::Object) => *self = TEXT,
            _ => self.merge(&scalar_shape(value, format)),
        }
    }

    fn merge(&mut self, other: &Self) {
        let is_number = |data_type: &DataType| data_type.is_numeric();
        match (&mut *self, other) {
            (_, Self::Null) | (Self::SmallInteger, Self::SmallInteger) => {}
            (Self::Scalar(a), Self::Scalar(b)) if a == b => {}
            (Self::Scalar(a), Self::SmallInteger) if is_number(a) => {}
            (Self::SmallInteger, Self::Scalar(b)) if is_number(b) => *self = other.clone(),
            (Self::Null, _) => *self = other.clone(),
            (Self::Scalar(a), Self::Scalar(b))
                if types::digits(a).is_some() && types::digits(b).is_some() =>
            {
                *a = types::common_type(a, b).unwrap_or(types::TEXT);
            }
            (Self::Array(a), Self::Array(b)) => a.merge(b),
            (Self::Object(a), Self::Object(b)) => {
                b.iter().for_each(|(key, member)| a.entry(key.clone()).or_default().merge(member))
            }
            _ => *self = TEXT,
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::SmallInteger => DataType::Int64,
            Self::Scalar(data_type) => data_type.clone(),
            Self::Array(element) => types::array_of(element.data_type(), Base::Zero),
            Self::Object(members) if !members.is_empty() => {
                types::struct_of(members.iter().map(|(key, member)| (key, member.data_type())))
            }
            Self::Null | Self::Object(_) => types::TEXT,
        }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Array(element) => element.bytes(),
                Self::Object(members) => {
                    members.iter().map(|(key, member)| key.len() + 40 + member.bytes()).sum()
                }
                _ => 0,
            }
    }
}

struct Survey {
    shape: Shape,
    complete: bool,
}

impl Cached for Survey {
    fn bytes(&self) -> usize {
        self.shape.bytes()
    }
}

fn survey(
    reader: &FileReader,
    format: JsonFormat,
    budget: u64,
    activity: &Activity,
) -> Result<Survey> {
    let (mut records, mut shape) = (Records::new(reader, format, 1 << 16)?, Shape::Null);
    while !records.is_finished() && (records.window.offset() < budget || shape == Shape::Null) {
        activity.check()?;
        records.read(|record| {
            shape.add(record, &format);
            Ok(())
        })?;
    }
    Ok(Survey { shape, complete: records.is_finished() })
}

/// The keys of all records, in the order in which they first appear.
pub fn describe(
    storage: &Storage,
    files: &[&mut TableFile],
    sampling: Sampling,
    activity: &Activity,
) -> Result<Columns> {
    let (mut shape, mut complete) = (Shape::Null, true);
    for TableFile { file, format, .. } in files.iter().map(|file| &**file) {
        let Format::Json(format) = format else { continue };
        let budget = sampling.budget(file);
        let load = || survey(&FileReader::open(storage, file)?, *format, budget, activity);
        let survey = storage.cache.get(file, format!("{format:?} {budget}"), load)?;
        shape.merge(&survey.shape);
        complete &= survey.complete;
    }
    let Shape::Object(members) = shape else { return Ok(Columns::default()) };
    Ok(Columns {
        types: members.into_iter().map(|(key, member)| (key, member.data_type())).collect(),
        sampled: !complete,
    })
}
