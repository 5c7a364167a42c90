"""The people suite: a join on a large CSV file, its conversion to Parquet, and a pruned query."""

import re
from collections.abc import Sequence
from pathlib import Path

from kiri_bench.answers import bag_difference, first_problem, stray_row
from kiri_bench.contenders import DRILL, DUCKDB, KIRI, Contender
from kiri_bench.measure import Engine, Run
from kiri_bench.people_data import write_people
from kiri_bench.people_sql import (
    DUCK_PEOPLE,
    PRUNED_LIMIT,
    STATEMENTS,
    STRICT_MASCOTS,
    fingerprint,
    matches,
)
from kiri_bench.race import Verdict, Work, race, same_rows
from kiri_bench.report import Report, megabytes
from kiri_bench.settings import REPOSITORY, Settings

JOIN_PEAK_BYTES = 300_000_000
CTAS_SIZE = 1.1


def _judge_table(duck: Engine) -> Verdict:
    expected = duck.run(fingerprint(DUCK_PEOPLE)).rows
    return lambda contender, _: bag_difference(
        duck.run(fingerprint(STATEMENTS[contender].files)).rows, expected
    )


def _judge_pruned(duck: Engine) -> Verdict:
    """With no ORDER BY, any of the matching rows are a right answer."""
    allowed = duck.run(matches(DUCK_PEOPLE)).rows
    count = min(PRUNED_LIMIT, len(allowed))

    def problem(run: Run) -> str | None:
        if len(run.rows) != count:
            return f"{len(run.rows)} rows instead of {count}"
        return stray_row(run.rows, allowed)

    return lambda _, series: first_problem(map(problem, series.runs))


JOIN = Work(
    "Join of CSV and JSON",
    {contender: sql.join for contender, sql in STATEMENTS.items()},
    judge=same_rows(STATEMENTS[DUCKDB].join),
    targets={DUCKDB: 3, DRILL: 10},
)
CTAS = Work(
    "CSV to partitioned Parquet",
    {contender: sql.ctas for contender, sql in STATEMENTS.items()},
    judge=_judge_table,
    targets={DUCKDB: 1.5, DRILL: 10},
    outputs={contender: sql.table for contender, sql in STATEMENTS.items()},
)
PRUNED = Work(
    "Five rows from one partition",
    {contender: sql.pruned for contender, sql in STATEMENTS.items()},
    judge=_judge_pruned,
    targets={DUCKDB: 1, DRILL: 10},
    brief=True,
)


def run(settings: Settings, report: Report, rows: int, peers: Sequence[Contender]) -> None:
    root = dataset(settings, rows)
    print(f"people.csv: {rows:,} rows, {megabytes((root / 'people.csv').stat().st_size)}")
    joined = race(settings, report, JOIN, root, peers)
    report.target(
        f"Kiri's peak is {megabytes(joined[KIRI].peak_bytes)}",
        f"under {megabytes(JOIN_PEAK_BYTES)}",
        joined[KIRI].peak_bytes < JOIN_PEAK_BYTES,
    )
    race(settings, report, CTAS, root, peers)
    _judge_size(report, root)
    race(settings, report, PRUNED, root, peers)


def dataset(settings: Settings, rows: int) -> Path:
    root = settings.dataset(
        f"people-{rows}-seed{settings.seed}",
        lambda folder: write_people(folder / "people.csv", rows, settings.seed),
    )
    mascots = (REPOSITORY / "samples/mascots.json").read_bytes()
    (root / "mascots.json").write_bytes(mascots)
    (root / STRICT_MASCOTS).write_bytes(re.sub(rb",(?=\s*})", b"", mascots))
    (root / "tmp").mkdir(exist_ok=True)
    return root


def _judge_size(report: Report, root: Path) -> None:
    ours, theirs = (_size(root / STATEMENTS[contender].table) for contender in (KIRI, DUCKDB))
    report.target(
        f"output of {megabytes(ours)} against DuckDB's {megabytes(theirs)}, {ours / theirs:.2f}x",
        f"at most {CTAS_SIZE:g}x",
        ours <= CTAS_SIZE * theirs,
    )


def _size(folder: Path) -> int:
    """Counts everything in the folder: Kiri's manifests are part of what it writes."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
