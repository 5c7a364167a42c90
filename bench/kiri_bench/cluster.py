"""The cluster suite: one node against two, each pinned to a core, and what joins send."""

import os
import re
import secrets
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from kiri_bench import people, tpch
from kiri_bench.answers import bag_difference, first_problem, list_difference
from kiri_bench.duck import start_duck
from kiri_bench.kiri import START_SECONDS, Kiri, start_kiri
from kiri_bench.measure import Run, Series, alternate
from kiri_bench.people_sql import KIRI_SQL, fingerprint
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import BenchError, Settings

SPEED_UP = 1.6

JOINS = {
    "lineitem and supplier": "lineitem JOIN supplier ON l_suppkey = s_suppkey",
    "lineitem and orders": "lineitem JOIN orders ON l_orderkey = o_orderkey",
}
DISTRIBUTIONS = {
    "broadcast": "SET broadcast_factor = 0",
    "distributed": "SET enable_broadcast_join = false",
}


def run(settings: Settings, report: Report, rows: int, scale: float) -> None:
    if settings.threads < 2:
        raise BenchError("two nodes need two cores")
    root = people.dataset(settings, rows)
    with _nodes(settings, root, 1) as one, _nodes(settings, root, 2) as two:
        _join(settings, report, one, two)
        _ctas(settings, report, root, one, two)
    root = tpch.dataset(settings, scale)
    with _nodes(settings, root, 1) as one, _nodes(settings, root, 2) as two:
        _tpch(settings, report, scale, one, two)
        _traffic(settings, report, two)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _nodes(settings: Settings, root: Path, count: int) -> Iterator[Kiri]:
    """Gives the first of `count` nodes, once it sees them all."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    ports = [_free_port() for _ in cores]
    peers = ",".join(f"127.0.0.1:{port}" for port in ports)
    variables = {"KIRI_CLUSTER_SECRET": secrets.token_hex(32), "KIRI_LOG": "error"}
    with ExitStack() as stack:
        flags = [["--cluster-port", str(port), "--peers", peers] for port in ports]
        foreman, *_ = [
            stack.enter_context(start_kiri(settings, root, *own, core=core, variables=variables))
            for own, core in zip(flags, cores, strict=True)
        ]
        deadline = time.monotonic() + START_SECONDS
        while foreman.run("SELECT count(*) FROM sys.drillbits").rows != [(count,)]:
            if time.monotonic() > deadline:
                raise BenchError("the nodes did not find each other")
        foreman.run("SET layout.enabled = false")
        yield foreman


def _compare(report: Report, one: Series, two: Series) -> None:
    report.series("1 node", one)
    report.series("2 nodes", two)
    gain = one.seconds / two.seconds
    report.target(f"{gain:.2f}x as fast on two", f"at least {SPEED_UP:g}x", gain >= SPEED_UP)


def _join(settings: Settings, report: Report, *clusters: Kiri) -> None:
    report.section("Join of CSV and JSON")
    one, two = alternate([partial(own.run, KIRI_SQL.join) for own in clusters], settings.runs)
    _compare(report, one, two)
    problems = (bag_difference(run.rows, one.runs[0].rows) for run in two.runs)
    report.check("the answers agree", first_problem(problems))


def _ctas(settings: Settings, report: Report, root: Path, *clusters: Kiri) -> None:
    def ctas(cluster: Kiri) -> Run:
        shutil.rmtree(root / KIRI_SQL.table, ignore_errors=True)
        return cluster.run(KIRI_SQL.ctas)

    report.section("CSV to partitioned Parquet")
    _compare(report, *alternate([partial(ctas, own) for own in clusters], settings.runs))
    written = []
    with start_duck(settings, root) as reader:
        for cluster in clusters:
            ctas(cluster)
            written.append(reader.run(fingerprint(KIRI_SQL.files)).rows)
    report.check("DuckDB finds the same rows in both tables", bag_difference(*written))


def _tpch(settings: Settings, report: Report, scale: float, *clusters: Kiri) -> None:
    report.section(f"TPC-H at scale {scale:g}")
    totals, problems = [0.0, 0.0], []
    for number, sql in tpch.queries().items():
        one, two = alternate([partial(own.run, sql) for own in clusters], settings.runs)
        totals = [totals[0] + one.seconds, totals[1] + two.seconds]
        gain = one.seconds / two.seconds
        report.line(
            f"Q{number:<3}{duration(one.seconds):>11}{duration(two.seconds):>11}{gain:>7.2f}x"
        )
        problem = list_difference(two.runs[0].rows, one.runs[0].rows)
        problems.append(problem and f"Q{number}: {problem}")
    report.line(
        f"all {duration(totals[0]):>11}{duration(totals[1]):>11}{totals[0] / totals[1]:>7.2f}x"
    )
    report.check("the answers agree", first_problem(problems))


def _traffic(settings: Settings, report: Report, cluster: Kiri) -> None:
    report.section("Bytes sent between two nodes")
    for name, tables in JOINS.items():
        for distribution, option in DISTRIBUTIONS.items():
            cluster.run(f"RESET broadcast_factor; RESET enable_broadcast_join; {option}")
            query = f"SELECT sum(l_quantity) FROM {tables}"
            plan = str(cluster.run(f"EXPLAIN ANALYZE {query}").rows)
            if ("BroadcastExchange" in plan) != (distribution == "broadcast"):
                raise BenchError(f"{name} did not run as a {distribution} join")
            sent = sum(map(int, re.findall(r"bytes_received=(\d+)", plan)))
            [series] = alternate([partial(cluster.run, query)], settings.runs)
            report.line(f"{name}, {distribution}: {megabytes(sent)} in {duration(series.seconds)}")
