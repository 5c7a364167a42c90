"""TPC-H: its data and its queries."""

import random
import re
import subprocess
from pathlib import Path

from kiri_bench.measure import Engine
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


def create_views(peer: Engine) -> None:
    """Gives a peer the names under which Kiri finds the tables' folders."""
    for table in TABLES:
        peer.run(f"CREATE VIEW {table} AS SELECT * FROM '{table}/*.parquet'")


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
