"""The two servers that every check runs on, and the data that both hold."""

import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg

PATIENCE = 120

# Kiri serves this as a file. PostgreSQL gets a table of the same name.
PEOPLE_CSV = """\
id,name,city,born
1,山田太郎,東京,1985-04-12
2,佐藤花子,大阪,1992-11-03
3,O'Neil,"Cork, IE",
"""

ORDERS = """
CREATE TABLE orders AS SELECT
    n::integer AS id,
    (CASE n % 3 WHEN 1 THEN '山田太郎' WHEN 2 THEN '佐藤花子' ELSE 'O''Neil' END)::varchar(20)
        AS customer,
    (n * 10.25)::numeric(10, 2) AS amount,
    n::double precision / 4 AS weight,
    n % 2 = 1 AS paid,
    DATE '2024-01-01' + n::integer AS due,
    TIMESTAMP '2024-01-01 09:30:00.5' + n * INTERVAL '1 hour' AS shipped,
    TIMESTAMPTZ '2024-01-01 00:00:00+00' + n * INTERVAL '1 hour' AS placed,
    n::bigint * 10000000000 AS serial,
    CASE WHEN n % 5 <> 0 THEN '備考' || n::text END AS note
FROM generate_series(1, 250) AS g(n)
"""
VIEW = "CREATE VIEW paid_orders AS SELECT id, customer, amount FROM orders WHERE paid"

TABLES = ["orders", "people.csv"]
ORDER_TYPES = {
    "id": "integer",
    "customer": "character varying(20)",
    "amount": "numeric(10,2)",
    "weight": "double precision",
    "paid": "boolean",
    "due": "date",
    "shipped": "timestamp without time zone",
    "placed": "timestamp with time zone",
    "serial": "bigint",
    "note": "text",
}
PEOPLE_TYPES = {"id": "bigint", "name": "text", "city": "text", "born": "date"}
ORDER_IDS = list(range(1, 251))
FIRST_ORDER = (
    1,
    "山田太郎",
    Decimal("10.25"),
    0.25,
    True,
    date(2024, 1, 2),
    datetime(2024, 1, 1, 10, 30, 0, 500000),
    datetime(2024, 1, 1, 1, tzinfo=UTC),
    10_000_000_000,
    "備考1",
)


@dataclass(frozen=True)
class Server:
    port: int
    user: str
    database: str

    @property
    def url(self):
        return f"postgresql://{self.user}@127.0.0.1:{self.port}/{self.database}"

    def connect(self, **options):
        return psycopg.connect(self.url, **options)

    def execute(self, *statements):
        with self.connect(autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)


def setting(name):
    assert name in os.environ, f"{name} is not set: run ci/test clients"
    return os.environ[name]


def environment(**extra):
    """The caller's environment, without what would configure a client or Kiri."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("PG", "KIRI_"))}
    return kept | {"LC_ALL": "C.UTF-8", "TZ": "UTC"} | extra


def run(*command, stdin="", cwd=None, **variables):
    """Returns the output of a program, which must succeed."""
    done = subprocess.run(
        command,
        input=stdin,
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE * 5,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def postgres_database(name):
    """An empty database in the PostgreSQL that ci/postgres started."""
    address = psycopg.conninfo.conninfo_to_dict(setting("KIRI_TEST_POSTGRES"))
    admin = Server(int(address["port"]), address["user"], address["dbname"])
    name = f"{name}_{os.getpid()}"
    admin.execute(f"CREATE DATABASE {name}")
    try:
        yield Server(admin.port, admin.user, name)
    finally:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def kiri_server(root, *flags):
    """Serves `root` on a free port."""
    (root / "people.csv").write_text(PEOPLE_CSV, encoding="utf-8")
    command = [setting("KIRI_TEST_BINARY"), "serve", "--port", "0", "--http-port", "0", *flags]
    with subprocess.Popen(
        command, cwd=root, env=environment(), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            found = (re.search(r"psql .*-p (\d+)", line) for line in process.stdout)
            port = next(filter(None, found), None)
            assert port, "the server did not say how to connect"
            yield Server(int(port[1]), "tester", "kiri")
        finally:
            process.kill()
