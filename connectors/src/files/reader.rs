//! Blocking reads of one file through `object_store`.

use std::cell::Cell;
use std::fs::File;
use std::future::Future;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use kiri_common::{Error, Result, SqlState};
use object_store::path::Path;
use object_store::{GetOptions, GetResultPayload, ObjectStore};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::encoding::Transcoder;
use super::{DataFile, Identity, Seal};
use crate::Storage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
}

impl Compression {
    /// Splits a codec's extension off a file name.
    pub fn split(name: &str) -> (&str, Option<Self>) {
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        match extension.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => (stem, Some(Self::Gzip)),
            "zst" | "zstd" => (stem, Some(Self::Zstd)),
            "bz2" => (stem, Some(Self::Bzip2)),
            _ => (name, None),
        }
    }
}

thread_local! {
    static BYTES_READ: Cell<u64> = const { Cell::new(0) };
}

/// An open file. Clones share the handle, and each read says where it is.
#[derive(Clone)]
pub struct FileReader(Arc<Opened>);

struct Opened {
    file: DataFile,
    bytes: Payload,
}

enum Payload {
    /// The local store hands over the file itself, which spares a copy and a thread hop a read.
    Local(File),
    Remote(Arc<dyn ObjectStore>, Path),
}

impl Payload {
    fn open(storage: &Storage, location: &str) -> io::Result<Self> {
        // The files of temporary tables lie outside the root.
        if location.starts_with('/') {
            return File::open(location).map(Self::Local);
        }
        let path = Path::parse(location).map_err(io::Error::other)?;
        Ok(match wait_briefly(storage.store.get_opts(&path, GetOptions::default()))?.payload {
            GetResultPayload::File(handle, _) => Self::Local(handle),
            GetResultPayload::Stream(_) => Self::Remote(Arc::clone(&storage.store), path),
        })
    }
}

/// The local store does its work on the blocking pool, so waiting for it holds up no task that
/// it needs. Handing this thread's tasks to another first would cost more than the call.
fn wait_briefly<T>(future: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::coop::unconstrained(future))
}

fn changed(file: &DataFile) -> Error {
    Error::new(
        SqlState::SERIALIZATION_FAILURE,
        format!("file \"/{}\" changed while it was being read", file.path),
    )
    .hint("Run the statement again.")
}

