"""The profiles suite: what it costs to measure a query's operators and keep its profile."""

import statistics
import time
from pathlib import Path

from kiri_bench import tpch
from kiri_bench.kiri import Kiri, start_kiri
from kiri_bench.report import Report, duration
from kiri_bench.settings import Settings

MAX_COST = 0.02
# A pair is one run with profiles and one without. These are pairs for each of --runs.
SHORT_PAIRS = 40
SHORT_RUNS_IN_A_ROW = 10
# Long enough for the server to write the profiles that are waiting.
WRITING_SECONDS = 1.3

SHORT = "SELECT n_regionkey, count(*) FROM nation WHERE n_nationkey > 3 GROUP BY 1 ORDER BY 1"


def run(settings: Settings, report: Report, scale: float) -> None:
    with start_kiri(settings, tpch.dataset(settings, scale)) as kiri:
        report.section(f"Profiles on against off: TPC-H at scale {scale:g}")
        pairs = [
            pair for sql in tpch.queries().values() for pair in _pairs(kiri, sql, settings.runs)
        ]
        _judge(report, "the 22 queries", pairs)
        kept = kiri.run("SELECT count(*) FROM sys.profiles WHERE fragments > 0").rows[0][0]
        expected = 22 * (settings.runs + 1)
        problem = None if kept == expected else f"{kept} profiles instead of {expected}"
        report.check("each run with profiles left one, and no other did", problem)

        report.section("Profiles on against off: short statements")
        for name, sql in [("a query on 25 rows", SHORT), ("SELECT 1", "SELECT 1")]:
            _judge(
                report, name, _pairs(kiri, sql, SHORT_PAIRS * settings.runs, SHORT_RUNS_IN_A_ROW)
            )
        _writing(report, kiri)


def _pairs(kiri: Kiri, sql: str, count: int, repeats: int = 1) -> list[tuple[float, float]]:
    """Seconds with and without profiles. The order alternates, and a first pair is dropped."""

    def seconds(is_on: bool) -> float:
        kiri.run(f"SET exec.query_profile.save = {is_on}")
        return statistics.mean(kiri.run(sql).seconds for _ in range(repeats))

    pairs = []
    for turn in range(count + 1):
        times = {is_on: seconds(is_on) for is_on in (turn % 2 == 0, turn % 2 == 1)}
        pairs.append((times[True], times[False]))
    return pairs[1:]


def _judge(report: Report, name: str, pairs: list[tuple[float, float]]) -> None:
    """Goes by the median of the pairs' ratios, which a slow spell of the machine does not move."""
    costs = sorted(on / off - 1 for on, off in pairs)
    # The ranks between which a median lies 95 times in 100.
    margin = round(0.98 * len(costs) ** 0.5)
    low = costs[max(len(costs) // 2 - margin, 0)]
    high = costs[min(len(costs) // 2 + margin, len(costs) - 1)]
    on, off = (statistics.median(times) for times in zip(*pairs, strict=True))
    report.line(f"{name}: {on * 1000:.3f} ms on, {off * 1000:.3f} ms off, {len(pairs)} pairs")
    cost = statistics.median(costs)
    figure = f"{name}: profiles cost {cost:+.1%} ({low:+.1%} to {high:+.1%})"
    report.target(figure, f"under {MAX_COST:.0%}", cost < MAX_COST)


def _writing(report: Report, kiri: Kiri) -> None:
    """The work that no query waits for."""
    count = 500
    kiri.run("SET exec.query_profile.save = true")
    time.sleep(WRITING_SECONDS)
    before = _writer_seconds(kiri.pid)
    for _ in range(count):
        kiri.run(SHORT)
    time.sleep(WRITING_SECONDS)
    spent = _writer_seconds(kiri.pid) - before
    report.line(f"writing {count} profiles took a background thread {duration(spent)} of CPU")


def _writer_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    writer = next(one for one in threads if (one / "comm").read_text() == "kiri-profiles\n")
    return int((writer / "schedstat").read_text().split()[0]) / 1e9
