//! What clients set by habit, and how pools undo it.

use super::{command, converse, start};
use crate::support::Server;

#[tokio::test]
async fn habits_are_accepted() {
    let server = Server::start();
    let client = server.connect().await;
    client.run(
        "SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET row_security = off; \
        SET check_function_bodies = false; SET xmloption = content; SET default_tablespace = ''; \
        SET synchronous_commit TO off; SET jit = off; SET ROLE NONE; RESET ROLE; \
        SET SESSION AUTHORIZATION tester; RESET SESSION AUTHORIZATION; SET NAMES 'utf8'",
    ).await;
    assert_eq!(
        client.rows("SHOW lc_collate; SHOW is_superuser; SHOW SESSION AUTHORIZATION").await,
        ["C", "on", "tester"]
    );
    let zone = "SET TIME ZONE INTERVAL '+05:30' HOUR TO MINUTE; SHOW timezone; SELECT '2024-01-01 00:00+00'::timestamptz";
    assert_eq!(client.rows(zone).await, ["<+05:30>-05:30", "2024-01-01 05:30:00+05:30"]);
    for sql in ["SET ROLE other", "SET SESSION AUTHORIZATION other", "SET is_superuser = on"] {
        client.error(sql).await;
    }
}

#[test]
fn pools_reset_a_connection() {
    let (_server, mut raw) = start();
    let held = "SELECT current_setting('max_rows'), (SELECT count(*) FROM pg_cursors), \
        (SELECT count(*) FROM pg_prepared_statements)";
    for (reset, left) in [
        ("SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;", "0|0|1"),
        (
            "SET SESSION AUTHORIZATION DEFAULT; DISCARD SEQUENCES; DISCARD TEMP; DISCARD PLANS",
            "5|1|1",
        ),
        ("DISCARD ALL", "0|0|0"),
    ] {
        raw.query("DISCARD ALL").until_ready();
        raw.query(
            "SET max_rows = 5; PREPARE p AS SELECT 1; DECLARE c CURSOR WITH HOLD FOR SELECT 1",
        )
        .until_ready();
        assert!(!raw.query(reset).until_ready().contains("ERROR"), "{reset}");
        converse(&mut raw, &[(held, &format!("Row {left}; SELECT 1; Ready I"))]);
    }
    converse(&mut raw, &[("BEGIN; DISCARD ALL", "BEGIN; ERROR 25001; Ready E")]);
}

#[test]
fn set_config_acts_only_when_it_runs() {
    let (_server, mut raw) = start();
    raw.parse("", "SELECT set_config('max_rows', '1', false)", &[]).sync();
    raw.query("EXPLAIN SELECT set_config('max_rows', '2', false)").until_ready();
    converse(
        &mut raw,
        &[
            ("SELECT set_config('max_rows', '3', false) WHERE false", "SELECT 0; Ready I"),
            ("SELECT set_config('max_rows', '4', true)", "Row 4; SELECT 1; Ready I"),
            ("SELECT set_config('max_rows', '5', false), 1 / 0", "ERROR 22012; Ready I"),
            ("SELECT set_config('max_rows', 'many', false)", "ERROR 22023; Ready I"),
            (
                "BEGIN; SELECT set_config('max_rows', '6', true); SHOW max_rows; END",
                "BEGIN; Row 6; SELECT 1; Row 6; SHOW; COMMIT; Ready I",
            ),
            ("SHOW max_rows", "Row 0; SHOW; Ready I"),
            (
                "SELECT set_config('application_name', 'x', false)",
                "Row x; SELECT 1; application_name=x; Ready I",
            ),
        ],
    );
}

#[tokio::test]
async fn pg_settings_follows_each_level_and_other_processes() {
    let server = Server::start();
    let client = server.connect().await;
    let sql =
        "SELECT setting, unit, source, reset_val FROM pg_settings WHERE name = 'statement_timeout'";
    assert_eq!(client.rows(sql).await, ["0|ms|default|0"]);
    for minutes in [1, 2] {
        let alter = format!("ALTER SYSTEM SET statement_timeout = '{minutes}min'");
        command(server.root(), &["sql", &alter], b"").unwrap();
        assert_eq!(
            client.rows(sql).await,
            [format!("{0}|ms|configuration file|{0}", minutes * 60_000)]
        );
    }
    client.run("SET statement_timeout = '1h'").await;
    assert_eq!(client.rows(sql).await, ["3600000|ms|session|120000"]);
}