impl FileReader {
    /// Opens the version of the file that was listed. One that has only grown, as logs do, is
    /// read up to its listed size.
    pub fn open(storage: &Storage, file: &DataFile) -> Result<Self> {
        let failed = |error: io::Error| Error::io(format_args!("open \"/{}\"", file.path), &error);
        let moved = file.elsewhere.iter().map(|folder| format!("{folder}/{}", file.name()));
        for location in std::iter::once(file.location.clone()).chain(moved) {
            let bytes = match Payload::open(storage, &location) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened.map_err(failed)?,
            };
            if let Payload::Local(handle) = &bytes {
                let (now, then) =
                    (Identity::from(&handle.metadata().map_err(failed)?), file.identity);
                let untouched = (now.size, now.modified_nanos) == (then.size, then.modified_nanos);
                if now.inode != then.inode || !(untouched || now.size > then.size) {
                    continue;
                }
            }
            return Ok(Self(Arc::new(Opened { file: file.clone(), bytes })));
        }
        Err(changed(file))
    }

    pub fn file(&self) -> &DataFile {
        &self.0.file
    }

    pub fn size(&self) -> u64 {
        self.0.file.identity.size
    }

    pub(super) fn seal(&self) -> Seal {
        let Payload::Local(handle) = &self.0.bytes else { return Seal::None };
        Seal::of(handle, self.size()).unwrap_or_default()
    }

    /// What the calling thread has read from all files so far.
    pub fn bytes_read() -> u64 {
        BYTES_READ.get()
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        BYTES_READ.set(BYTES_READ.get() + buffer.len() as u64);
        let read = match &self.0.bytes {
            Payload::Local(handle) => {
                let read = handle.read_exact_at(buffer, offset);
                if self.file().is_intact(handle).is_ok_and(|is_intact| !is_intact) {
                    return Err(changed(self.file()));
                }
                read
            }
            Payload::Remote(store, path) => {
                let range = offset..offset + buffer.len() as u64;
                let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
                let fetched = {
                    let fetch = async { store.get_opts(path, options).await?.bytes().await };
                    tokio::task::block_in_place(|| wait_briefly(fetch))
                };
                fetched.map_err(io::Error::from).and_then(|bytes| bytes.as_ref().read_exact(buffer))
            }
        };
        read.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => changed(self.file()),
            _ => Error::io(format_args!("read \"/{}\"", self.file().path), &error),
        })
    }

    /// The file's content from `offset` on, decompressed if its name says so, and as UTF-8.
    pub fn content(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        let from_start =
            || BufReader::with_capacity(1 << 17, Cursor { reader: self.clone(), offset: 0 });
        let mut decoder: Box<dyn Read + Send> = match self.file().compression() {
            None if self.file().encoding.is_some() => Box::new(from_start()),
            None => return Ok(Box::new(Cursor { reader: self.clone(), offset })),
            Some(_) if self.size() == 0 => Box::new(io::empty()),
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(from_start())),
            Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(from_start())),
            Some(Compression::Zstd) => Box::new(
                zstd::Decoder::with_buffer(from_start())
                    .map_err(|error| self.unreadable(&error))?,
            ),
        };
        if let Some(encoding) = self.file().encoding {
            decoder = Box::new(Transcoder::new(
                BufReader::with_capacity(1 << 16, decoder),
                encoding,
                &self.file().path,
            ));
        }
        io::copy(&mut decoder.by_ref().take(offset), &mut io::sink())
            .map_err(|error| self.unreadable(&error))?;
        Ok(decoder)
    }

    /// The error for a failed read of [`Self::content`].
    pub fn unreadable(&self, error: &io::Error) -> Error {
        Error::find_in(error).unwrap_or_else(|| {
            Error::new(
                SqlState::BAD_FILE_FORMAT,
                format!("could not decompress \"/{}\": {error}", self.file().path),
            )
        })
    }

    /// Makes `error` name this file and the line at `offset` of its content.
    pub fn blame(&self, offset: u64, error: Error) -> Error {
        error.context(format_args!(
            "file \"/{}\", {}",
            self.file().path,
            self.places(&[offset]).concat()
        ))
    }

    /// The lines at `offsets`, which are in order. Lines are counted only now, since a reader that
    /// starts in the middle does not know them.
    pub fn places(&self, offsets: &[u64]) -> Vec<String> {
        let (mut content, mut buffer) = (self.content(0).ok(), vec![0; 1 << 20]);
        let (mut done, mut feeds, mut returns) = (0, 0, 0);
        let mut line = |offset: u64| {
            let mut part =
                content.as_mut()?.take(offset.checked_sub(std::mem::replace(&mut done, offset))?);
            while let read @ 1.. = part.read(&mut buffer).ok()? {
                feeds += memchr::memchr_iter(b'\n', &buffer[..read]).count();
                returns += memchr::memchr_iter(b'\r', &buffer[..read]).count();
            }
            Some(1 + if feeds == 0 { returns } else { feeds })
        };
        let place = |offset: &u64| {
            line(*offset).map_or_else(|| format!("byte {offset}"), |line| format!("line {line}"))
        };
        offsets.iter().map(place).collect()
    }
}

pub struct Cursor {
    reader: FileReader,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.size().saturating_sub(self.offset).min(buffer.len() as u64);
        if length > 0 {
            self.reader
                .read_exact_at(&mut buffer[..length as usize], self.offset)
                .map_err(io::Error::other)?;
        }
        self.offset += length;
        Ok(length as usize)
    }
}

impl Length for FileReader {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for FileReader {
    type T = BufReader<Cursor>;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Self::T> {
        // Only page headers are read this way.
        Ok(BufReader::with_capacity(1024, Cursor { reader: self.clone(), offset }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if offset.saturating_add(length as u64) > self.size() {
            return Err(ParquetError::EOF("its metadata points past the end of the file".into()));
        }
        let mut buffer = vec![0; length];
        self.read_exact_at(&mut buffer, offset)
            .map_err(|error| ParquetError::External(Box::new(error)))?;
        Ok(buffer.into())
    }
}
