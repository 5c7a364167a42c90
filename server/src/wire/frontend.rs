//! The messages that clients send.
//!
//! `pgwire` has decoders for these, but they panic on a short message and replace invalid UTF-8.

use kiri_common::{Error, Result, SqlState};

use super::input::Frame;
use super::types::Format;
use super::violation;

pub enum Request<'a> {
    Query(&'a str),
    Parse {
        name: &'a str,
        sql: &'a str,
        oids: Vec<u32>,
    },
    Bind(Bind<'a>),
    Describe(Target<'a>),
    Execute {
        portal: &'a str,
        max_rows: Option<usize>,
    },
    Close(Target<'a>),
    Flush,
    Sync,
    /// The tail of a failed COPY, which the protocol says to ignore.
    Copy,
}

pub struct Bind<'a> {
    pub portal: &'a str,
    pub statement: &'a str,
    pub parameter_formats: Vec<Format>,
    pub parameters: Vec<Option<&'a [u8]>>,
    pub result_formats: Vec<Format>,
}

pub enum Target<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

impl<'a> Request<'a> {
    pub fn decode(frame: &'a Frame) -> Result<Self> {
        let mut body = Reader::new(&frame.body);
        let request = match frame.kind {
            b'Q' => Self::Query(body.string()?),
            b'P' => Self::Parse {
                name: body.string()?,
                sql: body.string()?,
                oids: body.list(Reader::u32)?,
            },
            b'B' => Self::Bind(Bind {
                portal: body.string()?,
                statement: body.string()?,
                parameter_formats: body.list(format)?,
                parameters: body.list(Reader::value)?,
                result_formats: body.list(format)?,
            }),
            b'D' => Self::Describe(target(&mut body)?),
            b'E' => Self::Execute {
                portal: body.string()?,
                max_rows: usize::try_from(body.i32()?).ok().filter(|rows| *rows > 0),
            },
            b'C' => Self::Close(target(&mut body)?),
            b'H' => Self::Flush,
            b'S' => Self::Sync,
            b'F' => return Err(Error::unsupported("the fast-path function call")),
            _ => return Ok(Self::Copy),
        };
        body.finish()?;
        Ok(request)
    }
}

fn format(body: &mut Reader) -> Result<Format> {
    match body.i16()? {
        0 => Ok(Format::Text),
        1 => Ok(Format::Binary),
        other => Err(Error::new(
            SqlState::INVALID_PARAMETER_VALUE,
            format!("unsupported format code: {other}"),
        )),
    }
}

fn target<'a>(body: &mut Reader<'a>) -> Result<Target<'a>> {
    match body.array()? {
        [b'S'] => Ok(Target::Statement(body.string()?)),
        [b'P'] => Ok(Target::Portal(body.string()?)),
        [other] => Err(violation(format!("invalid message subtype {other}"))),
    }
}

/// Text from a client. As in PostgreSQL, it may not hold NUL.
pub fn text(bytes: &[u8]) -> Result<&str> {
    let bad = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => return Ok(text),
        Ok(_) => 0,
        Err(error) => bytes[error.valid_up_to()],
    };
    let message = format!("invalid byte sequence for encoding \"UTF8\": {bad:#04x}");
    Err(Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message))
}

/// Takes big-endian fields off the front of a message, or of a binary value.
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*head)
    }

    pub fn i16(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// Text up to a NUL.
    pub fn string(&mut self) -> Result<&'a str> {
        let end = self.0.iter().position(|byte| *byte == 0);
        let end = end.ok_or_else(|| violation("invalid string in message"))?;
        text(&self.take(end + 1)?[..end])
    }

    /// Bytes behind their length, or `None` for NULL.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.i32()? {
            -1 => Ok(None),
            length => self.take(usize::try_from(length).map_err(|_| too_short())?).map(Some),
        }
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Fails if anything is left.
    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(violation("invalid message format")) }
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(too_short)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.u16()?).map(|_| item(self)).collect()
    }
}

fn too_short() -> Error {
    violation("insufficient data left in message")
}
