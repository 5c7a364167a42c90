//! How values are laid out as bytes in HBase keys and cells, under Drill's names for the layouts.

use std::fmt::Write;
use std::ops::RangeInclusive;

use crate::{Error, Result, SqlState};

pub const DAY_MILLIS: i128 = 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Number(Number),
    /// Nanoseconds of the day and then a Julian day, both little-endian.
    Impala,
    Utf8,
    /// A character for each byte.
    Latin1,
    Utf16,
    Json,
    /// JSON with MongoDB's wrappers for the types that it lacks.
    ExtendedJson,
}

/// An encoding of one integer: the value itself, milliseconds, or a float's [`float_rank`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub kind: Kind,
    /// Of the integer, in bytes.
    pub width: usize,
    layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Signed,
    Unsigned,
    Float,
    Date,
    Time,
    Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    LittleEndian,
    BigEndian,
    /// HBase's `OrderedBytes`: a tag, and then bytes that sort as the values do.
    Ascending,
    Descending,
    /// Hadoop's variable-length integer.
    Variable,
}

const ENDIAN: &[(&str, Layout)] = &[("", Layout::LittleEndian), ("_BE", Layout::BigEndian)];
const ORDERED: &[(&str, Layout)] = &[("_OB", Layout::Ascending), ("_OBD", Layout::Descending)];
const VARIABLE: &[(&str, Layout)] = &[("_HADOOPV", Layout::Variable)];

type Suffixes = &'static [&'static [(&'static str, Layout)]];

const NUMBERS: &[(&str, Kind, usize, Suffixes)] = &[
    ("BOOLEAN_BYTE", Kind::Boolean, 1, &[&[("", Layout::BigEndian)]]),
    ("TINYINT", Kind::Signed, 1, &[ENDIAN]),
    ("SMALLINT", Kind::Signed, 2, &[ENDIAN]),
    ("INT", Kind::Signed, 4, &[ENDIAN, ORDERED, VARIABLE]),
    ("BIGINT", Kind::Signed, 8, &[ENDIAN, ORDERED, VARIABLE]),
    ("UINT", Kind::Unsigned, 4, &[ENDIAN]),
    ("UINT4", Kind::Unsigned, 4, &[ENDIAN]),
    ("UINT8", Kind::Unsigned, 8, &[ENDIAN]),
    ("FLOAT", Kind::Float, 4, &[ENDIAN, ORDERED]),
    ("DOUBLE", Kind::Float, 8, &[ENDIAN, ORDERED]),
    ("DATE_EPOCH", Kind::Date, 8, &[ENDIAN]),
    ("TIME_EPOCH", Kind::Time, 8, &[ENDIAN]),
    ("TIMESTAMP_EPOCH", Kind::Timestamp, 8, &[ENDIAN]),
];

const OTHERS: &[(&str, Encoding)] = &[
    ("TIMESTAMP_IMPALA", Encoding::Impala),
    ("UTF8", Encoding::Utf8),
    ("UTF-8", Encoding::Utf8),
    ("LATIN1", Encoding::Latin1),
    ("UTF16", Encoding::Utf16),
    ("JSON", Encoding::Json),
    ("SIMPLEJSON", Encoding::Json),
    ("EXTENDEDJSON", Encoding::ExtendedJson),
];

impl Encoding {
    /// Each with the two halves of its name.
    fn all() -> impl Iterator<Item = (&'static str, &'static str, Self)> {
        let numbers = NUMBERS.iter().flat_map(|&(stem, kind, width, suffixes)| {
            suffixes.iter().copied().flatten().map(move |&(suffix, layout)| {
                (stem, suffix, Self::Number(Number { kind, width, layout }))
            })
        });
        numbers.chain(OTHERS.iter().map(|&(name, encoding)| (name, "", encoding)))
    }

    pub fn named(name: &str) -> Result<Self> {
        let upper = name.to_ascii_uppercase();
        let found = Self::all().find(|(stem, suffix, _)| upper.strip_prefix(stem) == Some(suffix));
        found.map(|(.., encoding)| encoding).ok_or_else(|| {
            let names: Vec<_> =
                Self::all().map(|(stem, suffix, _)| [stem, suffix].concat()).collect();
            Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("invalid encoding name \"{name}\""),
            )
            .suggest(name, names.iter().map(String::as_str))
        })
    }
}

/// Turns a float's bits, read as a signed integer, into its place among the floats, and back.
fn mirror(bits: i128, width: usize) -> i128 {
    if bits < 0 { bits ^ ((1 << (8 * width - 1)) - 1) } else { bits }
}

/// The place of `value` among the floats of `width` bytes: 0 is 0, -0 is -1, and NaN is greatest.
pub fn float_rank(value: f64, width: usize) -> i128 {
    let value = if value.is_nan() { f64::NAN } else { value };
    let bits = match width {
        4 => (value as f32).to_bits().cast_signed().into(),
        _ => value.to_bits().cast_signed().into(),
    };
    mirror(bits, width)
}

/// The float with that [`float_rank`]. There is one NaN.
pub fn float_of_rank(rank: i128, width: usize) -> f64 {
    let bits = mirror(rank, width);
    let value =
        if width == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) };
    if value.is_nan() { f64::NAN } else { value }
}

