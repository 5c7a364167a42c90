"""SCRAM passwords and TLS, as each family of clients speaks them."""

import asyncio
import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import asyncpg
import psycopg
import pyodbc
import pytest
from programs import jdbc, node, pgx
from servers import kiri_server, run, setting

USER = "hanako"
PASSWORD = "合言葉 pass:word"


@dataclass(frozen=True)
class Guarded:
    port: int
    certificate: Path

    def url(self, password, tls):
        options = f"verify-full&sslrootcert={self.certificate}" if tls else "disable"
        return f"postgresql://{USER}:{quote(password)}@127.0.0.1:{self.port}/kiri?sslmode={options}"


def make_certificate(folder):
    certificate, key = folder / "server.crt", folder / "server.key"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1"
    address = "-addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), *address.split(), "-out", certificate, "-keyout", key)
    return certificate, key


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    root = tmp_path_factory.mktemp("guarded")
    certificate, key = make_certificate(tmp_path_factory.mktemp("tls"))
    run(setting("KIRI_TEST_BINARY"), "user", "add", USER, stdin=f"{PASSWORD}\n", cwd=root)
    with kiri_server(root, "--tls-cert", certificate, "--tls-key", key) as server:
        yield Guarded(server.port, certificate)


def by_psql(server, password, tls):
    try:
        return run("psql", "-XAtwc", "SELECT current_user", server.url(password, tls)).strip()
    except AssertionError as error:
        return str(error)


def by_psycopg(server, password, tls):
    try:
        with psycopg.connect(server.url(password, tls), require_auth="scram-sha-256") as connection:
            assert connection.pgconn.ssl_in_use == tls
            return connection.execute("SELECT current_user").fetchone()[0]
    except psycopg.OperationalError as error:
        return str(error)


def by_asyncpg(server, password, tls):
    async def log_in():
        async with asyncpg.create_pool(server.url(password, tls), min_size=1) as pool:
            return await pool.fetchval("SELECT current_user")

    try:
        return asyncio.run(log_in())
    except asyncpg.InvalidPasswordError as error:
        return str(error)


def by_odbc(server, password, tls):
    address = f"Driver={{PostgreSQL Unicode}};Server=127.0.0.1;Port={server.port};Database=kiri"
    options = f"verify-full;pqopt={{sslrootcert={server.certificate}}}" if tls else "disable"
    text = f"{address};Uid={USER};Pwd={{{password}}};SSLmode={options}"
    try:
        with closing(pyodbc.connect(text)) as connection:
            return connection.execute("SELECT current_user").fetchval()
    except pyodbc.Error as error:
        return str(error)


def by_jdbc(server, password, tls):
    address = server.url(password, tls).partition("@")[2]
    url = f"jdbc:postgresql://{address}&user={USER}&password={quote(password)}"
    return jdbc(url, "login")["login"].strip("[]")


def by_pgx(server, password, tls):
    return pgx(server.url(password, tls), "login")["login"].strip("[]")


def by_node(server, password, tls):
    outcome = json.loads(node(server.url(password, tls), "login")["login"])
    return outcome if isinstance(outcome, str) else outcome[0][0]


each_client = pytest.mark.parametrize(
    "log_in", [by_psql, by_psycopg, by_asyncpg, by_odbc, by_jdbc, by_pgx, by_node]
)


@each_client
@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_the_password_lets_in(guarded, log_in, tls):
    assert log_in(guarded, PASSWORD, tls) == USER


@each_client
def test_a_wrong_password_is_refused(guarded, log_in):
    assert "password authentication failed" in log_in(guarded, "wrong", True)
