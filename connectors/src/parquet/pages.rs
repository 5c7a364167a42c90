//! The bytes that the decoder reads. A page that would decompress to more than the server should
//! hold is refused before the decoder makes room for it.

use std::io::{self, BufRead, Read};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use kiri_common::{Error, Result, SqlState};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::files::FileReader;

#[derive(Clone)]
pub(super) struct Pages {
    pub reader: FileReader,
    /// With an offset index the decoder fetches each page whole. Without, it reads the header first.
    pub is_indexed: bool,
    pub failure: Failure,
}

/// The first error of our own that a read met. The decoder keeps nothing of one but its words.
#[derive(Clone, Default)]
pub(super) struct Failure(Arc<OnceLock<Error>>);

impl Failure {
    fn note(&self, error: &(dyn std::error::Error + 'static)) {
        Error::find_in(error).into_iter().for_each(|ours| _ = self.0.set(ours));
    }

    pub fn or(&self, other: Error) -> Error {
        self.0.get().cloned().unwrap_or(other)
    }
}

/// `header` is a Thrift struct that begins with the page's kind and its size.
fn check_size(header: &[u8], reader: &FileReader) -> Result<()> {
    const NEXT_INTEGER: u8 = 0x15;
    let [NEXT_INTEGER, _, NEXT_INTEGER, size @ ..] = header else { return Ok(()) };
    let size = prost::encoding::decode_varint(&mut &*size).unwrap_or(0) / 2;
    // Some writers make pages of 100 MB in the ordinary course of things.
    let most = (kiri_exec::memory_limit() / 2).clamp(128 << 20, 1 << 30);
    if size <= most as u64 {
        return Ok(());
    }
    let (path, most) = (&reader.file().path, most >> 20);
    let message = format!("file \"/{path}\": a page decompresses to more than {most} MB");
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
}

/// Checked only if it is read, since the decoder also opens one where it has the header already.
pub(super) struct Header {
    bytes: <FileReader as ChunkReader>::T,
    unchecked: Option<FileReader>,
    failure: Failure,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut read = || {
            if let Some(reader) = self.unchecked.take() {
                check_size(self.bytes.fill_buf()?, &reader).map_err(io::Error::other)?;
            }
            self.bytes.read(buffer)
        };
        read().inspect_err(|error| self.failure.note(error))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.reader.size()
    }
}

impl ChunkReader for Pages {
    type T = Header;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Header> {
        let (unchecked, failure) = (Some(self.reader.clone()), self.failure.clone());
        Ok(Header { bytes: self.reader.get_read(offset)?, unchecked, failure })
    }

    fn get_bytes(&self, offset: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let checked = |bytes: Bytes| {
            if self.is_indexed {
                check_size(&bytes, &self.reader)
                    .map_err(|error| ParquetError::External(Box::new(error)))?;
            }
            Ok(bytes)
        };
        self.reader
            .get_bytes(offset, length)
            .and_then(checked)
            .inspect_err(|error| self.failure.note(error))
    }
}
