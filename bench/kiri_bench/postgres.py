"""A PostgreSQL server of our own."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from kiri_bench.measure import Row
from kiri_bench.settings import REPOSITORY, BenchError


@contextmanager
def start_postgres(*settings: str) -> Iterator[psycopg.Connection[Row]]:
    """Starts an empty server with settings of the form `name=value`."""
    script = REPOSITORY / "ci/postgres"
    environment = os.environ | {"KIRI_POSTGRES_NAME": f"bench-{os.getpid()}"}
    try:
        start = subprocess.run(
            [script, "start", *settings], env=environment, stdout=subprocess.PIPE, text=True
        )
        if start.returncode != 0:
            raise BenchError("PostgreSQL did not start")
        with psycopg.connect(start.stdout, autocommit=True) as connection:
            yield connection
    finally:
        subprocess.run([script, "stop"], env=environment)
