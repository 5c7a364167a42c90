//! Shorthands for the tests that read and write files.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio_postgres::error::DbError;

use super::{Client, PATIENCE, Server};

/// A server whose root holds `files`, given by path and content, and a connection to it.
pub async fn serving(files: &[(&str, &str)]) -> (Server, Client) {
    let server = Server::start();
    files.iter().for_each(|(path, contents)| server.write(path, contents));
    let client = server.connect().await;
    (server, client)
}

/// The names in a folder, in order.
pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = folder.as_ref().read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

impl Client {
    /// [`Self::rows`] in the order of their text.
    pub async fn sorted(&self, sql: &str) -> Vec<String> {
        let mut rows = self.rows(sql).await;
        rows.sort();
        rows
    }

    /// The sorted rows of `SELECT *`.
    pub async fn all(&self, table: &str) -> Vec<String> {
        self.sorted(&format!("SELECT * FROM {table}")).await
    }

    /// A table's columns, as in `id bigint, name text`.
    pub async fn columns(&self, table: &str) -> String {
        let rows = self.rows(&format!("DESCRIBE {table}")).await;
        let column = |row: &String| row.split('|').take(2).collect::<Vec<_>>().join(" ");
        rows.iter().map(column).collect::<Vec<_>>().join(", ")
    }

    /// Checks that `sql` fails with `code` and a message that holds `words`, and that the
    /// connection carries on.
    pub async fn fails(&self, sql: &str, code: &str, words: &str) -> DbError {
        let error = self.error(sql).await;
        assert!(
            error.code().code() == code && error.message().contains(words),
            "{sql}\nexpected {code} {words}\n{error:?}"
        );
        assert_eq!(self.rows("SELECT 1").await, ["1"]);
        error
    }
}
