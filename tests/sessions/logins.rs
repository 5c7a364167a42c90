//! `kiri user`, passwords and the rights of admins.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::{add_users, command};
use crate::support::Server;
use crate::support::raw::Raw;

async fn refusal(server: &Server, user: &str, password: &str) -> String {
    let error = server.log_in(user, password).await.err().expect("the login was accepted");
    error.code().unwrap().code().to_owned()
}

#[test]
fn the_user_command() {
    let folder = TempDir::new().unwrap();
    let user = |arguments: &[&str], input: &str| {
        command(folder.path(), &[&["user"], arguments].concat(), input.as_bytes())
    };
    assert_eq!(user(&["list"], "").unwrap(), "");
    user(&["add", "花子", "--admin"], "pencil\n").unwrap();
    user(&["add", "bob"], "pencil").unwrap();
    assert_eq!(user(&["list"], "").unwrap(), "bob\tuser\n花子\tadmin\n");
    assert!(user(&["add", "bob"], "other\n").unwrap_err().contains("already exists"));
    assert!(user(&["add", "eve"], "\n").unwrap_err().contains("the password is empty"));
    assert!(user(&["add", ""], "pencil\n").unwrap_err().contains("invalid user name"));
    assert!(user(&["remove", "eve"], "").unwrap_err().contains("does not exist"));
    user(&["add", "bob", "--admin", "--replace"], "pencil\n").unwrap();
    user(&["remove", "花子"], "").unwrap();
    assert_eq!(user(&["list"], "").unwrap(), "bob\tadmin\n");

    let path = folder.path().join(".kiri/users.json");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let stored = fs::read_to_string(path).unwrap();
    assert!(stored.contains("SCRAM-SHA-256$4096:") && !stored.contains("pencil"), "{stored}");
}

#[tokio::test]
async fn the_first_user_turns_passwords_on_without_a_restart() {
    let server = Server::start();
    server.log_in("anyone", "").await.unwrap();
    command(server.root(), &["user", "add", "ann"], "合言葉\u{a0}Ⅸ\r\n".as_bytes()).unwrap();
    for spelling in ["合言葉\u{a0}Ⅸ", "合言葉 IX"] {
        assert_eq!(
            server.log_in("ann", spelling).await.unwrap().rows("SELECT current_user").await,
            ["ann"]
        );
    }
    assert_eq!(refusal(&server, "ann", "wrong").await, "28P01");
    assert_eq!(refusal(&server, "anyone", "合言葉 IX").await, "28P01");
    command(server.root(), &["user", "add", "bob"], b"BOB\n").unwrap();
    command(server.root(), &["user", "remove", "ann"], b"").unwrap();
    assert_eq!(refusal(&server, "ann", "合言葉 IX").await, "28P01");
}

#[test]
fn nothing_is_answered_before_the_password() {
    let server = Server::start();
    add_users(&server);
    let challenged = || {
        let mut raw = Raw::open(&server);
        assert_eq!(raw.startup(3 << 16, &["user", "ann"]).reply(), "Authentication 10");
        raw
    };
    assert_eq!(challenged().query("SELECT 1").until_ready(), "FATAL 08P01; EOF");
    for body in [
        &b""[..],
        b"ANN\0",
        b"SCRAM-SHA-256\0\0\0\0\x03n,,",
        b"SCRAM-SHA-256-PLUS\0\0\0\0\x09n,,n=,r=a",
    ] {
        assert_eq!(challenged().send(b'p', body).until_ready(), "FATAL 08P01; EOF");
    }
}

#[tokio::test]
async fn a_damaged_user_file_lets_nobody_in() {
    let server = Server::start();
    server.write(".kiri/users.json", "{");
    assert_eq!(refusal(&server, "ann", "ANN").await, "28000");
    assert!(
        command(server.root(), &["serve", "--port", "0"], b"").unwrap_err().contains("is damaged")
    );
}

#[tokio::test]
async fn only_admins_write() {
    let server = Server::start();
    add_users(&server);
    let (ann, bob) =
        (server.log_in("ann", "ANN").await.unwrap(), server.log_in("bob", "BOB").await.unwrap());
    ann.run("CREATE TABLE t AS SELECT 1 AS n").await;
    for sql in [
        "CREATE TABLE u AS SELECT 1 AS n",
        "EXPLAIN ANALYZE CREATE TABLE u AS SELECT 1 AS n",
        "CREATE VIEW v AS SELECT 1 AS n",
        "DROP TABLE t",
        "INSERT INTO t VALUES (2)",
        "PREPARE p AS DELETE FROM t; EXECUTE p",
        "TRUNCATE t",
        "ALTER TABLE t ADD COLUMN m int",
        "VACUUM t",
        "OPTIMIZE TABLE t",
        "SELECT 1 AS n INTO u",
        "COPY t FROM STDIN",
        "ANALYZE t",
        "ALTER SYSTEM SET max_rows = 1",
        "ALTER SYSTEM RESET ALL",
    ] {
        assert_eq!(bob.error(sql).await.code().code(), "42501", "{sql}");
    }
    assert_eq!(
        bob.rows("SET max_rows = 5; SELECT n, current_setting('is_superuser') FROM t").await,
        ["1|off"]
    );
    bob.run("CREATE TEMPORARY TABLE t (n int); INSERT INTO t VALUES (5)").await;
    for sql in [
        "INSERT INTO public.t VALUES (2)",
        "DROP TABLE t, public.t",
        "TRUNCATE t, public.t",
        "DROP TABLE t, t",
    ] {
        _ = bob.simple_query(sql).await;
        assert_eq!(ann.rows("SELECT n FROM t").await, ["1"], "{sql}");
    }
    let roles = "SELECT rolname, rolsuper, rolcanlogin, rolpassword FROM pg_roles ORDER BY 1";
    assert_eq!(
        bob.rows(roles).await,
        ["ann|t|t|********", "bob|f|t|********", "kiri|t|f|********"]
    );
    assert_eq!(
        bob.rows("SELECT usename, usesuper FROM pg_user ORDER BY 1").await,
        ["ann|t", "bob|f"]
    );
    assert!(!ann.error(r#"SELECT * FROM ".kiri/users.json""#).await.message().contains("SCRAM"));
}
