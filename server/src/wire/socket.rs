//! A connection's socket, which reading and writing share and which may turn to TLS.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use kiri_common::Result;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::connection_lost;

/// All handles belong to one task, so the lock is never waited for.
#[derive(Clone)]
pub struct Socket(Arc<Mutex<Stream>>);

enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
    /// A handshake is under way, or has failed.
    Gone,
}

trait Duplex: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

impl Socket {
    pub fn new(stream: TcpStream) -> Self {
        // Replies are gathered before they are written, so the kernel has nothing to gain by waiting.
        _ = stream.set_nodelay(true);
        Self(Arc::new(Mutex::new(Stream::Plain(stream))))
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(*self.0.lock(), Stream::Tls(_))
    }

    pub async fn encrypt(&self, config: Arc<ServerConfig>) -> Result<()> {
        let Stream::Plain(plain) = std::mem::replace(&mut *self.0.lock(), Stream::Gone) else {
            return Err(connection_lost());
        };
        let stream = TlsAcceptor::from(config).accept(plain).await;
        let stream = stream.map_err(|error| connection_lost().context(error))?;
        *self.0.lock() = Stream::Tls(Box::new(stream));
        Ok(())
    }

    /// Whether the client has closed its end, even with bytes still unread.
    pub fn has_hung_up(&self) -> bool {
        let stream = self.0.lock();
        let socket = match &*stream {
            Stream::Plain(socket) => socket,
            Stream::Tls(stream) => stream.get_ref().0,
            Stream::Gone => return true,
        };
        let ready = socket.ready(Interest::READABLE).now_or_never();
        ready.is_some_and(|ready| ready.map_or(true, |ready| ready.is_read_closed()))
    }

    fn poll<T>(
        &self,
        operation: impl FnOnce(Pin<&mut dyn Duplex>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        match &mut *self.0.lock() {
            Stream::Plain(stream) => operation(Pin::new(stream)),
            Stream::Tls(stream) => operation(Pin::new(stream)),
            Stream::Gone => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_read(context, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(|stream| stream.poll_write(context, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_shutdown(context))
    }
}
