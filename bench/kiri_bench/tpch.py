"""TPC-H: its data, its queries, and the comparison of their answers."""

import random
import re
import subprocess
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path

from kiri_bench.measure import Row
from kiri_bench.settings import BENCH, BenchError, Settings

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]

# The query files keep each list of tables on a line of its own, for this pattern's sake.
FROM_LIST = re.compile(r"^( *FROM )(\w[\w ]*(?:, \w[\w ]*)+)$", re.MULTILINE)


def dataset(settings: Settings, scale: float) -> Path:
    def generate(folder: Path) -> None:
        # With --parts, each table gets a folder of its name.
        command = ["tpchgen-cli", "parquet", f"--scale-factor={scale}", "--parts=1"]
        if subprocess.run([*command, f"--output-dir={folder}"]).returncode != 0:
            raise BenchError("tpchgen-cli failed")

    return settings.dataset(f"tpch-{scale:g}", generate)


def queries() -> dict[int, str]:
    return {int(path.stem[1:]): path.read_text() for path in sorted(BENCH.glob("tpch/q*.sql"))}


def shuffle_from_lists(sql: str, shuffler: random.Random) -> str:
    """Puts every FROM list of several tables in an order other than the written one."""

    def shuffle(found: re.Match[str]) -> str:
        written = found[2].split(", ")
        tables = list(written)
        while tables == written:
            shuffler.shuffle(tables)
        return found[1] + ", ".join(tables)

    return FROM_LIST.sub(shuffle, sql)


def difference(
    actual: Sequence[Row], expected: Sequence[Row], same: Callable[[object, object], bool]
) -> str | None:
    """Describes the first difference. Order counts, since every query of several rows sorts."""
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True), 1):
        if len(ours) != len(theirs) or not all(map(same, ours, theirs)):
            return f"row {number} is {ours} instead of {theirs}"
    return None


def same_as_duckdb(ours: object, theirs: object) -> bool:
    """Exact, except for averages and quotients, which DuckDB computes as floats."""
    if isinstance(theirs, float) and isinstance(ours, Decimal | float):
        return abs(float(ours) - theirs) <= 1e-6 + 1e-12 * abs(theirs)
    return ours == theirs
