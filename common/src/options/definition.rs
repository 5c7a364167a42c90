//! What an option is: its name, the values that it takes, and how they are read and shown.

use crate::words::parse_quantity;
use crate::{Error, Result, SqlState, parse_byte_size};

#[derive(Debug)]
pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub scope: Scope,
    pub help: &'static str,
}

#[derive(Debug)]
pub enum Kind {
    Bool,
    /// A whole number within inclusive bounds.
    Integer(i64, i64),
    /// A number of at least the given one.
    Float(f64),
    /// A number of bytes within inclusive bounds, which may be written with a unit.
    Bytes(i64, i64),
    /// Milliseconds, which may be written with a unit.
    Duration,
    Text,
    /// One of some words. `a|b` takes `b` as another spelling of `a`.
    Choice(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Set for a connection or for the system.
    All,
    /// Shown, never set.
    Fixed,
}

#[derive(Clone, Debug, serde::Deserialize, PartialEq, serde::Serialize)]
pub enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

const TIME_UNITS: &[(&[&str], f64)] = &[
    (&["d"], 86_400_000.0),
    (&["h"], 3_600_000.0),
    (&["min"], 60_000.0),
    (&["s"], 1000.0),
    (&["ms", ""], 1.0),
    (&["us"], 0.001),
];

fn first_spelling(choice: &str) -> &str {
    choice.split('|').next().unwrap_or(choice)
}

impl Kind {
    /// The values taken, in words.
    pub fn describe(&self) -> String {
        match self {
            Self::Bool => "true or false".into(),
            Self::Integer(min, i64::MAX) => format!("a whole number from {min}"),
            Self::Integer(min, max) => format!("a whole number from {min} to {max}"),
            Self::Float(min) => format!("a number from {min}"),
            Self::Bytes(min, i64::MAX) => format!("a size such as 64MB, from {min} bytes"),
            Self::Bytes(min, max) => format!("a size such as 64MB, from {min} to {max} bytes"),
            Self::Duration => "milliseconds, or a time such as 30s or 5min".into(),
            Self::Text => "text".into(),
            Self::Choice(_) => self.choices().unwrap_or_default().join(" or "),
        }
    }

    /// The words of a choice, each in its first spelling.
    pub fn choices(&self) -> Option<Vec<&'static str>> {
        let Self::Choice(choices) = *self else { return None };
        Some(choices.iter().copied().map(first_spelling).collect())
    }

    /// The type as Drill's `sys.options` names it.
    pub fn drill_name(&self) -> &'static str {
        match self {
            Self::Bool => "BIT",
            Self::Integer(..) | Self::Bytes(..) | Self::Duration => "BIGINT",
            Self::Float(_) => "FLOAT",
            Self::Text | Self::Choice(_) => "VARCHAR",
        }
    }
}

impl Scope {
    /// As Drill's `sys.options` names it.
    pub fn drill_name(self) -> &'static str {
        match self {
            Self::All => "ALL",
            Self::Fixed => "BOOT",
        }
    }
}

impl Definition {
    pub fn parse(&self, text: &str) -> Result<Value> {
        let word = text.trim().to_ascii_lowercase();
        let within = |number: Option<i64>, min, max| {
            number.filter(|n| (min..=max).contains(n)).map(Value::Integer)
        };
        let value = match self.kind {
            Kind::Bool => match word.as_str() {
                "true" | "t" | "on" | "yes" | "y" | "1" => Some(Value::Bool(true)),
                "false" | "f" | "off" | "no" | "n" | "0" => Some(Value::Bool(false)),
                _ => None,
            },
            Kind::Integer(min, max) => within(word.parse().ok(), min, max),
            Kind::Float(min) => {
                word.parse().ok().filter(|n| (min..f64::INFINITY).contains(n)).map(Value::Float)
            }
            Kind::Bytes(min, max) => {
                within(parse_byte_size(&word).and_then(|n| n.try_into().ok()), min, max)
            }
            Kind::Duration => within(
                parse_quantity(&word, TIME_UNITS).and_then(|n| n.try_into().ok()),
                0,
                i32::MAX.into(),
            ),
            Kind::Text => Some(Value::Text(text.to_owned())),
            Kind::Choice(choices) => {
                let bare = |text: &str| text.replace([' ', '\''], "").to_ascii_lowercase();
                let found = choices
                    .iter()
                    .find(|choice| choice.split('|').any(|one| bare(one) == bare(&word)));
                found.map(|choice| Value::Text(first_spelling(choice).to_owned()))
            }
        };
        value.ok_or_else(|| {
            let message = format!("invalid value for parameter \"{}\": \"{text}\"", self.name);
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
                .hint(format!("It takes {}.", self.kind.describe()))
        })
    }

    /// The inverse of [`Self::parse`].
    pub fn show(&self, value: &Value) -> String {
        match (value, &self.kind) {
            (Value::Integer(millis @ 1..), Kind::Duration) => TIME_UNITS
                .iter()
                .map(|(names, factor)| (names[0], (*factor as i64).max(1)))
                .find(|(_, factor)| millis % factor == 0)
                .map(|(unit, factor)| format!("{}{unit}", millis / factor))
                .unwrap_or_default(),
            (Value::Bool(flag), _) => flag.to_string(),
            (Value::Integer(number), _) => number.to_string(),
            (Value::Float(number), _) => number.to_string(),
            (Value::Text(text), _) => text.clone(),
        }
    }

    pub fn is_default(&self, value: &Value) -> bool {
        self.parse(self.default).is_ok_and(|default| default == *value)
    }

    /// Fails for an option that can only be shown.
    pub fn check_settable(&self) -> Result<()> {
        match self.scope {
            Scope::All => Ok(()),
            Scope::Fixed => Err(Error::new(
                SqlState::CANT_CHANGE_RUNTIME_PARAM,
                format!("parameter \"{}\" cannot be changed", self.name),
            )),
        }
    }
}
