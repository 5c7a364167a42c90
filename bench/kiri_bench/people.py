"""The people suite: a join on a large CSV file, its conversion to Parquet, and a pruned query."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from kiri_bench.answers import bag_difference, first_problem, stray_row
from kiri_bench.contenders import DRILL, DUCKDB, KIRI, Contender
from kiri_bench.duck import start_duck
from kiri_bench.measure import Row, Series
from kiri_bench.people_data import write_people
from kiri_bench.people_sql import DUCK_MATCHES, PRUNED_LIMIT, STATEMENTS, fingerprint
from kiri_bench.race import Work, check_answers, race
from kiri_bench.report import Report, megabytes
from kiri_bench.settings import REPOSITORY, Settings

JOIN = Work(
    "Join of CSV and JSON",
    {contender: sql.join for contender, sql in STATEMENTS.items()},
    targets={DUCKDB: 3, DRILL: 10},
)
CTAS = Work(
    "CSV to partitioned Parquet",
    {contender: sql.ctas for contender, sql in STATEMENTS.items()},
    targets={DUCKDB: 1.5, DRILL: 10},
    outputs={contender: sql.table for contender, sql in STATEMENTS.items()},
)
PRUNED = Work(
    "Five rows from one partition",
    {contender: sql.pruned for contender, sql in STATEMENTS.items()},
    targets={DUCKDB: 1, DRILL: 10},
    brief=True,
)

JOIN_PEAK_BYTES = 300_000_000
CTAS_SIZE = 1.1

Results = Mapping[Contender, Series]


def run(settings: Settings, report: Report, rows: int, peers: Sequence[Contender]) -> None:
    root = dataset(settings, rows)
    print(f"people.csv: {rows:,} rows, {megabytes((root / 'people.csv').stat().st_size)}")

    joined = race(settings, report, JOIN, root, peers)
    report.target(
        f"Kiri's peak is {megabytes(joined[KIRI].peak_bytes)}",
        f"under {megabytes(JOIN_PEAK_BYTES)}",
        joined[KIRI].peak_bytes < JOIN_PEAK_BYTES,
    )
    check_answers(report, joined)

    written = race(settings, report, CTAS, root, peers)
    _judge_size(report, root)
    _check_tables(settings, report, root, written)

    _check_pruned(settings, report, root, race(settings, report, PRUNED, root, peers))


def dataset(settings: Settings, rows: int) -> Path:
    root = settings.dataset(
        f"people-{rows}-seed{settings.seed}",
        lambda folder: write_people(folder / "people.csv", rows, settings.seed),
    )
    shutil.copy(REPOSITORY / "samples/mascots.json", root)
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


def _check_tables(settings: Settings, report: Report, root: Path, results: Results) -> None:
    with start_duck(settings, root) as reader:
        sums = {own: reader.run(fingerprint(STATEMENTS[own].files)).rows for own in results}
    expected = sums.pop(DUCKDB)
    for contender, actual in sums.items():
        report.check(
            f"{contender.name}'s files hold the same rows as DuckDB's",
            bag_difference(actual, expected),
        )


def _check_pruned(settings: Settings, report: Report, root: Path, results: Results) -> None:
    with start_duck(settings, root) as reader:
        matches = reader.run(DUCK_MATCHES).rows
    for contender, series in results.items():
        if contender is not DUCKDB:
            report.check(
                f"{contender.name}'s rows are among DuckDB's {len(matches):,} matches",
                first_problem(pruned_problem(run.rows, matches) for run in series.runs),
            )


def pruned_problem(rows: Sequence[Row], matches: Sequence[Row]) -> str | None:
    """With no ORDER BY, any of the matching rows are a right answer."""
    count = min(PRUNED_LIMIT, len(matches))
    if len(rows) != count:
        return f"{len(rows)} rows instead of {count}"
    return stray_row(rows, matches)
