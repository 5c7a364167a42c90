//! The reading half of a socket: cuts the bytes into frames, and notices a client that is gone.
//!
//! Nothing is taken from the buffer until a message is whole, so any wait may be abandoned.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use kiri_common::Result;
use parking_lot::Mutex;
use tokio_util::io::poll_read_buf;

use super::socket::Socket;
use super::{connection_lost, violation};

/// The most that a message may take if it holds only names, or comes before the login is done.
const SMALL_MESSAGE: usize = 10_000;

/// How much pipelined input is taken in while a statement runs.
const READ_AHEAD: usize = 16 << 20;
const READ_SIZE: usize = 8 << 10;

pub struct Frame {
    pub kind: u8,
    pub body: Bytes,
}

/// Shared, since `COPY` takes frames while [`Self::closed`] keeps watch.
pub struct Input {
    socket: Socket,
    buffer: Mutex<BytesMut>,
    /// The most that a message may take if it holds SQL or values.
    large_message: usize,
}

impl Input {
    pub fn new(socket: Socket, large_message: usize) -> Self {
        Self { socket, buffer: Mutex::default(), large_message }
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.lock().is_empty()
    }

    /// The body of a message that opens a connection, which has no type byte.
    pub async fn opening(&self) -> Result<Bytes> {
        self.body(0, SMALL_MESSAGE).await
    }

    /// The body of a client's answer to a challenge.
    pub async fn credentials(&self) -> Result<Bytes> {
        match self.next_kind().await? {
            b'p' => self.body(1, SMALL_MESSAGE).await,
            b'X' => Err(connection_lost()),
            kind => Err(violation(format!("expected SASL response, got message type {kind}"))),
        }
    }

    /// The type of the next message, which stays unread.
    pub async fn next_kind(&self) -> Result<u8> {
        self.fill(1).await?;
        Ok(self.buffer.lock()[0])
    }

    /// The next message. After an error the start of the one behind it is unknown, so the
    /// connection must end.
    pub async fn frame(&self) -> Result<Frame> {
        let kind = self.next_kind().await?;
        let limit = match kind {
            b'Q' | b'P' | b'B' | b'F' | b'd' => self.large_message,
            b'D' | b'E' | b'C' | b'H' | b'S' | b'X' | b'c' | b'f' => SMALL_MESSAGE,
            _ => return Err(violation(format!("invalid frontend message type {kind}"))),
        };
        Ok(Frame { kind, body: self.body(1, limit).await? })
    }

    /// Completes when the client has hung up. Input that comes first is kept for [`Self::frame`]:
    /// left in the socket, it would hold back the end of the stream.
    pub async fn closed(&self) {
        while self.buffer.lock().len() < READ_AHEAD {
            if poll_fn(|context| self.poll_read(context)).await.is_err() {
                return;
            }
            // A wait for a frame in this same task must look at the buffer again.
            tokio::task::yield_now().await;
        }
        // A socket with unread bytes is always ready, so there is no event to wait for.
        while !self.socket.has_hung_up() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// What follows the length that stands at the byte `start`.
    async fn body(&self, start: usize, limit: usize) -> Result<Bytes> {
        self.fill(start + 4).await?;
        let length = (&self.buffer.lock()[start..]).get_u32() as usize;
        if length < 4 {
            return Err(violation(format!("invalid message length {length}")));
        }
        if length > limit {
            let error =
                violation(format!("message of {length} bytes is longer than the limit of {limit}"));
            let hint = "Send less at a time, or start Kiri with a larger --max-message-size.";
            return Err(if limit == self.large_message { error.hint(hint) } else { error });
        }
        self.fill(start + length).await?;
        Ok(self.buffer.lock().split_to(start + length).freeze().slice(start + 4..))
    }

    /// The buffer grows with the bytes that arrive, not with the length that was claimed.
    async fn fill(&self, length: usize) -> Result<()> {
        poll_fn(|context| {
            while self.buffer.lock().len() < length {
                ready!(self.poll_read(context))?;
            }
            Poll::Ready(Ok(()))
        })
        .await
    }

    fn poll_read(&self, context: &mut Context) -> Poll<Result<()>> {
        let mut buffer = self.buffer.lock();
        buffer.reserve(READ_SIZE);
        poll_read_buf(pin!(self.socket.clone()), context, &mut *buffer).map(|read| match read {
            Ok(1..) => Ok(()),
            _ => Err(connection_lost()),
        })
    }
}
