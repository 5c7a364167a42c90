//! What to make of a request that failed: whether to send it again, and what to tell the user.

use std::error::Error;
use std::future::Future;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use hdfs_native::HdfsError;
use object_store::Error as StoreError;

use super::Remote;
use super::settings::MASK;

/// The S3 client has retried most failures at length by itself. What has failed this quickly
/// it has not: a listing that was cut off, say.
const QUICK: Duration = Duration::from_secs(5);

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

fn kind(error: &StoreError) -> ErrorKind {
    match (error, causes(error).find_map(|cause| cause.downcast_ref())) {
        (_, Some(HdfsError::FileNotFound(_))) => ErrorKind::NotFound,
        (_, Some(HdfsError::RPCError(class, message))) => match class.rsplit('.').next() {
            Some("FileNotFoundException") => ErrorKind::NotFound,
            _ if message.contains("is not a directory") => ErrorKind::NotADirectory,
            Some("ParentNotDirectoryException") => ErrorKind::NotADirectory,
            Some("InvalidPathException") => ErrorKind::InvalidFilename,
            Some("AccessControlException") => ErrorKind::PermissionDenied,
            Some("PathIsNotEmptyDirectoryException") => ErrorKind::DirectoryNotEmpty,
            Some("DSQuotaExceededException" | "NSQuotaExceededException") => {
                ErrorKind::QuotaExceeded
            }
            _ => ErrorKind::Other,
        },
        (StoreError::NotFound { .. }, _) => ErrorKind::NotFound,
        (StoreError::AlreadyExists { .. }, _) => ErrorKind::AlreadyExists,
        (StoreError::InvalidPath { .. }, _) => ErrorKind::InvalidData,
        (StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. }, _) => {
            ErrorKind::PermissionDenied
        }
        // Errors of listings do not give their status any other way.
        _ => match error.to_string().split_once("status code: ").map(|(_, rest)| rest.get(..3)) {
            Some(Some("401" | "403")) => ErrorKind::PermissionDenied,
            Some(Some("400" | "404" | "501")) => ErrorKind::InvalidInput,
            Some(Some("416")) => ErrorKind::UnexpectedEof,
            _ => ErrorKind::Other,
        },
    }
}

/// The body of S3's answer may repeat the request with its token, so only two fields are taken.
fn reason(error: &StoreError) -> String {
    let text = causes(error).last().map(ToString::to_string).unwrap_or_default();
    let field = |name: &str| {
        Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
    };
    match (field("Code"), field("Message")) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        _ => {
            let end = text.find(['\n', '<', '[']).unwrap_or(text.len());
            text[..end].trim_end_matches([' ', ':']).to_owned()
        }
    }
}

impl Remote {
    fn explain(&self, kind: ErrorKind, reason: String) -> io::Error {
        let reason =
            self.settings.secrets().fold(reason, |text, secret| text.replace(secret, MASK));
        io::Error::new(kind, format!("storage plugin \"{}\": {reason}", self.plugin))
    }

    /// Makes a request that is safe to repeat, and that moves about `bytes`.
    pub(super) async fn request<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        bytes: u64,
        attempt: impl Fn() -> F,
    ) -> io::Result<T> {
        let (start, mut tries) = (Instant::now(), 0);
        // The HDFS client has neither time limits nor retries of its own.
        let (limit, patience, retries) = match self.hdfs {
            Some(_) => {
                (self.timeout + Duration::from_secs(bytes >> 20), self.timeout, self.retries)
            }
            None => (Duration::MAX, QUICK, self.retries.min(3)),
        };
        loop {
            let error = match tokio::time::timeout(limit, attempt()).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => self.explain(kind(&error), reason(&error)),
                Err(_) => self.explain(ErrorKind::TimedOut, "no answer came in time".into()),
            };
            if error.kind() != ErrorKind::Other || tries >= retries || start.elapsed() > patience {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(50 << tries.min(5))).await;
            tries += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_request_that_s3_repeats_is_left_out() {
        let body = "Server returned non-2xx status code: 403 Forbidden: <Error><Code>\
            SignatureDoesNotMatch</Code><Message>Check your key.</Message><CanonicalRequest>\
            x-amz-security-token:hush</CanonicalRequest></Error>";
        let error = StoreError::Generic { store: "S3", source: body.into() };
        assert_eq!(reason(&error), "SignatureDoesNotMatch: Check your key.");
        assert_eq!(kind(&error), ErrorKind::PermissionDenied);
    }
}
