//! What becomes of spill files, and of a write, when a statement or the server ends early.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio_postgres::NoTls;

use crate::support::Server;
use crate::support::files::{eventually, names_in};

const SERIES: &str = "generate_series(1, 100000000000) g(n)";

/// How many files of `folder` the server has open, with a name or without.
fn open_in(folder: &Path, pid: u32) -> usize {
    let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    open.filter(|file| fs::read_link(file.path()).is_ok_and(|path| path.starts_with(folder)))
        .count()
}

fn start(folder: &TempDir) -> Server {
    let (root, spills) = (TempDir::new().unwrap(), folder.path().to_str().unwrap());
    Server::start_in(root.into(), &["--memory-limit", "8MB"], &[("TMPDIR", spills)])
}

#[tokio::test]
async fn a_cancel_frees_the_spill_files() {
    let folder = TempDir::new().unwrap();
    let server = start(&folder);
    let client = server.connect().await;
    client.run("SET enable_mergejoin = false").await;
    for sql in [
        format!("SELECT n FROM {SERIES} ORDER BY -n"),
        format!("SELECT count(*) FROM {SERIES} GROUP BY n % 9999991"),
        format!("SELECT count(*) OVER () FROM {SERIES}"),
        format!("SELECT count(*) FROM {SERIES} JOIN (SELECT -n AS n FROM {SERIES}) h USING (n)"),
    ] {
        let cancel = async {
            eventually("it spills", || open_in(folder.path(), server.pid()) > 0).await;
            client.cancel_token().cancel_query(NoTls).await.unwrap();
        };
        let (error, ()) = tokio::join!(client.error(&sql), cancel);
        assert_eq!(error.code().code(), "57014");
        eventually("the files are closed", || open_in(folder.path(), server.pid()) == 0).await;
    }
}

#[tokio::test]
async fn a_server_that_ends_while_it_spills_leaves_nothing() {
    for signal in [Signal::TERM, Signal::KILL] {
        let folder = TempDir::new().unwrap();
        let mut server = start(&folder);
        let client = server.connect().await;
        let sql = format!(
            "CREATE TABLE t AS SELECT count(*) FROM {SERIES} GROUP BY n % 9999991 ORDER BY 1"
        );
        let stop = async {
            eventually("it spills", || open_in(folder.path(), server.pid()) > 0).await;
            server.stop(signal)
        };
        let (outcome, status) = tokio::join!(client.simple_query(&sql), stop);
        let code = outcome.unwrap_err().code().map(|code| code.code().to_owned());
        assert_eq!(status.success(), signal == Signal::TERM);
        assert_eq!(code.as_deref(), status.success().then_some("57P01"));
        assert_eq!(names_in(folder.path()), [""; 0]);
        server.restart();
        eventually("the write is cleared away", || {
            names_in(server.root()).iter().all(|name| name == ".kiri")
        })
        .await;
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_spilled_to_is_named() {
    let folder = TempDir::new().unwrap();
    let server = start(&folder);
    folder.close().unwrap();
    let client = server.connect().await;
    for sql in ["SELECT n FROM @ ORDER BY -n", "SELECT count(*) FROM @ GROUP BY n % 9999991"] {
        let error = client.error(&sql.replace('@', SERIES)).await;
        assert!(
            error.message().contains("spill to") && error.hint().unwrap().contains("TMPDIR"),
            "{error:?}"
        );
    }
}
