"""The memory suite: statements on ten times as much data as the memory limit."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb
import psycopg

from kiri_bench.answers import bag_difference
from kiri_bench.duck import start_duck
from kiri_bench.kiri import Kiri, start_kiri
from kiri_bench.measure import Engine, peak_resident_bytes
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import Settings

LIMIT_BYTES = 256 << 20
ROW_BYTES = 225
DAYS = 10_000
EVENTS = '"events.csv"'
PAIRS = "SELECT count(*), sum(a.amount * b.amount), sum(ascii(a.note) * ascii(b.note))"
TOTALS = "count(*), sum(id * day), sum(ascii(note)), count(DISTINCT day)"


@dataclass(frozen=True)
class Case:
    name: str
    query: str
    """Its answer is checked."""
    before: tuple[str, ...] = ()
    """Run by Kiri alone."""
    peer_query: str | None = None


def bound(limit: int) -> int:
    """The most that a server may hold resident."""
    return limit * 3 // 2 + 200_000_000


def cases(rows: int) -> list[Case]:
    joined = f"{PAIRS} FROM {EVENTS} a JOIN {EVENTS} b ON a.id = b.other"

    def window(call: str) -> str:
        return f"SELECT sum(w * ascii(note)) FROM (SELECT note, {call} AS w FROM {EVENTS}) t"

    return [
        Case("join", joined),
        # Each of these conditions is thought to pass few rows, and passes all.
        Case(
            "join, estimate wrong",
            f"{joined} WHERE b.id % 1 = 0 AND b.day % 1 = 0 AND b.amount % 1 = 0",
        ),
        Case(
            "full hash join",
            joined.replace("JOIN", "FULL JOIN") + " + 1000",
            before=("SET planner.enable_mergejoin = false",),
        ),
        Case("sort", f"SELECT id, note FROM {EVENTS} ORDER BY note OFFSET {rows - 100}"),
        Case(
            "GROUP BY",
            "SELECT count(*), sum(total * ascii(note)) "
            f"FROM (SELECT note, sum(amount) AS total FROM {EVENTS} GROUP BY note) t",
        ),
        Case("count(DISTINCT)", f"SELECT count(DISTINCT note) FROM {EVENTS}"),
        Case(
            "several of those",
            f"SELECT region, count(*), count(DISTINCT note), count(DISTINCT other) FROM {EVENTS} "
            "GROUP BY region",
        ),
        Case("running window", window("sum(amount) OVER (PARTITION BY day ORDER BY id)")),
        Case("window of 4 partitions", window("sum(amount) OVER (PARTITION BY region)")),
        Case(
            f"CTAS, {DAYS:,} partitions",
            f"SELECT {TOTALS} FROM written",
            before=(f"CREATE TABLE written PARTITION BY (day) AS SELECT * FROM {EVENTS}",),
            peer_query=f"SELECT {TOTALS} FROM {EVENTS}",
        ),
        Case(
            "re-sort",
            f"SELECT {TOTALS}, (SELECT sum(id) FROM (SELECT id FROM written LIMIT 100) f) "
            "FROM written",
            before=(
                f"CREATE TABLE written AS SELECT * FROM {EVENTS}",
                "ALTER TABLE written ALTER SORTKEY (note)",
                "VACUUM SORT written",
                "SET planner.width.max_per_node = 1",
            ),
            peer_query=f"SELECT {TOTALS}, (SELECT sum(id) FROM "
            f"(SELECT id FROM {EVENTS} ORDER BY note LIMIT 100)) FROM {EVENTS}",
        ),
        Case(
            "IN list of 100,000",
            f"SELECT count(*) FROM {EVENTS} WHERE id IN ({', '.join(map(str, range(100_000)))})",
        ),
    ]


TOO_LARGE = [
    "SELECT repeat('ab', 1000000000)",
    f"SELECT {', '.join(f'repeat(chr({65 + n}), 20000000)' for n in range(50))}",
    "SELECT generate_series(1, 2000000000)",
    "SELECT array_agg(n) FROM generate_series(1, 2000000000) g(n)",
    f"SELECT string_agg(note, ',') FROM {EVENTS}",
    f"SELECT region, array_agg(note) FROM {EVENTS} GROUP BY region",
    f"SELECT array_agg(id) OVER (PARTITION BY region) FROM {EVENTS}",
    "WITH RECURSIVE r(s) AS (SELECT 'a'::text UNION ALL SELECT s || s FROM r) "
    "SELECT count(*) FROM r",
]


def run(settings: Settings, report: Report, scale: float) -> None:
    """`scale` multiplies the limit and the data alike."""
    limit = int(LIMIT_BYTES * scale)
    rows = 10 * limit // ROW_BYTES
    root = settings.dataset(f"memory-{rows}", lambda folder: _generate(folder, rows))
    size = (root / "events.csv").stat().st_size
    flags = ("--memory-limit", f"{limit >> 10}KB")
    report.section(f"A limit of {megabytes(limit)}, on {rows:,} rows of CSV in {megabytes(size)}")
    with start_duck(settings, root) as duck:
        for case in cases(rows):
            shutil.rmtree(root / "written", ignore_errors=True)
            with start_kiri(settings, root, *flags) as kiri:
                _check(report, case, kiri, duck)
                _judge_peak(report, case.name, kiri, limit)
    shutil.rmtree(root / "written", ignore_errors=True)

    report.section("What cannot spill")
    for sql in TOO_LARGE:
        with start_kiri(settings, root, *flags) as kiri:
            report.check(f"{sql[:60]} fails with 53200", _refusal(kiri, sql))
            _judge_peak(report, sql[:60], kiri, limit)


def _generate(folder: Path, rows: int) -> None:
    """`other` holds each id once, in another order, and no two notes are the same."""
    duckdb.connect().execute(f"""
        COPY (SELECT n AS id, n * 2147483647 % {rows} AS other, n * 7 % {DAYS} AS day,
                     n % 4 AS region, n % 997 AS amount, repeat(md5(n::text), 6) || 'notes' AS note
              FROM range({rows}) t(n)) TO '{folder / "events.csv"}'""")


def _check(report: Report, case: Case, kiri: Kiri, duck: Engine) -> None:
    try:
        runs = [kiri.run(sql) for sql in (*case.before, case.query)]
    except psycopg.errors.OutOfMemory as error:
        report.check(f"{case.name} finishes", str(error))
        return
    problem = bag_difference(runs[-1].rows, duck.run(case.peer_query or case.query).rows)
    seconds = duration(sum(one.seconds for one in runs))
    report.check(f"{case.name}, in {seconds}, has DuckDB's answer", problem)


def _refusal(kiri: Kiri, sql: str) -> str | None:
    try:
        kiri.run(sql)
    except psycopg.errors.OutOfMemory:
        return None
    return "it did not fail"


def _judge_peak(report: Report, name: str, kiri: Kiri, limit: int) -> None:
    peak, most = peak_resident_bytes(kiri.pid), bound(limit)
    report.target(f"{name}: peak {megabytes(peak)}", f"under {megabytes(most)}", peak < most)
