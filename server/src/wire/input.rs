//! The reading half of a socket: cuts the bytes into frames, and notices a client that is gone.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use kiri_common::Result;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::tcp::OwnedReadHalf;

use super::{connection_lost, violation};

/// The most that a message may take if it holds SQL or values, and if it holds only names.
const LARGE_MESSAGE: usize = 256 << 20;
const SMALL_MESSAGE: usize = 10_000;

/// How much pipelined input is taken in while a statement runs.
const READ_AHEAD: usize = 16 << 20;
const READ_SIZE: usize = 8 << 10;

pub struct Frame {
    pub kind: u8,
    pub body: Bytes,
}

pub struct Input {
    socket: OwnedReadHalf,
    buffer: BytesMut,
}

impl Input {
    pub fn new(socket: OwnedReadHalf) -> Self {
        Self { socket, buffer: BytesMut::new() }
    }

    /// The body of a message that opens a connection, which has no type byte.
    pub async fn opening(&mut self) -> Result<Bytes> {
        self.body(8..=SMALL_MESSAGE).await
    }

    /// The next message. After an error the start of the one behind it is unknown, so the
    /// connection must end.
    pub async fn frame(&mut self) -> Result<Frame> {
        self.fill(1).await?;
        let kind = self.buffer.get_u8();
        let limit = match kind {
            b'Q' | b'P' | b'B' | b'F' | b'd' => LARGE_MESSAGE,
            b'D' | b'E' | b'C' | b'H' | b'S' | b'X' | b'c' | b'f' => SMALL_MESSAGE,
            _ => return Err(violation(format!("invalid frontend message type {kind}"))),
        };
        Ok(Frame { kind, body: self.body(4..=limit).await? })
    }

    /// Completes when the client has hung up. Input that comes first is kept for [`Self::frame`]:
    /// left in the socket, it would hold back the end of the stream.
    pub async fn closed(&mut self) {
        while self.buffer.len() < READ_AHEAD {
            if self.read().await.is_err() {
                return;
            }
        }
        // A socket with unread bytes is always ready, so there is no event to wait for.
        while self.socket.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed())
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn body(&mut self, allowed: RangeInclusive<usize>) -> Result<Bytes> {
        self.fill(4).await?;
        let length = self.buffer.get_u32() as usize;
        if !allowed.contains(&length) {
            let detail =
                format!("This message takes from {} to {} bytes.", allowed.start(), allowed.end());
            return Err(violation(format!("invalid message length {length}")).detail(detail));
        }
        self.fill(length - 4).await?;
        Ok(self.buffer.split_to(length - 4).freeze())
    }

    /// The buffer grows with the bytes that arrive, not with the length that was claimed.
    async fn fill(&mut self, length: usize) -> Result<()> {
        while self.buffer.len() < length {
            self.read().await?;
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<()> {
        self.buffer.reserve(READ_SIZE);
        match self.socket.read_buf(&mut self.buffer).await {
            Ok(1..) => Ok(()),
            _ => Err(connection_lost()),
        }
    }
}
