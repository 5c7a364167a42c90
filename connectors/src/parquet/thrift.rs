//! A second try at a footer that the decoder refuses. Dremio put fields of its own in the
//! description of a column chunk, under numbers that the format has since given to Bloom filters.

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;
use prost::encoding::decode_varint;

use crate::files::FileReader;

/// The fields that lead from the footer to a chunk's description: row groups, columns, metadata.
const TO_CHUNK: &[u64] = &[4, 1, 3];
/// From this field of it on, there are only hints that we do not use.
const FIRST_HINT: u64 = 14;
const MAX_DEPTH: usize = 32;

// The kinds of value in Thrift's compact protocol, as far as Parquet uses them.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const INTEGERS: std::ops::RangeInclusive<u8> = 4..=6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

pub(super) fn footer_without_hints(reader: &FileReader) -> Result<ParquetMetaData> {
    let damaged = || ParquetError::General("the footer is damaged".into());
    let end = reader.size().checked_sub(8).ok_or_else(damaged)?;
    let tail = reader.get_bytes(end, 8)?;
    let &[length, [b'P', b'A', b'R', b'1']] = tail.as_chunks().0 else { return Err(damaged()) };
    let length = u32::from_le_bytes(length);
    let start = end.checked_sub(length.into()).ok_or_else(damaged)?;
    let footer = reader.get_bytes(start, length as usize)?;
    let mut copier = Copier { rest: &footer, copy: Vec::new() };
    copier.value(STRUCT, Some(TO_CHUNK), 0).ok_or_else(damaged)?;
    ParquetMetaDataReader::decode_metadata(&copier.copy)
}

struct Copier<'a> {
    rest: &'a [u8],
    copy: Vec<u8>,
}

impl<'a> Copier<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count).inspect(|bytes| self.copy.extend_from_slice(bytes))
    }

    fn number(&mut self) -> Option<u64> {
        let mut after = self.rest;
        let number = decode_varint(&mut after).ok()?;
        self.bytes(self.rest.len() - after.len()).map(|_| number)
    }

    /// `path` is what is left of the way to a chunk's description, if this value is on it.
    fn value(&mut self, kind: u8, path: Option<&[u64]>, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MAX_DEPTH => None,
            TRUE | FALSE | BYTE => self.bytes(1).map(drop),
            _ if INTEGERS.contains(&kind) => self.number().map(drop),
            DOUBLE => self.bytes(8).map(drop),
            BINARY => self.number().and_then(|length| self.bytes(length as usize)).map(drop),
            LIST => {
                let header = self.bytes(1)?[0];
                let count = if header >> 4 == 15 { self.number()? } else { u64::from(header >> 4) };
                (0..count).try_for_each(|_| self.value(header & 15, path, depth + 1))
            }
            STRUCT => self.fields(path, depth),
            _ => None,
        }
    }

    fn fields(&mut self, path: Option<&[u64]>, depth: usize) -> Option<()> {
        let mut field: u64 = 0;
        loop {
            let start = self.copy.len();
            let header @ 1.. = self.bytes(1)?[0] else { return Some(()) };
            field = match header >> 4 {
                0 => self.number()? / 2,
                step => field.saturating_add(step.into()),
            };
            // A field's header holds all of a boolean.
            if !matches!(header & 15, TRUE | FALSE) {
                self.value(
                    header & 15,
                    path.and_then(|path| path.strip_prefix(&[field])),
                    depth + 1,
                )?;
            }
            if path.is_some_and(<[_]>::is_empty) && field >= FIRST_HINT {
                self.copy.truncate(start);
            }
        }
    }
}
