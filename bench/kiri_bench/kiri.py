"""A Kiri server of our own, reached through the wire."""

import os
import re
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from kiri_bench.measure import Row, Run, peak_resident_bytes
from kiri_bench.settings import BenchError, Settings

START_SECONDS = 30
STOP_SECONDS = 10
# The port in any of psql's spellings: a flag, a connection string or a URL.
PSQL_PORT = re.compile(rb"psql\b.*?(?:-p ?|port[= ]|127\.0\.0\.1:|localhost:)(\d+)\D")


@dataclass(frozen=True)
class Kiri:
    pid: int
    connection: psycopg.Connection[Row]

    def run(self, sql: str) -> Run:
        start = time.perf_counter()
        cursor = self.connection.execute(sql)
        rows = cursor.fetchall() if cursor.description else []
        return Run(rows, time.perf_counter() - start, peak_resident_bytes(self.pid))


@contextmanager
def start_kiri(
    settings: Settings,
    root: Path,
    *flags: str,
    core: int | None = None,
    variables: dict[str, str] | None = None,
) -> Iterator[Kiri]:
    """Serves `root` from a new process with an empty data directory, so it remembers nothing."""
    ports = ["--port", "0", "--http-port", "0"]
    program = (
        [str(settings.kiri)] if core is None else ["taskset", "-c", str(core), str(settings.kiri)]
    )
    with tempfile.TemporaryDirectory(prefix="state-", dir=settings.data) as state:
        process = subprocess.Popen(
            [*program, "serve", "--root", root, "--data-dir", state, *ports, *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=plain_environment() | (variables or {}),
        )
        with process:
            try:
                with psycopg.connect(
                    host="127.0.0.1",
                    port=_read_port(process),
                    user="bench",
                    dbname="kiri",
                    autocommit=True,
                    # DuckDB plans each statement anew, so Kiri must too.
                    prepare_threshold=None,
                ) as connection:
                    yield Kiri(process.pid, connection)
            finally:
                _stop(process)


def plain_environment() -> dict[str, str]:
    """A KIRI_* variable of the user's would change what is measured."""
    return {key: value for key, value in os.environ.items() if not key.startswith("KIRI_")}


def _read_port(process: subprocess.Popen[bytes]) -> int:
    assert process.stdout
    deadline = time.monotonic() + START_SECONDS
    printed = b""
    while not (found := PSQL_PORT.search(printed)):
        ready, _, _ = select.select([process.stdout], [], [], max(0, deadline - time.monotonic()))
        chunk = os.read(process.stdout.fileno(), 4096) if ready else b""
        if not chunk:
            text = printed.decode(errors="replace")
            raise BenchError(f"kiri serve printed no psql command with a port: {text!r}")
        printed += chunk
    return int(found[1])


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
