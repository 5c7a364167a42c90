//! A file or folder in a remote store, and the requests that can be made about it.

use std::fs::File;
use std::future::Future;
use std::hash::{Hash, Hasher};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use hdfs_native::HdfsError;
use object_store::path::Path;
use object_store::{GetOptions, MultipartUpload, ObjectMeta, ObjectStoreExt, PutMode};

use super::{Remote, SEPARATOR, Task};
use crate::files::{Entry, Identity, Metadata, unless_absent};

/// A larger file is uploaded in parts of this size.
const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 4;
/// What is allowed for a listing, as if it were a transfer of this size.
const LISTING_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug)]
pub struct Object {
    pub remote: Arc<Remote>,
    location: String,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.location == other.location
    }
}

impl Eq for Object {}

impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.location.hash(state);
    }
}

fn identity(meta: &ObjectMeta) -> Identity {
    let time = meta.last_modified;
    let version = meta.e_tag.clone().unwrap_or_else(|| time.timestamp().to_string());
    Identity::remote(meta.size, time.timestamp_nanos_opt().unwrap_or(0), Some(&version))
}

fn of_hdfs(error: HdfsError) -> object_store::Error {
    object_store::Error::Generic { store: "HDFS", source: Box::new(error) }
}

fn of_disk(error: io::Error) -> object_store::Error {
    object_store::Error::Generic { store: "disk", source: Box::new(error) }
}

async fn read_part(file: &Arc<File>, range: Range<u64>) -> object_store::Result<Bytes> {
    let file = Arc::clone(file);
    let read = move || {
        let mut part = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut part, range.start).map(|()| part.into()).map_err(of_disk)
    };
    tokio::task::spawn_blocking(read).await?
}

async fn send_parts(
    upload: &mut dyn MultipartUpload,
    file: &Arc<File>,
    size: u64,
) -> object_store::Result<()> {
    let mut sending = FuturesUnordered::new();
    for start in (0..size).step_by(PART_BYTES as usize) {
        if sending.len() >= PARTS_AT_ONCE {
            sending.try_next().await?;
        }
        let part = read_part(file, start..size.min(start + PART_BYTES)).await?;
        sending.push(upload.put_part(part.into()));
    }
    sending.try_collect::<()>().await?;
    upload.complete().await.map(drop)
}