impl Number {
    pub fn domain(self) -> RangeInclusive<i128> {
        let count = 1 << (8 * self.width);
        match self.kind {
            // HBase writes no NaN with a sign.
            Kind::Float if matches!(self.layout, Layout::Ascending | Layout::Descending) => {
                float_rank(f64::NEG_INFINITY, self.width)..=count / 2 - 1
            }
            Kind::Boolean | Kind::Unsigned => 0..=count - 1,
            _ => -count / 2..=count / 2 - 1,
        }
    }

    /// The length of every encoded value, if they have one length.
    pub fn length(self) -> Option<usize> {
        match self.layout {
            Layout::Variable => None,
            Layout::Ascending | Layout::Descending => Some(self.width + 1),
            _ => Some(self.width),
        }
    }

    /// The tag of an ordered value, the bits of the body that are flipped in either direction,
    /// and those of the whole that are flipped for this one.
    fn ordered(self) -> (i128, i128, i128) {
        let bits = 8 * self.width;
        let tag = if self.kind == Kind::Float { 0x30 } else { 0x2B } + i128::from(self.width == 8);
        let inverted = if self.layout == Layout::Descending { (1 << (bits + 8)) - 1 } else { 0 };
        (tag, 1 << (bits - 1), inverted)
    }

    fn plain_bits(self, number: i128) -> i128 {
        if self.kind == Kind::Float { mirror(number, self.width) } else { number }
    }

    /// `number` must lie in the domain.
    pub fn encode(self, number: i128, out: &mut Vec<u8>) {
        let last = |bits: i128, count: usize| bits.to_be_bytes().into_iter().skip(16 - count);
        match self.layout {
            Layout::LittleEndian => out.extend(last(self.plain_bits(number), self.width).rev()),
            Layout::BigEndian => out.extend(last(self.plain_bits(number), self.width)),
            Layout::Ascending | Layout::Descending => {
                let (tag, sign, inverted) = self.ordered();
                out.extend(last(
                    ((tag << (8 * self.width)) + number + sign) ^ inverted,
                    self.width + 1,
                ));
            }
            Layout::Variable if (-112..=127).contains(&number) => out.push(number as u8),
            Layout::Variable => {
                let (lead, size) = if number < 0 { (0x88, !number) } else { (0x90, number) };
                let count = 16 - size.leading_zeros() as usize / 8;
                out.push(lead - count as u8);
                out.extend(last(size, count));
            }
        }
    }

