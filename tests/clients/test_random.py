"""Random queries, whose answers on Kiri must be PostgreSQL's."""

import os
from random import Random

import pytest
from random_queries.compare import compare, random_settings
from random_queries.queries import Generator
from random_queries.tables import load
from servers import PATIENCE, kiri_server, postgres_database

QUERIES = 100
# The others are not supported by one of the servers, or overflow.
LEAST_COMPARED = 0.8


def seeds():
    """KIRI_TEST_SEEDS is one seed, or a range such as 1-50."""
    first, _, last = os.environ.get("KIRI_TEST_SEEDS", "2").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("seed", seeds())
def test_random_queries(seed, tmp_path):
    random = Random(seed)
    generator = Generator(random)
    compared, failures = 0, []
    with (
        postgres_database("random") as postgres_server,
        kiri_server(tmp_path) as server,
        postgres_server.connect(autocommit=True) as postgres,
        server.connect(autocommit=True) as kiri,
    ):
        for connection in kiri, postgres:
            connection.execute(f"SET statement_timeout = '{PATIENCE}s'; SET jit = off")
        load(seed, tmp_path, kiri, postgres)
        for _ in range(QUERIES):
            for_kiri, for_postgres = random_settings(random)
            kiri.execute(for_kiri)
            postgres.execute(for_postgres)
            query = generator.statement()
            try:
                compared += compare(kiri, postgres, query)
            except AssertionError as failure:
                failures.append(f"{for_kiri};\n{query.sql};\n-- {failure}")
    if failures:
        pytest.fail("\n\n".join([f"The tables are in {tmp_path}", *failures]), pytrace=False)
    assert compared >= QUERIES * LEAST_COMPARED
