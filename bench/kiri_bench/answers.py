"""Compares answers. Each function describes the first problem, or returns None."""

from collections import Counter
from collections.abc import Iterable, Sequence

from kiri_bench.measure import Row


def bag_difference(actual: Sequence[Row], expected: Sequence[Row]) -> str | None:
    """Compares rows exactly, in any order."""
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    return stray_row(actual, expected)


def stray_row(actual: Sequence[Row], allowed: Sequence[Row]) -> str | None:
    """Looks for a row that `actual` holds more often than `allowed` does."""
    strays = Counter(actual) - Counter(allowed)
    return f"unexpected row {next(iter(strays))}" if strays else None


def first_problem(problems: Iterable[str | None]) -> str | None:
    return next((problem for problem in problems if problem is not None), None)
