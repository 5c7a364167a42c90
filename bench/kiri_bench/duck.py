"""DuckDB, the peer that the targets name and the judge of answers."""

from contextlib import AbstractContextManager
from pathlib import Path

import duckdb

from kiri_bench.library import Execute, Library, start_library
from kiri_bench.settings import Settings


def start_duck(settings: Settings, root: Path) -> AbstractContextManager[Library]:
    return start_library("DuckDB", _connect, settings, root)


def _connect(settings: Settings) -> Execute:
    database = duckdb.connect(
        config={"threads": settings.threads, "autoinstall_known_extensions": False}
    )
    database.execute("SET enable_progress_bar = false")
    # Kiri keeps Parquet footers too.
    database.execute("SET parquet_metadata_cache = true")
    return lambda sql: database.execute(sql).fetchall()
