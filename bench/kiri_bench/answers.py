"""Compares answers. A comparison of rows describes the first problem, or returns None."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal

from kiri_bench.measure import Row


def same_value(ours: object, theirs: object) -> bool:
    """Exact, except for averages and quotients, which peers compute as floats."""
    if isinstance(theirs, float) and isinstance(ours, Decimal | float):
        return abs(float(ours) - theirs) <= 1e-6 + 1e-12 * abs(theirs)
    return ours == theirs


def bag_difference(actual: Sequence[Row], expected: Sequence[Row]) -> str | None:
    """Compares rows exactly, in any order."""
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    return stray_row(actual, expected)


def list_difference(
    actual: Sequence[Row],
    expected: Sequence[Row],
    same: Callable[[object, object], bool] = same_value,
) -> str | None:
    """Compares rows in order."""
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True), 1):
        if len(ours) != len(theirs) or not all(map(same, ours, theirs)):
            return f"row {number} is {ours} instead of {theirs}"
    return None


def stray_row(actual: Sequence[Row], allowed: Sequence[Row]) -> str | None:
    """Looks for a row that `actual` holds more often than `allowed` does."""
    strays = Counter(actual) - Counter(allowed)
    return f"unexpected row {next(iter(strays))}" if strays else None


def first_problem(problems: Iterable[str | None]) -> str | None:
    return next((problem for problem in problems if problem is not None), None)


def by_query(problems: Mapping[int, str | None]) -> str | None:
    found = [f"Q{number}: {problem}" for number, problem in problems.items() if problem]
    return "; ".join(found) or None
