"""Real clients, each run on Kiri and on PostgreSQL, which shows that the check itself is right."""

import pytest
from servers import ORDERS, PEOPLE_CSV, PEOPLE_TYPES, VIEW, kiri_server, postgres_database


@pytest.fixture(scope="session")
def postgres():
    with postgres_database("clients") as server:
        columns = ", ".join(f"{name} {kind}" for name, kind in PEOPLE_TYPES.items())
        server.execute(ORDERS, VIEW, f'CREATE TABLE "people.csv" ({columns})')
        load = 'COPY "people.csv" FROM STDIN (FORMAT csv, HEADER)'
        with server.connect() as connection, connection.cursor().copy(load) as copy:
            copy.write(PEOPLE_CSV)
        yield server


@pytest.fixture(scope="session")
def kiri(tmp_path_factory):
    with kiri_server(tmp_path_factory.mktemp("root")) as server:
        server.execute(ORDERS, VIEW)
        yield server


@pytest.fixture(scope="session", params=["on_postgres", "on_kiri"])
def server(request):
    return request.getfixturevalue(request.param.removeprefix("on_"))


@pytest.fixture
def scratch(server):
    """The name of a table that the test may create."""
    yield "scratch"
    server.execute("DROP TABLE IF EXISTS scratch")
