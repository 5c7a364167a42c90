"""DuckDB in a child process, so that its memory is its own and nothing outlives a run."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import duckdb

from kiri_bench.measure import Run, peak_resident_bytes
from kiri_bench.settings import BenchError, Settings


@dataclass(frozen=True)
class Duck:
    pipe: Connection

    def run(self, sql: str) -> Run:
        """Timed in the child: DuckDB is a library, and does not pay for our pipe."""
        self.pipe.send(sql)
        try:
            reply: Run | str = self.pipe.recv()
        except EOFError:
            raise BenchError("DuckDB's process has exited") from None
        if isinstance(reply, str):
            raise BenchError(f"DuckDB: {reply}")
        return reply


@contextmanager
def start_duck(settings: Settings, root: Path) -> Iterator[Duck]:
    """Starts a new DuckDB whose relative paths begin at `root`."""
    # A forked child would begin with our resident memory.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, root, settings.threads))
    process.start()
    theirs.close()
    try:
        yield Duck(ours)
    finally:
        process.terminate()
        process.join()
        ours.close()


def _serve(pipe: Connection, root: Path, threads: int) -> None:
    os.chdir(root)
    database = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    # Kiri keeps Parquet footers too.
    database.execute("SET parquet_metadata_cache = true")
    while True:
        sql = pipe.recv()
        start = time.perf_counter()
        try:
            rows = database.execute(sql).fetchall()
        except duckdb.Error as error:
            pipe.send(str(error))
        else:
            pipe.send(Run(rows, time.perf_counter() - start, peak_resident_bytes(os.getpid())))
