//! Where one statement's output goes. Text that was never flushed is dropped, so a statement
//! that fails before its first row prints nothing.

use std::io::{self, Write};

use kiri_common::{Error, Result, SqlState};

use super::progress::Progress;
use super::report::report_notice;

const HELD_BYTES: usize = 64 << 10;
const CLOSED: &str = "standard output was closed";

pub struct Screen {
    pub text: String,
    /// Removed by the first thing printed, which it would otherwise draw over.
    progress: Option<Progress>,
}

impl Screen {
    pub fn new(progress: Option<Progress>) -> Self {
        Self { text: String::new(), progress }
    }

    pub fn notices(&mut self, notices: Vec<Error>) {
        for notice in notices {
            self.progress = None;
            report_notice(&notice);
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut text = std::mem::take(&mut self.text);
        let written = self.write(text.as_bytes());
        text.clear();
        self.text = text;
        written
    }

    /// Prints at once, ahead of any text that waits.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.progress = None;
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Error::new(SqlState::CONNECTION_FAILURE, CLOSED),
            _ => Error::io("write to standard output", &error),
        })
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.text.len() < HELD_BYTES { Ok(()) } else { self.flush() }
    }
}

/// Whether `error` says only that nobody reads the output any more.
pub fn is_closed(error: &Error) -> bool {
    error.state() == SqlState::CONNECTION_FAILURE && error.message() == CLOSED
}
