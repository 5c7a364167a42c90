//! `DECLARE`, `FETCH`, `MOVE` and `CLOSE`, and the portals that they share with the protocol.

use super::{converse, start};
use crate::support::raw::Raw;
use crate::support::{ENDLESS_ROWS, ENDLESS_WORK, Server, wait_until_busy, wait_until_idle};

const FIVE: &str = "SELECT n FROM generate_series(1, 5) AS g(n) ORDER BY n";

#[test]
fn a_cursor_goes_forward() {
    let (_server, mut raw) = start();
    converse(
        &mut raw,
        &[
            (&format!("DECLARE c CURSOR FOR {FIVE}"), "ERROR 25P01; Ready I"),
            (
                &format!("BEGIN; DECLARE c NO SCROLL CURSOR FOR {FIVE}"),
                "BEGIN; DECLARE CURSOR; Ready T",
            ),
            ("MOVE ABSOLUTE 0 IN c; FETCH c", "MOVE 0; Row 1; FETCH 1; Ready T"),
            ("MOVE 0 c; MOVE FORWARD 1 FROM c", "MOVE 1; MOVE 1; Ready T"),
            ("SAVEPOINT s; FETCH PRIOR c", "SAVEPOINT; ERROR 55000; Ready E"),
            ("FETCH c", "ERROR 25P02; Ready E"),
            ("ROLLBACK TO s; FETCH ABSOLUTE 4 c", "ROLLBACK; Row 4; FETCH 1; Ready T"),
            ("FETCH 9 IN c; FETCH ALL c", "Row 5; FETCH 1; FETCH 0; Ready T"),
            ("DECLARE c CURSOR FOR SELECT 1", "ERROR 42P03; Ready E"),
            ("ROLLBACK TO s; CLOSE c; CLOSE c", "ROLLBACK; CLOSE CURSOR; ERROR 34000; Ready E"),
        ],
    );
}

#[test]
fn a_scroll_cursor_goes_anywhere() {
    let (_server, mut raw) = start();
    raw.query("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT n FROM generate_series(1, 20000) AS g(n)")
        .until_ready();
    converse(
        &mut raw,
        &[
            ("FETCH PRIOR c", "FETCH 0; Ready T"),
            ("FETCH ABSOLUTE 8194 c", "Row 8194; FETCH 1; Ready T"),
            ("FETCH BACKWARD 3 c", "Row 8193; Row 8192; Row 8191; FETCH 3; Ready T"),
            ("FETCH 0 c; FETCH -1 c", "Row 8191; FETCH 1; Row 8190; FETCH 1; Ready T"),
            (
                "FETCH RELATIVE -90 c; FETCH BACKWARD -1 c",
                "Row 8100; FETCH 1; Row 8101; FETCH 1; Ready T",
            ),
            ("FETCH LAST c; FETCH NEXT c", "Row 20000; FETCH 1; FETCH 0; Ready T"),
            (
                "FETCH PRIOR c; FETCH ABSOLUTE -2 c",
                "Row 20000; FETCH 1; Row 19999; FETCH 1; Ready T",
            ),
            ("MOVE ABSOLUTE 99999 c; MOVE BACKWARD ALL c", "MOVE 0; MOVE 20000; Ready T"),
            ("FETCH 2 c; FETCH FIRST c", "Row 1; Row 2; FETCH 2; Row 1; FETCH 1; Ready T"),
            ("FETCH ABSOLUTE -99999 c; FETCH c", "FETCH 0; Row 1; FETCH 1; Ready T"),
        ],
    );
}

#[test]
fn a_cursor_that_does_not_say_scrolls_while_that_is_cheap() {
    let (_server, mut raw) = start();
    let large = "DECLARE c CURSOR FOR SELECT n FROM generate_series(1, 2000000) AS g(n)";
    converse(
        &mut raw,
        &[
            (
                &format!(
                    "DECLARE c CURSOR FOR {FIVE} FOR READ ONLY; MOVE 3 c; MOVE BACKWARD ALL c; FETCH c"
                ),
                "DECLARE CURSOR; MOVE 3; MOVE 2; Row 1; FETCH 1; Ready I",
            ),
            (
                &format!("{large}; MOVE 1500000 c; FETCH FIRST c"),
                "DECLARE CURSOR; MOVE 1500000; ERROR 55000; Ready I",
            ),
            (&format!("{large}; FETCH ABSOLUTE -99999 c"), "DECLARE CURSOR; ERROR 55000; Ready I"),
        ],
    );
}

#[test]
fn a_cursor_keeps_the_rows_that_its_table_had() {
    let (_server, mut raw) = start();
    raw.query("CREATE TABLE t (n int)").until_ready();
    raw.query("BEGIN; SET max_per_node = 1").until_ready();
    for _ in 0..12 {
        raw.query("INSERT INTO t SELECT * FROM generate_series(1, 10000)").until_ready();
    }
    let declare = |name| format!("DECLARE {name} CURSOR WITH HOLD FOR SELECT n FROM t");
    converse(
        &mut raw,
        &[
            (&format!("{}; COMMIT", declare("a")), "DECLARE CURSOR; COMMIT; Ready I"),
            (&declare("b"), "DECLARE CURSOR; Ready I"),
            ("DELETE FROM t WHERE n > 1; MOVE ALL a", "DELETE 119988; MOVE 120000; Ready I"),
            ("DROP TABLE t", "DROP TABLE; Ready I"),
            ("MOVE ALL b", "MOVE 120000; Ready I"),
        ],
    );
}

