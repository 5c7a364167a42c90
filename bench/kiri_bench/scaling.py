"""The scaling suite: how Kiri's time and memory grow with the data, on the people statements."""

from kiri_bench import people
from kiri_bench.contenders import KIRI
from kiri_bench.duck import start_duck
from kiri_bench.measure import Series
from kiri_bench.race import time_work
from kiri_bench.report import Report, megabytes
from kiri_bench.settings import Settings

ROWS_FACTOR = 10
# The most that a peak may grow and still count as flat.
PEAK_GROWTH = 1.25


def run(settings: Settings, report: Report, rows: int) -> None:
    """Compares `rows` with a tenth of them."""
    sizes = [max(1, rows // ROWS_FACTOR), rows]
    roots = [people.dataset(settings, size) for size in sizes]
    lengths = [(root / "people.csv").stat().st_size for root in roots]
    for size, length in zip(sizes, lengths, strict=True):
        print(f"people.csv: {size:,} rows, {megabytes(length)}")
    for work in (people.JOIN, people.CTAS, people.PRUNED):
        report.section(work.title)
        measured = time_work(settings, work, [(KIRI, root) for root in roots])
        for size, series in zip(sizes, measured, strict=True):
            report.series(f"{size:,}", series)
        _judge_growth(report, lengths[1] / lengths[0], *measured)
        for size, root, series in zip(sizes, roots, measured, strict=True):
            with start_duck(settings, root) as duck:
                problem = work.judge(duck)(KIRI, series)
            report.check(f"the answer on {size:,} rows is right", problem)


def _judge_growth(report: Report, data_growth: float, small: Series, large: Series) -> None:
    time_growth = large.seconds / small.seconds
    report.target(
        f"{time_growth:.2f}x the time",
        f"at most the data's {data_growth:.2f}x",
        time_growth <= data_growth,
    )
    peak_growth = large.peak_bytes / small.peak_bytes
    report.target(
        f"{peak_growth:.2f}x the peak memory",
        f"at most {PEAK_GROWTH:g}x",
        peak_growth <= PEAK_GROWTH,
    )
