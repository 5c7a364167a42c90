"""The startup suite: the time from starting Kiri's process to its first answer."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable

from kiri_bench.kiri import plain_environment, start_kiri
from kiri_bench.race import BRIEF_RUNS_FACTOR
from kiri_bench.report import Report, duration, spread
from kiri_bench.settings import REPOSITORY, BenchError, Settings

STARTUP_SECONDS = 0.1
SAMPLES = REPOSITORY / "samples"

QUERIES = {
    "SELECT 1": "SELECT 1",
    "a query of a small CSV file": "SELECT region, sum(price * quantity) FROM sales.csv GROUP BY 1",
}


def run(settings: Settings, report: Report) -> None:
    ways: dict[str, Callable[[Settings, str], float]] = {
        "kiri serve, from its start to the first answer through the wire": _serve,
        "kiri sql, from its start to its exit": _sql,
    }
    for title, way in ways.items():
        report.section(title)
        for name, sql in QUERIES.items():
            # The first run brings the binary into the page cache.
            _, *times = (way(settings, sql) for _ in range(1 + settings.runs * BRIEF_RUNS_FACTOR))
            median = statistics.median(times)
            report.target(
                f"{name} takes {duration(median)} ({spread(times)})",
                f"under {duration(STARTUP_SECONDS)}",
                median < STARTUP_SECONDS,
            )


def _serve(settings: Settings, sql: str) -> float:
    start = time.perf_counter()
    with start_kiri(settings, SAMPLES) as kiri:
        kiri.run(sql)
        return time.perf_counter() - start


def _sql(settings: Settings, sql: str) -> float:
    with tempfile.TemporaryDirectory(prefix="state-", dir=settings.data) as state:
        start = time.perf_counter()
        process = subprocess.run(
            [settings.kiri, "sql", "--root", SAMPLES, "--data-dir", state, sql],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=plain_environment(),
        )
        if process.returncode != 0:
            raise BenchError(f"kiri sql exited with {process.returncode}")
        return time.perf_counter() - start
