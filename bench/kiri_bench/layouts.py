"""A dashboard's repeating filters under each kind of sort key, and under a learned layout."""

import random
import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from kiri_bench import layouts_data as data
from kiri_bench.answers import bag_difference, first_problem
from kiri_bench.duck import start_duck
from kiri_bench.kiri import Kiri, start_kiri
from kiri_bench.measure import Engine, Run, Series, alternate
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import Settings

OVER_COLUMN, OVER_SEVERAL, BEST_QUERY, OVER_DUCKDB = 15, 10, 100, 20
NEVER_REPEATS_LOSS, TELEMETRY_COST = 0.05, 0.02
LEARNING_ROUNDS = 2
AD_HOC_QUERIES = 10


def run(settings: Settings, report: Report, rows: int) -> None:
    source = settings.dataset(
        f"layouts-{rows}-seed{settings.seed}", partial(data.generate, rows, settings.seed)
    )
    root = settings.data / "layouts-work"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    (root / "source.parquet").hardlink_to(source / "source.parquet")
    try:
        with start_kiri(settings, root) as kiri, start_duck(settings, root) as duck:
            # So that each stage stays as it is while it is timed.
            kiri.run("ALTER SYSTEM SET `layout.background` = false")
            _compare(settings, report, kiri, duck, root, rows)
    finally:
        shutil.rmtree(root)


def _compare(
    settings: Settings, report: Report, kiri: Kiri, duck: Engine, root: Path, rows: int
) -> None:
    report.section(f"Writing {rows:,} rows under each key")
    _create(kiri, report, root, "unsorted", "SORTKEY NONE")
    _create(kiri, report, root, "learned", "")
    for _ in range(LEARNING_ROUNDS):
        _dashboard(kiri.run, "learned")
    # The keys of several columns begin with those whose filters reject the most rows.
    ranked = kiri.run(
        "SELECT predicate FROM sys.scan_predicates WHERE table_name = 'learned' "
        "AND kind = 'column' ORDER BY rows_filtered DESC"
    )
    keys = [str(name) for (name,) in ranked.rows]
    keys += [column for column in data.FILTERED if column not in keys]
    for column in keys:
        _create(kiri, report, root, f"by_{column}", f"SORTKEY ({column})")
    _create(kiri, report, root, "compound", f"COMPOUND SORTKEY ({', '.join(keys)})")
    _create(kiri, report, root, "interleaved", f"INTERLEAVED SORTKEY ({', '.join(keys)})")

    report.section(f"A dashboard of {len(data.DASHBOARD)} queries, in ms")
    expected = [run.rows for run in _dashboard(duck.run, "'source.parquet'")]
    wrong: list[str | None] = []

    def measure(tables: dict[str, tuple[Callable[[str], Run], str]]) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {name: [] for name in tables}
        for condition, answer in zip(data.DASHBOARD, expected, strict=True):
            runs = [partial(run, data.query(table, condition)) for run, table in tables.values()]
            for name, series in zip(tables, alternate(runs, settings.runs), strict=True):
                times[name].append(series.seconds)
                wrong.extend(bag_difference(run.rows, answer) for run in series.runs)
        for name, each in times.items():
            cells = "".join(f"{seconds * 1000:8.1f}" for seconds in each)
            report.line(f"{name:<26}{cells}  total {sum(each) * 1000:8.1f}")
        return times

    columns = measure({f"by {column}": (kiri.run, f"by_{column}") for column in keys})
    best = min(keys, key=lambda column: sum(columns[f"by {column}"]))
    costs = {}
    for stage, name in [("register", "learned: registered"), ("bits", "learned: bits")]:
        kiri.run(f"SET `layout.last_stage` = '{stage}'")
        costs[stage] = kiri.run("OPTIMIZE TABLE learned").seconds
        measure({name: (kiri.run, "learned")})
    kiri.run("RESET `layout.last_stage`")
    costs["sort"] = kiri.run("OPTIMIZE TABLE learned").seconds
    times = measure(
        {
            "unsorted": (kiri.run, "unsorted"),
            f"by {best}": (kiri.run, f"by_{best}"),
            "compound": (kiri.run, "compound"),
            "interleaved": (kiri.run, "interleaved"),
            f"DuckDB, by {best}": (duck.run, f"'by_{best}/*.parquet'"),
            "learned: sorted": (kiri.run, "learned"),
        }
    )
    learned = times["learned: sorted"]
    report.line(f"learned: {kiri.run(data.LEARNED).rows[0]}")
    report.line(
        "the stages took "
        + ", ".join(f"{duration(seconds)} ({stage})" for stage, seconds in costs.items())
        + f"; the table is {megabytes(_size(root / 'learned'))}"
    )
    for name, least in [
        (f"by {best}", OVER_COLUMN),
        ("compound", OVER_SEVERAL),
        ("interleaved", OVER_SEVERAL),
        (f"DuckDB, by {best}", OVER_DUCKDB),
    ]:
        ratio = sum(times[name]) / sum(learned)
        report.target(f"{ratio:.1f}x as fast as {name}", f"{least}x", ratio >= least)
    single = max(old / new for old, new in zip(times[f"by {best}"], learned, strict=True))
    report.target(f"{single:.0f}x on the best query", f"{BEST_QUERY}x", single >= BEST_QUERY)
    report.check("all answers are DuckDB's", first_problem(wrong))
    _never_repeating(settings, report, kiri)


def _never_repeating(settings: Settings, report: Report, kiri: Kiri) -> None:
    report.section("Filters that never repeat")
    generator = random.Random(settings.seed)
    contenders = [("unsorted", "false"), ("unsorted", "true"), ("learned", "true")]
    series = [Series([]) for _ in contenders]
    for turn in range(AD_HOC_QUERIES * settings.runs * 2):
        condition = data.ad_hoc(generator, turn)
        for position in generator.sample(range(len(contenders)), len(contenders)):
            table, enabled = contenders[position]
            kiri.run(f"SET `layout.enabled` = {enabled}")
            series[position].runs.append(kiri.run(data.query(table, condition)))
            # What a scan leaves to be recorded must not fall on the next contender.
            time.sleep(0.005)
    off, watched, laid_out = series
    for name, own, limit in [
        ("recording scans", watched, TELEMETRY_COST),
        ("the dashboard's layout", laid_out, NEVER_REPEATS_LOSS),
    ]:
        ratios = [a.seconds / b.seconds for a, b in zip(own.runs, off.runs, strict=True)]
        loss = statistics.median(ratios) - 1
        total = sum(run.seconds for run in own.runs) / sum(run.seconds for run in off.runs) - 1
        report.target(
            f"{name} costs {total:+.1%} in all, and {loss:+.1%} for the median query",
            f"under {limit:.0%}",
            total < limit,
        )
    pairs = zip(laid_out.runs, off.runs, strict=True)
    report.check("answers agree", first_problem(bag_difference(a.rows, b.rows) for a, b in pairs))


def _create(kiri: Kiri, report: Report, root: Path, table: str, key: str) -> None:
    run = kiri.run(f'CREATE TABLE {table} {key} AS SELECT * FROM "source.parquet"')
    report.line(
        f"{table:<16}{duration(run.seconds):>10}{megabytes(_size(root / table)):>12}  {key}"
    )


def _dashboard(run: Callable[[str], Run], table: str) -> Sequence[Run]:
    return [run(data.query(table, condition)) for condition in data.DASHBOARD]


def _size(table: Path) -> int:
    return sum(path.stat().st_size for path in table.rglob("*") if path.is_file())
