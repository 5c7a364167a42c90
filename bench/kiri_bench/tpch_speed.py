"""The tpch suite: the speed of TPC-H's queries on Parquet files, against each peer's."""

import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from kiri_bench import tpch
from kiri_bench.answers import by_query, first_problem, list_difference
from kiri_bench.contenders import CLICKHOUSE, DUCKDB, KIRI, Contender
from kiri_bench.measure import Series, alternate
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import Settings

MEAN_SPEED = 1.0
LEAST_SPEED = 0.6

# One contender's runs, by the number of the query.
Timings = dict[int, Series]


def run(
    settings: Settings,
    report: Report,
    scale: float,
    numbers: Sequence[int],
    peers: Sequence[Contender],
) -> None:
    root = tpch.dataset(settings, scale)
    queries = tpch.queries()
    timings: dict[Contender, Timings] = {contender: {} for contender in [KIRI, *peers]}
    report.section(f"TPC-H at scale {scale:g}, {len(numbers)} of {len(queries)} queries")
    with ExitStack() as stack:
        engines = [stack.enter_context(contender.start(settings, root)) for contender in timings]
        for engine in engines[1:]:
            tpch.create_views(engine)
        report.line(f"{'Kiri':>15}" + "".join(f"{peer.name:>12}{'speed':>8}" for peer in peers))
        for number in numbers:
            statements = [
                partial(engine.run, _spelled_for(contender, queries[number]))
                for contender, engine in zip(timings, engines, strict=True)
            ]
            measured = alternate(statements, settings.runs)
            for contender, series in zip(timings, measured, strict=True):
                timings[contender][number] = series
            report.line(_row(f"Q{number}", *(series.seconds for series in measured)))
    totals = (sum(series.seconds for series in own.values()) for own in timings.values())
    report.line(_row("all", *totals))
    for contender, own in timings.items():
        peak = max(series.peak_bytes for series in own.values())
        report.line(f"{contender.name}'s peak is {megabytes(peak)}")
    for peer in peers:
        _judge_speed(report, peer, timings[KIRI], timings[peer])
    report.check("Kiri's answers agree with DuckDB's", _differences(timings[KIRI], timings[DUCKDB]))
    # Not a failure: it cuts the quotients of decimals short, and its sum of no rows is 0.
    if CLICKHOUSE in timings:
        differences = _differences(timings[CLICKHOUSE], timings[DUCKDB])
        report.line(f"ClickHouse's differences from DuckDB: {differences or 'none'}")


def _spelled_for(contender: Contender, sql: str) -> str:
    """ClickHouse adds Q6's constants as floats, and would skip the rows at the upper bound."""
    if contender is CLICKHOUSE:
        return sql.replace("0.06 - 0.01 AND 0.06 + 0.01", "0.05 AND 0.07")
    return sql


def _row(label: str, ours: float, *theirs: float) -> str:
    cells = (f"{duration(seconds):>12}{seconds / ours:>7.2f}x" for seconds in theirs)
    return f"{label:<4}{duration(ours):>11}" + "".join(cells)


def _judge_speed(report: Report, peer: Contender, ours: Timings, theirs: Timings) -> None:
    speeds = {number: theirs[number].seconds / ours[number].seconds for number in theirs}
    worst = min(speeds, key=speeds.__getitem__)
    mean, least = (MEAN_SPEED, LEAST_SPEED) if peer is DUCKDB else (None, None)
    report.speed(
        f"{peer.name}'s speed, as the geometric mean of {len(speeds)}",
        statistics.geometric_mean(speeds.values()),
        mean,
    )
    report.speed(f"{peer.name}'s speed at worst (Q{worst})", speeds[worst], least)


def _differences(own: Timings, duck: Timings) -> str | None:
    """Order counts, since every query of several rows sorts."""
    problems = {
        number: first_problem(
            list_difference(run.rows, duck[number].runs[0].rows) for run in series.runs
        )
        for number, series in own.items()
    }
    return by_query(problems)
