"""The joins suite: TPC-H's answers, join order, planning time and the choice of distribution."""

import random
from functools import partial
from typing import NamedTuple

from kiri_bench import sweep, tpch, tpch_published
from kiri_bench.answers import by_query, first_problem, list_difference
from kiri_bench.duck import start_duck
from kiri_bench.kiri import Kiri, start_kiri
from kiri_bench.measure import Engine, Series, alternate
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import BenchError, Settings

SHUFFLED_SLOWDOWN = 1.2
PLANNING_SECONDS = 0.020
PLANNING_RUNS_FACTOR = 10

TWELVE_TABLES = """
SELECT count(*)
FROM lineitem, orders, customer, part, partsupp, supplier s1, supplier s2,
     nation n1, nation n2, nation n3, region r1, region r2
WHERE l_orderkey = o_orderkey AND o_custkey = c_custkey AND l_partkey = p_partkey
  AND p_partkey = ps_partkey AND l_suppkey = s1.s_suppkey AND ps_suppkey = s2.s_suppkey
  AND c_nationkey = n1.n_nationkey AND s1.s_nationkey = n2.n_nationkey
  AND s2.s_nationkey = n3.n_nationkey AND n1.n_regionkey = r1.r_regionkey
  AND n2.n_regionkey = r2.r_regionkey
  AND r1.r_name = 'ASIA' AND r2.r_name = 'EUROPE' AND n3.n_name = 'JAPAN' AND p_size = 15
"""


class Timing(NamedTuple):
    """One TPC-H query's runs."""

    duck: Series
    written: Series
    shuffled: Series | None
    """None if the query has no FROM list to shuffle."""


def run(settings: Settings, report: Report, scale: float) -> None:
    root = tpch.dataset(settings, scale)
    with start_kiri(settings, root) as kiri, start_duck(settings, root) as duck:
        report.section(f"TPC-H at scale {scale:g}")
        timings = _time_queries(settings, report, kiri, duck)
        _judge_times(report, timings)
        _check_against_duckdb(report, timings)
        if scale == 1:
            _check_against_published(settings, report, timings)
        _planning(settings, report, kiri)
    sweep.run(settings, report, scale)


def _time_queries(
    settings: Settings, report: Report, kiri: Kiri, duck: Engine
) -> dict[int, Timing]:
    tpch.create_views(duck)
    shuffler = random.Random(settings.seed)
    timings = {}
    report.line(f"{'':4}{'DuckDB':>11}{'Kiri':>11}{'speed':>8}{'shuffled':>11}{'time':>8}")
    for number, sql in tpch.queries().items():
        contenders = [partial(duck.run, sql), partial(kiri.run, sql)]
        if (shuffled_sql := tpch.shuffle_from_lists(sql, shuffler)) != sql:
            contenders.append(partial(kiri.run, shuffled_sql))
        peer, written, *shuffled = alternate(contenders, settings.runs)
        timings[number] = Timing(peer, written, shuffled[0] if shuffled else None)
        line = f"Q{number:<3}{duration(peer.seconds):>11}{duration(written.seconds):>11}"
        line += f"{peer.seconds / written.seconds:>7.2f}x"
        for series in shuffled:
            line += f"{duration(series.seconds):>11}{series.seconds / written.seconds:>7.2f}x"
        report.line(line)
    return timings


def _judge_times(report: Report, timings: dict[int, Timing]) -> None:
    ours = [timing.written for timing in timings.values()]
    theirs = [timing.duck for timing in timings.values()]
    for name, series in [("Kiri", ours), ("DuckDB", theirs)]:
        peak = megabytes(max(one.peak_bytes for one in series))
        report.line(f"{name:<8}{duration(_total(series)):>10} in all   peak {peak:>10}")
    report.line(f"{_total(theirs) / _total(ours):.2f}x DuckDB's speed")

    written = {number: timing.written for number, timing in timings.items() if timing.shuffled}
    shuffled = {number: timing.shuffled for number, timing in timings.items() if timing.shuffled}
    slowdowns = {number: shuffled[number].seconds / written[number].seconds for number in written}
    worst = max(slowdowns, key=slowdowns.__getitem__)
    overall = _total(list(shuffled.values())) / _total(list(written.values()))
    for scope, slowdown in [("in all", overall), (f"at worst (Q{worst})", slowdowns[worst])]:
        report.target(
            f"shuffled FROM lists take {slowdown:.2f}x the time {scope}",
            f"at most {SHUFFLED_SLOWDOWN:g}x",
            slowdown <= SHUFFLED_SLOWDOWN,
        )


def _total(series: list[Series]) -> float:
    return sum(one.seconds for one in series)


def _check_against_duckdb(report: Report, timings: dict[int, Timing]) -> None:
    problems = {
        number: first_problem(
            list_difference(run.rows, duck.runs[0].rows)
            for run in written.runs + (shuffled.runs if shuffled else [])
        )
        for number, (duck, written, shuffled) in timings.items()
    }
    report.check("the answers agree with DuckDB's", by_query(problems))


def _check_against_published(
    settings: Settings, report: Report, timings: dict[int, Timing]
) -> None:
    try:
        published = tpch_published.answers(settings)
    except (BenchError, OSError) as error:
        report.line(f"NOT CHECKED against the published answers: {error}")
        return
    problems = {
        number: list_difference(
            tpch_published.as_printed(number, timing.written.runs[0].rows),
            published[number],
            tpch_published.same_as_published,
        )
        for number, timing in timings.items()
    }
    report.check("the answers agree with the published ones", by_query(problems))


def _planning(settings: Settings, report: Report, kiri: Kiri) -> None:
    report.section("Planning a 12-table join")
    explain = partial(kiri.run, f"EXPLAIN PLAN FOR {TWELVE_TABLES}")
    [series] = alternate([explain], settings.runs * PLANNING_RUNS_FACTOR)
    report.target(
        f"EXPLAIN PLAN FOR takes {duration(series.seconds)}",
        f"under {duration(PLANNING_SECONDS)}",
        series.seconds < PLANNING_SECONDS,
    )
