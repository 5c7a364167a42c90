"""The people suite: a join on a large CSV file, its conversion to Parquet, and a pruned query."""

import shutil
from functools import partial
from pathlib import Path

from kiri_bench import people_sql as sql
from kiri_bench.answers import bag_difference, first_problem, stray_row
from kiri_bench.duck import start_duck
from kiri_bench.kiri import start_kiri
from kiri_bench.measure import Run, Series, alternate
from kiri_bench.people_data import write_people
from kiri_bench.report import Report, megabytes
from kiri_bench.settings import REPOSITORY, Settings

JOIN_SPEED = 2.0
JOIN_PEAK_BYTES = 300_000_000
CTAS_SPEED = 1.0
CTAS_SIZE = 1.1
PRUNED_SPEED = 0.7
PRUNED_LIMIT = 5
# A query of milliseconds needs more runs for a steady median.
PRUNED_RUNS_FACTOR = 10


def run(settings: Settings, report: Report, rows: int) -> None:
    root = dataset(settings, rows)
    fifth = dataset(settings, max(1, rows // 5))
    print(f"people.csv: {rows:,} rows, {megabytes((root / 'people.csv').stat().st_size)}")
    _join(settings, report, root, fifth)
    _ctas(settings, report, root)
    _pruned(settings, report, root)


def dataset(settings: Settings, rows: int) -> Path:
    root = settings.dataset(
        f"people-{rows}-seed{settings.seed}",
        lambda folder: write_people(folder / "people.csv", rows, settings.seed),
    )
    shutil.copy(REPOSITORY / "samples/mascots.json", root)
    (root / "tmp").mkdir(exist_ok=True)
    return root


def _fresh_kiri(settings: Settings, root: Path, statement: str) -> Run:
    with start_kiri(settings, root) as kiri:
        return kiri.run(statement)


def _fresh_duck(settings: Settings, root: Path, statement: str) -> Run:
    with start_duck(settings, root) as duck:
        return duck.run(statement)


def _compare_speed(report: Report, kiri: Series, duck: Series, target: float) -> None:
    report.series("Kiri", kiri)
    report.series("DuckDB", duck)
    speed = duck.seconds / kiri.seconds
    report.target(f"{speed:.2f}x DuckDB's speed", f"at least {target:g}x", speed >= target)


def _join(settings: Settings, report: Report, root: Path, fifth: Path) -> None:
    report.section("Join of CSV and JSON, in a new process each time")
    kiri, duck, small = alternate(
        [
            partial(_fresh_kiri, settings, root, sql.KIRI_JOIN),
            partial(_fresh_duck, settings, root, sql.DUCK_JOIN),
            partial(_fresh_kiri, settings, fifth, sql.KIRI_JOIN),
        ],
        settings.runs,
    )
    _compare_speed(report, kiri, duck, JOIN_SPEED)
    report.target(
        f"Kiri's peak is {megabytes(kiri.peak_bytes)}, "
        f"and {megabytes(small.peak_bytes)} on a fifth of the rows",
        f"under {megabytes(JOIN_PEAK_BYTES)}",
        max(kiri.peak_bytes, small.peak_bytes) < JOIN_PEAK_BYTES,
    )
    expected = duck.runs[0].rows
    report.check(
        "the answers agree", first_problem(bag_difference(run.rows, expected) for run in kiri.runs)
    )


def _ctas(settings: Settings, report: Report, root: Path) -> None:
    def kiri_ctas() -> Run:
        shutil.rmtree(root / sql.KIRI_TABLE, ignore_errors=True)
        return _fresh_kiri(settings, root, sql.KIRI_CTAS)

    def duck_ctas() -> Run:
        shutil.rmtree(root / sql.DUCK_TABLE, ignore_errors=True)
        return _fresh_duck(settings, root, sql.DUCK_CTAS)

    report.section("CSV to partitioned Parquet, in a new process each time")
    kiri, duck = alternate([kiri_ctas, duck_ctas], settings.runs)
    _compare_speed(report, kiri, duck, CTAS_SPEED)
    kiri_size, duck_size = _size(root / sql.KIRI_TABLE), _size(root / sql.DUCK_TABLE)
    report.target(
        f"output of {megabytes(kiri_size)} against {megabytes(duck_size)}, "
        f"{kiri_size / duck_size:.2f}x",
        f"at most {CTAS_SIZE:g}x",
        kiri_size <= CTAS_SIZE * duck_size,
    )
    with start_duck(settings, root) as reader:
        actual = reader.run(sql.fingerprint(sql.KIRI_FILES)).rows
        expected = reader.run(sql.fingerprint(sql.DUCK_FILES)).rows
    report.check("DuckDB finds the same rows in Kiri's files", bag_difference(actual, expected))


def _size(folder: Path) -> int:
    """Counts everything in the folder: Kiri's manifests are part of what it writes."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _pruned(settings: Settings, report: Report, root: Path) -> None:
    report.section("Pruned query, each on its own output, in one process")
    with start_kiri(settings, root) as server, start_duck(settings, root) as peer:
        kiri, duck = alternate(
            [partial(server.run, sql.KIRI_PRUNED), partial(peer.run, sql.DUCK_PRUNED)],
            settings.runs * PRUNED_RUNS_FACTOR,
        )
        matches = peer.run(sql.DUCK_MATCHES).rows
    _compare_speed(report, kiri, duck, PRUNED_SPEED)

    # With no ORDER BY, any of the matching rows are a right answer.
    def problem(run: Run) -> str | None:
        count = min(PRUNED_LIMIT, len(matches))
        if len(run.rows) != count:
            return f"{len(run.rows)} rows instead of {count}"
        return stray_row(run.rows, matches)

    report.check(
        f"Kiri's rows are among DuckDB's {len(matches):,} matches",
        first_problem(map(problem, kiri.runs)),
    )