impl Object {
    pub fn new(remote: Arc<Remote>, key: &str) -> Self {
        Self { location: format!("{}{SEPARATOR}{key}", remote.plugin), remote }
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    /// The path from the top of the bucket or file system.
    pub fn key(&self) -> &str {
        &self.location[self.remote.plugin.len() + SEPARATOR.len()..]
    }

    pub fn name(&self) -> &str {
        self.key().rsplit('/').next().unwrap_or_default()
    }

    pub fn child(&self, name: &str) -> Self {
        let slash = if self.key().is_empty() { "" } else { "/" };
        Self {
            remote: Arc::clone(&self.remote),
            location: format!("{}{slash}{name}", self.location),
        }
    }

    pub fn parent(&self) -> Option<Self> {
        let parent = self.key().rsplit_once('/').map_or("", |(parent, _)| parent);
        (!self.key().is_empty()).then(|| Self::new(Arc::clone(&self.remote), parent))
    }

    fn path(&self) -> io::Result<Path> {
        Path::parse(self.key()).map_err(|error| io::Error::new(ErrorKind::InvalidFilename, error))
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> Task<T> {
        Task::spawn(&self.remote.runtime, work)
    }

    /// Starts a request that is safe to repeat. `bytes` is about how much it moves.
    fn send<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send>(
        &self,
        bytes: u64,
        attempt: impl Fn(Arc<Remote>, Path) -> F + Send + Sync + 'static,
    ) -> Task<T> {
        let (remote, path) = (Arc::clone(&self.remote), self.path());
        self.spawn(async move {
            let path = path?;
            remote.request(bytes, || attempt(Arc::clone(&remote), path.clone())).await
        })
    }

    /// `None` unless it is a file.
    pub fn head(&self) -> io::Result<Option<Identity>> {
        if self.key().is_empty() {
            return Ok(None);
        }
        let head = self.send(0, |remote, path| async move { remote.store.head(&path).await });
        Ok(unless_absent(head.wait())?.as_ref().map(identity))
    }

    fn is_folder(&self) -> io::Result<bool> {
        let ask = self.send(0, |remote, path| async move {
            match &remote.hdfs {
                Some(hdfs) => {
                    Ok(hdfs.client.get_file_info(&format!("/{path}")).await.map_err(of_hdfs)?.isdir)
                }
                None => Ok(remote.store.list(Some(&path)).try_next().await?.is_some()),
            }
        });
        Ok(self.key().is_empty() || unless_absent(ask.wait())? == Some(true))
    }

    /// Some programs mark a folder on S3 with an empty file of its name.
    pub fn metadata(&self) -> io::Result<Option<Metadata>> {
        let file = self.head()?;
        let is_folder = file.is_none_or(|file| file.size == 0) && self.is_folder()?;
        Ok(if is_folder { Some(Metadata::Folder) } else { file.map(Metadata::Object) })
    }

    /// What the folder holds, in name order. A folder that is not there holds nothing.
    pub fn list(&self) -> io::Result<Vec<Entry>> {
        let list = self.send(LISTING_BYTES, |remote, path| async move {
            remote.store.list_with_delimiter(Some(&path)).await
        });
        let Some(listed) = unless_absent(list.wait())? else { return Ok(Vec::new()) };
        let folders = listed.common_prefixes.iter().map(|path| (path, Metadata::Folder));
        let files = listed.objects.iter();
        let files = files.map(|meta| (&meta.location, Metadata::Object(identity(meta))));
        let entry = |(path, metadata): (&Path, _)| {
            let name = path.filename().filter(|_| path.as_ref() != self.key())?;
            Some(Entry { name: name.to_owned(), metadata })
        };
        let mut entries: Vec<_> = folders.chain(files).filter_map(entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|file, folder| file.name == folder.name && file.metadata.is_empty());
        Ok(entries)
    }

    /// The files at any depth in the folder.
    pub fn list_all(&self) -> Task<Vec<(Self, Identity)>> {
        let list = self.send(LISTING_BYTES, |remote, path| async move {
            remote.store.list(Some(&path)).try_collect::<Vec<_>>().await
        });
        let remote = Arc::clone(&self.remote);
        let file = move |meta: &ObjectMeta| {
            (Self::new(Arc::clone(&remote), meta.location.as_ref()), identity(meta))
        };
        self.spawn(async {
            Ok(unless_absent(list.join().await)?.iter().flatten().map(file).collect())
        })
    }

    /// Starts reading `range`, or all of the file. Also gives the version that was read.
    pub fn fetch(&self, range: Option<Range<u64>>) -> Task<(Bytes, Identity)> {
        let bytes = range.as_ref().map_or(LISTING_BYTES, |range| range.end - range.start);
        let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
        let (remote, path) = (Arc::clone(&self.remote), self.path());
        self.spawn(async move {
            let (path, _turn) = (path?, remote.transfers.acquire().await);
            let attempt = || async {
                let answer = remote.store.get_opts(&path, options.clone()).await?;
                let version = identity(&answer.meta);
                let content = answer.bytes().await?;
                // The HDFS store looks a file up, and then opens whatever has that name by then.
                if remote.hdfs.is_some() {
                    return Ok((content, identity(&remote.store.head(&path).await?)));
                }
                Ok((content, version))
            };
            remote.request(bytes, attempt).await
        })
    }

    pub fn read(&self) -> io::Result<Bytes> {
        Ok(self.fetch(None).wait()?.0)
    }

    fn put_as(&self, content: Bytes, mode: PutMode) -> Task<()> {
        self.send(content.len() as u64, move |remote, path| {
            let (content, mode) = (content.clone(), mode.clone());
            async move { remote.store.put_opts(&path, content.into(), mode.into()).await.map(drop) }
        })
    }

    pub fn put(&self, content: Bytes) -> Task<()> {
        self.put_as(content, PutMode::Overwrite)
    }

    /// Writes the file unless it exists, and says whether it now holds `content`. After an error
    /// that is not known.
    pub fn create(&self, content: Bytes) -> io::Result<bool> {
        let mut failure = io::Error::other("other writers were in the way");
        // An answer can be lost, and a repeat then runs into what the first request wrote. And two
        // requests that overlap can both be refused.
        for _ in 0..4 {
            match self.put_as(content.clone(), PutMode::Create).finish() {
                Ok(()) => return Ok(true),
                Err(error) => failure = error,
            }
            if let Some((found, _)) = unless_absent(self.fetch(None).finish())? {
                return Ok(found == content);
            }
            if !matches!(failure.kind(), ErrorKind::AlreadyExists | ErrorKind::Other) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(rand::random_range(10..100)));
        }
        Err(io::Error::new(
            Some(failure.kind())
                .filter(|kind| *kind != ErrorKind::AlreadyExists)
                .unwrap_or(ErrorKind::Other),
            failure,
        ))
    }

    pub fn upload(&self, file: File) -> io::Result<()> {
        let (size, file) = (file.metadata()?.len(), Arc::new(file));
        let attempt = move |remote: Arc<Remote>, path| {
            let file = Arc::clone(&file);
            async move {
                if size <= PART_BYTES {
                    let content = read_part(&file, 0..size).await?;
                    return remote.store.put(&path, content.into()).await.map(drop);
                }
                let mut upload = remote.bulk.put_multipart(&path).await?;
                let sent = send_parts(&mut *upload, &file, size).await;
                if sent.is_err() {
                    _ = upload.abort().await;
                }
                sent
            }
        };
        self.send(size, attempt).wait()
    }

    /// On S3 this is a copy and then a delete. A file that someone else has moved is no error.
    pub fn move_to(&self, target: &Self) -> io::Result<()> {
        let to = target.path()?;
        let rename = self.send(0, move |remote, from| {
            let to = to.clone();
            async move { remote.bulk.rename(&from, &to).await }
        });
        unless_absent(rename.finish()).map(drop)
    }

    /// Starts deleting `files`, which are in the same store as this, in no order.
    pub fn remove_all<'a>(&self, files: impl IntoIterator<Item = &'a Self>) -> Task<()> {
        let paths: Vec<_> = files.into_iter().filter_map(|file| file.path().ok()).collect();
        self.send((paths.len() as u64) << 16, move |remote, _| {
            let paths = futures::stream::iter(paths.clone().into_iter().map(Ok)).boxed();
            async move {
                let mut outcomes = remote.store.delete_stream(paths);
                while let Some(outcome) = outcomes.next().await {
                    if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                        outcome?;
                    }
                }
                Ok(())
            }
        })
    }

    pub fn remove(&self) -> Task<()> {
        self.remove_all([self])
    }

    /// Removes the folder if it is empty, and then likewise those above it, `levels` in all. On S3
    /// a folder goes with its last file.
    pub fn prune(&self, levels: usize) -> Task<()> {
        self.send(0, move |remote, path| async move {
            let Some(hdfs) = &remote.hdfs else { return Ok(()) };
            let folder = format!("/{path}");
            for folder in std::path::Path::new(&folder).ancestors().take(levels) {
                if hdfs.client.delete(&folder.to_string_lossy(), false).await.is_err() {
                    break;
                }
            }
            Ok(())
        })
    }
}
