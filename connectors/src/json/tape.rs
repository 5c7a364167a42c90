//! One parsed record, as a flat list of nodes.

use arrow::datatypes::DataType;
use base64::Engine;
use kiri_exec::json::write_string;
use kiri_exec::{calendar, types};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Float,
    String,
    /// A Mongo-style wrapper, by its place in [`WRAPPERS`].
    Wrapped(u8),
    Array,
    /// Followed by a string and a value for each member.
    Object,
}

type Wrapper = (&'static str, fn() -> DataType);

/// The keys of the wrappers that `store.json.extended_types` unwraps, and their types.
pub const WRAPPERS: [Wrapper; 10] = [
    ("$numberLong", || DataType::Int64),
    ("$numberInt", || DataType::Int64),
    ("$numberDouble", || DataType::Float64),
    ("$numberDecimal", || types::NUMERIC),
    ("$date", types::timestamptz),
    ("$dateDay", || DataType::Date32),
    ("$time", || types::TIME),
    ("$interval", || types::INTERVAL),
    ("$binary", || types::BYTES),
    ("$oid", || types::TEXT),
];

#[derive(Clone, Copy)]
pub struct Node {
    pub kind: Kind,
    /// A scalar's place in the tape's text. For a container, `end` is the node after its last.
    pub start: u32,
    pub end: u32,
}

#[derive(Default)]
pub struct Tape {
    pub nodes: Vec<Node>,
    /// The scalars: strings unescaped, the rest as written.
    pub text: String,
}

impl Tape {
    pub fn root(&self) -> Value<'_> {
        Value { tape: self, index: 0 }
    }

    /// Ends a scalar whose text began at `start`.
    pub fn push_scalar(&mut self, kind: Kind, start: usize) {
        self.nodes.push(Node { kind, start: start as u32, end: self.text.len() as u32 });
    }

    /// If the last object, at `index`, is a wrapper, replaces it by a scalar whose text casts to
    /// the wrapper's type.
    pub fn unwrap_extended(&mut self, index: usize) -> Option<()> {
        let mut members = Value { tape: self, index }.members().filter(|(key, _)| *key != "$type");
        let ((key, value), None) = (members.next()?, members.next()) else { return None };
        let wrapper = WRAPPERS.iter().position(|(name, _)| *name == key)?;
        let mut text = String::new();
        match (key, value.kind()) {
            (_, Kind::Null | Kind::Array | Kind::Object) => return None,
            ("$date", Kind::Integer | Kind::Wrapped(_)) => {
                calendar::write_timestamp(
                    &mut text,
                    value.text().parse::<i64>().ok()?.checked_mul(1000)?,
                );
            }
            ("$binary", _) => {
                let bytes = base64::engine::general_purpose::STANDARD.decode(value.text()).ok()?;
                text =
                    bytes.iter().fold("\\x".to_owned(), |hex, byte| hex + &format!("{byte:02x}"));
            }
            _ => text.push_str(value.text()),
        }
        drop(members);
        let start = self.text.len();
        self.text.push_str(&text);
        self.nodes.truncate(index);
        self.push_scalar(Kind::Wrapped(wrapper as u8), start);
        Some(())
    }
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    tape: &'a Tape,
    index: usize,
}

impl<'a> Value<'a> {
    pub fn kind(self) -> Kind {
        self.tape.nodes[self.index].kind
    }

    /// A scalar's text.
    pub fn text(self) -> &'a str {
        let node = self.tape.nodes[self.index];
        &self.tape.text[node.start as usize..node.end as usize]
    }

    fn end(self) -> usize {
        match self.kind() {
            Kind::Array | Kind::Object => self.tape.nodes[self.index].end as usize,
            _ => self.index + 1,
        }
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let (mut next, end) = (self.index + 1, self.end());
        std::iter::from_fn(move || {
            let item = (next < end).then_some(Self { tape: self.tape, index: next })?;
            next = item.end();
            Some(item)
        })
    }

    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let mut items = self.items();
        std::iter::from_fn(move || Some((items.next()?.text(), items.next()?)))
    }

    /// Appends the value as compact JSON.
    pub fn write(self, out: &mut String) {
        match self.kind() {
            Kind::String | Kind::Wrapped(_) => write_string(out, self.text()),
            Kind::Array | Kind::Object => {
                let is_object = self.kind() == Kind::Object;
                out.push(if is_object { '{' } else { '[' });
                for (position, item) in self.items().enumerate() {
                    if position > 0 {
                        out.push(if is_object && position % 2 == 1 { ':' } else { ',' });
                    }
                    item.write(out);
                }
                out.push(if is_object { '}' } else { ']' });
            }
            _ => out.push_str(self.text()),
        }
    }
}
