//! Shorthands for the tests that read and write files.

use std::path::Path;
use std::time::{Duration, Instant};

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