#[test]
fn only_a_scroll_cursor_keeps_its_rows_and_within_the_memory_limit() {
    let server = Server::start_with(&["--memory-limit", "4MB"]);
    let rows = "CURSOR FOR SELECT n FROM generate_series(1, 3000000) AS g(n); MOVE ALL c";
    converse(
        &mut Raw::connect(&server),
        &[
            (&format!("DECLARE c {rows}"), "DECLARE CURSOR; MOVE 3000000; Ready I"),
            (&format!("DECLARE c SCROLL {rows}"), "DECLARE CURSOR; ERROR 53200; Ready I"),
        ],
    );
}

#[test]
fn a_held_cursor_outlives_a_commit_but_not_the_rollback_of_its_declaration() {
    let (_server, mut raw) = start();
    let names = "SELECT name, is_holdable FROM pg_cursors ORDER BY 1";
    raw.query(&format!(
        "BEGIN; DECLARE held CURSOR WITH HOLD FOR {FIVE}; DECLARE plain CURSOR FOR {FIVE}"
    ))
    .until_ready();
    raw.query(&format!(
        "SAVEPOINT s; DECLARE late CURSOR WITH HOLD FOR {FIVE}; FETCH held; ROLLBACK TO s"
    ))
    .until_ready();
    converse(
        &mut raw,
        &[
            (names, "Row held|t; Row plain|f; SELECT 2; Ready T"),
            ("COMMIT; FETCH held", "COMMIT; Row 2; FETCH 1; Ready I"),
            ("FETCH plain", "ERROR 34000; Ready I"),
            ("DECLARE alone CURSOR WITH HOLD FOR SELECT 1", "DECLARE CURSOR; Ready I"),
            (
                "BEGIN; DECLARE gone CURSOR WITH HOLD FOR SELECT 1; ROLLBACK",
                "BEGIN; DECLARE CURSOR; ROLLBACK; Ready I",
            ),
            (names, "Row alone|t; Row held|t; SELECT 2; Ready I"),
            ("CLOSE ALL; FETCH held", "CLOSE CURSOR ALL; ERROR 34000; Ready I"),
        ],
    );
}

#[test]
fn cursors_and_portals_are_one_thing() {
    let (_server, mut raw) = start();
    raw.query("BEGIN").until_ready();
    let declare = "DECLARE c CURSOR FOR SELECT n FROM generate_series(1, 5) AS g(n) WHERE n > $1";
    raw.parse("", declare, &[])
        .describe("S")
        .bind("", "", &[(0, b"2")], &[])
        .execute("", 0)
        .describe("Pc");
    assert_eq!(
        raw.sync(),
        "Parsed; Parameters 23; NoData; Bound; DECLARE CURSOR; Columns n:23:0; Ready T"
    );
    raw.parse("f", "FETCH 1 FROM c", &[]).bind("", "f", &[], &[1]).describe("P").execute("", 0);
    assert_eq!(raw.sync(), "Parsed; Bound; Columns n:23:1; Row 00000003; FETCH 1; Ready T");
    assert_eq!(raw.execute("c", 1).close("Pc").sync(), "Row 4; Suspended; Closed; Ready T");

    raw.query("DECLARE c BINARY CURSOR FOR VALUES (true), (false)").until_ready();
    converse(&mut raw, &[("FETCH c", "Row 01; FETCH 1; Ready T")]);
    assert_eq!(raw.bind("", "f", &[], &[]).execute("", 0).sync(), "Bound; Row f; FETCH 1; Ready T");

    raw.parse("", FIVE, &[]).bind("p", "", &[], &[]).sync();
    converse(&mut raw, &[("MOVE FORWARD 3 p", "MOVE 3; Ready T")]);
    assert_eq!(
        raw.execute("p", 2).execute("p", 2).sync(),
        "Row 4; Row 5; Suspended; SELECT 0; Ready T"
    );
}

#[test]
fn a_portal_that_reads_itself_is_refused() {
    let (_server, mut raw) = start();
    raw.query(&format!("BEGIN; DECLARE c CURSOR FOR {FIVE}")).until_ready();
    raw.parse("f", "FETCH 2 c", &[]).bind("p", "f", &[], &[]).close("Pc");
    raw.parse("g", "FETCH 2 p", &[]).bind("c", "g", &[], &[]).sync();
    assert_eq!(raw.execute("c", 1).sync(), "ERROR 55000; Ready E");
}

#[test]
fn a_cursor_works_no_further_than_it_is_read_and_a_fetch_can_be_cancelled() {
    let (server, mut raw) = start();
    let declare = format!("DECLARE c CURSOR WITH HOLD FOR {ENDLESS_ROWS}; FETCH c");
    converse(&mut raw, &[(&declare, "DECLARE CURSOR; Row 1; FETCH 1; Ready I")]);
    wait_until_idle(server.pid());
    raw.query(&format!("DECLARE d CURSOR WITH HOLD FOR {ENDLESS_WORK}")).until_ready();
    raw.query("FETCH d");
    wait_until_busy(server.pid());
    raw.cancel();
    assert!(raw.until_ready().ends_with("ERROR 57014; Ready I"));
    wait_until_idle(server.pid());
    converse(
        &mut raw,
        &[("FETCH d", "ERROR 55000; Ready I"), ("FETCH c", "Row 2; FETCH 1; Ready I")],
    );
}
