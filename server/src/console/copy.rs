//! `COPY` to standard output and from standard input.

use std::io::{self, BufRead};
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use kiri_common::{Error, Result};
use kiri_planner::syntax::CopyOptions;

use super::Console;
use super::screen::Screen;
use crate::copy::{Encoder, Feed, Framing};
use crate::session::{Response, Statement};
use crate::watch::Watch;

impl Console {
    pub(super) async fn copy_out(
        &mut self,
        statement: &Arc<Statement>,
        options: &CopyOptions,
        watch: &Watch,
        screen: &mut Screen,
    ) -> Result<()> {
        let response = self.session.execute(statement, Vec::new(), watch.activity()).await?;
        let Some(mut rows) = response.rows else { return Ok(()) };
        let (mut encoder, mut written) = (Encoder::new(options, &rows, Framing::Bare)?, 0);
        while let Some(mut batch) = watch.unless_stopped(rows.batches.try_next()).await? {
            while batch.num_rows() > 0 {
                watch.activity().check()?;
                let (data, count) = encoder.rows(&batch)?;
                screen.write(&data)?;
                (batch, written) = (batch.slice(count, batch.num_rows() - count), written + count);
            }
        }
        screen.write(&encoder.end(written)?)
    }

    pub(super) async fn copy_in(
        &mut self,
        statement: &Arc<Statement>,
        watch: &Watch,
    ) -> Result<Response> {
        let (_, feed) = self.session.begin_copy(statement, watch.activity()).await?;
        // Not waited for, since a read from a terminal or a pipe cannot be interrupted.
        let reader = thread::Builder::new().spawn(move || {
            let outcome =
                read_input(&feed).map_err(|error| Error::io("read standard input", &error));
            block_on(feed.end(outcome));
        });
        reader.map_err(|error| Error::io("start a thread", &error))?;
        self.session.execute(statement, Vec::new(), watch.activity()).await
    }
}

fn read_input(feed: &Feed) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let piece = Bytes::copy_from_slice(input.fill_buf()?);
        if piece.is_empty() {
            return Ok(());
        }
        input.consume(piece.len());
        block_on(feed.data(piece));
    }
}
