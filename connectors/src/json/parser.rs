//! Parses JSON as people write it: with comments, trailing commas, unquoted keys and NaN.

use super::tape::{Kind, Node, Tape};
use crate::format::JsonFormat;

/// Arrow, Parquet and this parser all recurse over nested values.
pub const MAX_DEPTH: usize = 128;

pub enum Failure {
    /// The text ended first. There may be more of it.
    Incomplete,
    /// What is wrong at the parser's position.
    Invalid(String),
    TooDeep,
}

type Parsed<T = ()> = Result<T, Failure>;

pub struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    pub format: JsonFormat,
}

impl Parser<'_> {
    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.at..]
    }

    pub fn unexpected(&self, expected: &str) -> Failure {
        match self.text.get(self.at..).and_then(|rest| rest.chars().next()) {
            Some(found) => Failure::Invalid(format!(
                "expected {expected}, but found \"{}\"",
                found.escape_debug()
            )),
            None => Failure::Incomplete,
        }
    }

    /// Skips white space and comments, and gives the byte after them.
    #[inline]
    pub fn peek(&mut self) -> Parsed<u8> {
        loop {
            self.at += match *self.rest() {
                [b' ' | b'\n' | b'\r' | b'\t', ..] => 1,
                [] | [b'/'] => return Err(Failure::Incomplete),
                [b'/', b'/', ..] => {
                    memchr::memchr2(b'\n', b'\r', self.rest()).ok_or(Failure::Incomplete)?
                }
                [b'/', b'*', ..] => {
                    memchr::memmem::find(&self.rest()[2..], b"*/").ok_or(Failure::Incomplete)? + 4
                }
                [byte, ..] => return Ok(byte),
            };
        }
    }

    /// Appends the next value to `tape`.
    pub fn value(&mut self, tape: &mut Tape, depth: usize) -> Parsed {
        match self.peek()? {
            b'"' => self.string(tape),
            b'{' => self.container(Kind::Object, b'}', tape, depth),
            b'[' => self.container(Kind::Array, b']', tape, depth),
            _ => {
                let word = self.word()?;
                let kind = match word {
                    "null" => Kind::Null,
                    "true" | "false" => Kind::Boolean,
                    "NaN" | "Infinity" | "+Infinity" | "-Infinity" if !self.format.refuse_nan => {
                        Kind::Float
                    }
                    "" => return Err(self.unexpected("a value")),
                    _ => number(word)
                        .ok_or_else(|| Failure::Invalid(format!("\"{word}\" is not a value")))?,
                };
                self.take(word.len(), kind, tape);
                Ok(())
            }
        }
    }

    /// The run of letters, digits and signs at the position.
    fn word(&self) -> Parsed<&str> {
        let is_part = |byte: &u8| {
            byte.is_ascii_alphanumeric()
                || matches!(byte, b'.' | b'-' | b'+' | b'_' | b'$' | 0x80..)
        };
        let length =
            self.rest().iter().position(|byte| !is_part(byte)).ok_or(Failure::Incomplete)?;
        Ok(&self.text[self.at..self.at + length])
    }

    fn take(&mut self, length: usize, kind: Kind, tape: &mut Tape) {
        let start = tape.text.len();
        tape.text.push_str(&self.text[self.at..self.at + length]);
        tape.push_scalar(kind, start);
        self.at += length;
    }

    fn container(&mut self, kind: Kind, close: u8, tape: &mut Tape, depth: usize) -> Parsed {
        if depth >= MAX_DEPTH {
            return Err(Failure::TooDeep);
        }
        let index = tape.nodes.len();
        tape.nodes.push(Node { kind, start: 0, end: 0 });
        self.at += 1;
        while self.peek()? != close {
            if kind == Kind::Object {
                self.key(tape)?;
            }
            self.value(tape, depth + 1)?;
            match self.peek()? {
                b',' => self.at += 1,
                next if next == close => {}
                _ => return Err(self.unexpected(&format!("\",\" or \"{}\"", char::from(close)))),
            }
        }
        self.at += 1;
        tape.nodes[index].end = tape.nodes.len() as u32;
        if self.format.extended_types && kind == Kind::Object && depth > 0 {
            tape.unwrap_extended(index);
        }
        Ok(())
    }

    fn key(&mut self, tape: &mut Tape) -> Parsed {
        if self.peek()? == b'"' {
            self.string(tape)?;
        } else {
            match self.word()?.len() {
                0 => return Err(self.unexpected("a key")),
                length => self.take(length, Kind::String, tape),
            }
        }
        if self.peek()? != b':' {
            return Err(self.unexpected("\":\""));
        }
        self.at += 1;
        Ok(())
    }

    fn string(&mut self, tape: &mut Tape) -> Parsed {
        let start = tape.text.len();
        self.at += 1;
        loop {
            let length =
                memchr::memchr3(b'"', b'\\', b'\n', self.rest()).ok_or(Failure::Incomplete)?;
            tape.text.push_str(&self.text[self.at..self.at + length]);
            self.at += length;
            match self.rest()[0] {
                b'"' => break,
                b'\\' => tape.text.push(self.escape()?),
                _ => return Err(Failure::Invalid("a string is not closed on its line".into())),
            }
        }
        self.at += 1;
        tape.push_scalar(Kind::String, start);
        Ok(())
    }

    fn escape(&mut self) -> Parsed<char> {
        let letter = self.text[self.at + 1..].chars().next().ok_or(Failure::Incomplete)?;
        let meant = match letter {
            'u' => return self.code_point(),
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            '"' | '\\' | '/' => letter,
            _ if self.format.escape_any => letter,
            _ => return Err(Failure::Invalid(format!("\"\\{letter}\" is not an escape"))),
        };
        self.at += 1 + letter.len_utf8();
        Ok(meant)
    }

    /// `\uXXXX`, or two of them that make a surrogate pair.
    fn code_point(&mut self) -> Parsed<char> {
        let invalid = || Failure::Invalid("a \\u escape does not spell a character".into());
        let unit = |at: usize| {
            let digits = self
                .rest()
                .get(at..at + 6)
                .ok_or(Failure::Incomplete)?
                .strip_prefix(b"\\u")
                .ok_or_else(invalid)?;
            digits
                .iter()
                .try_fold(0, |unit, digit| {
                    Some(unit * 16 + char::from(*digit).to_digit(16)? as u16)
                })
                .ok_or_else(invalid)
        };
        let first = unit(0)?;
        let second = if (0xd800..0xdc00).contains(&first) { Some(unit(6)?) } else { None };
        let meant = char::decode_utf16([first].into_iter().chain(second))
            .next()
            .and_then(Result::ok)
            .ok_or_else(invalid)?;
        self.at += 6 * meant.len_utf16();
        Ok(meant)
    }
}

fn number(word: &str) -> Option<Kind> {
    fn digits(text: &str) -> Option<&str> {
        Some(text.trim_start_matches(|c: char| c.is_ascii_digit()))
            .filter(|rest| rest.len() < text.len())
    }
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let mut rest = unsigned.strip_prefix('0').or_else(|| digits(unsigned))?;
    if rest.is_empty() {
        return Some(Kind::Integer);
    }
    if let Some(fraction) = rest.strip_prefix('.') {
        rest = digits(fraction)?;
    }
    if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
        rest = digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))?;
    }
    rest.is_empty().then_some(Kind::Float)
}