    /// `None` unless `bytes` are what [`Self::encode`] writes for some number. Key ranges rely on
    /// a number having no other spelling.
    pub fn decode(self, bytes: &[u8]) -> Option<i128> {
        if self.length().map_or(bytes.len() > 9, |length| length != bytes.len()) {
            return None;
        }
        let push = |all: i128, byte: &u8| all << 8 | i128::from(*byte);
        let plain = |bits: i128| {
            let wraps = bits > *self.domain().end();
            self.plain_bits(if wraps { bits - (1 << (8 * self.width)) } else { bits })
        };
        match self.layout {
            Layout::LittleEndian => Some(plain(bytes.iter().rfold(0, push))),
            Layout::BigEndian => Some(plain(bytes.iter().fold(0, push))),
            Layout::Ascending | Layout::Descending => {
                let (tag, sign, inverted) = self.ordered();
                let number =
                    (bytes.iter().fold(0, push) ^ inverted) - (tag << (8 * self.width)) - sign;
                self.domain().contains(&number).then_some(number)
            }
            Layout::Variable => {
                let (lead, rest) = bytes.split_first()?;
                let number = match lead {
                    0x80..0x88 => !rest.iter().fold(0, push),
                    0x88..0x90 => rest.iter().fold(0, push),
                    _ => lead.cast_signed().into(),
                };
                Some(number).filter(|number| {
                    self.domain().contains(number) && self.encoded(*number) == bytes
                })
            }
        }
    }

    fn encoded(self, number: i128) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(9);
        self.encode(number, &mut bytes);
        bytes
    }

    /// Ranges of bytes that hold the encodings of all of `numbers`, and of no other number. `None`
    /// if those are scattered.
    pub fn byte_ranges(
        self,
        numbers: RangeInclusive<i128>,
    ) -> Option<Vec<RangeInclusive<Vec<u8>>>> {
        let domain = self.domain();
        let (low, high) = (*numbers.start().max(domain.start()), *numbers.end().min(domain.end()));
        let runs = match self.layout {
            Layout::Ascending | Layout::Descending => vec![(low, high)],
            Layout::LittleEndian | Layout::Variable if self.length() != Some(1) && low < high => {
                return None;
            }
            // Negative numbers sort after the others.
            _ => vec![(low.max(0), high), (low, high.min(-1))],
        };
        let range = |(low, high)| {
            let (a, b) = (self.encoded(low), self.encoded(high));
            if a <= b { a..=b } else { b..=a }
        };
        Some(runs.into_iter().filter(|(low, high)| low <= high).map(range).collect())
    }
}

/// As HBase prints bytes: printable ASCII as it is, and the backslash and the rest as `\xHH`.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' '..=b'~' if byte != b'\\' => text.push(byte.into()),
            _ => _ = write!(text, "\\x{byte:02X}"),
        }
    }
    text
}

/// The reverse of [`escape`]. What is not `\xHH` stands for its UTF-8.
pub fn unescape(text: &str) -> Vec<u8> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::with_capacity(text.len()));
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    while let [first, tail @ ..] = rest {
        rest = if let [b'\\', b'x' | b'X', high, low, tail @ ..] = rest
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            bytes.push((high << 4 | low) as u8);
            tail
        } else {
            bytes.push(*first);
            tail
        };
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_ranges_hold_exactly_the_numbers_asked_for() {
        for (stem, suffix, encoding) in Encoding::all() {
            let Encoding::Number(layout) = encoding else { continue };
            let mut numbers = vec![*layout.domain().end(), 0, 1, 127, 128, 255, 256, 70_000];
            numbers.extend([-1, -112, -113, -128, -257, -70_000]);
            numbers.retain(|number| layout.domain().contains(number));
            for &number in &numbers {
                let bytes = layout.encoded(number);
                assert_eq!(layout.decode(&bytes), Some(number), "{stem}{suffix}");
                assert_eq!(layout.decode(&[&bytes[..], &[0]].concat()), None, "{stem}{suffix}");
                for (&low, &high) in
                    numbers.iter().flat_map(|a| numbers.iter().map(move |b| (a, b)))
                {
                    let Some(ranges) = layout.byte_ranges(low..=high) else { continue };
                    assert_eq!(
                        ranges.iter().any(|range| range.contains(&bytes)),
                        (low..=high).contains(&number),
                        "{stem}{suffix}: {number} in {low}..={high}"
                    );
                }
            }
        }
    }

    #[test]
    fn escaping_round_trips() {
        let all: Vec<u8> = (0..=255).chain(*b"\\x41").collect();
        assert_eq!(unescape(&escape(&all)), all);
        assert_eq!(unescape("\\xfF\\X0a\\xg1\\x4"), b"\xff\n\\xg1\\x4");
    }
}
