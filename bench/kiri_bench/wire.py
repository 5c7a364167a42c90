"""The wire suite: a large result, a trivial query, a connection and a crowd, beside PostgreSQL."""

import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import psycopg

from kiri_bench.kiri import start_kiri
from kiri_bench.measure import Row, Run, alternate, peak_resident_bytes
from kiri_bench.postgres import start_postgres
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import Settings
from kiri_bench.wire_client import Client, extended_query, simple_query

FETCH_SPEED = 1.5
MEMORY_COPIES = 5
MEMORY_GROWTH = 1.5
QUERY_SECONDS = 0.0003
CONNECT_SECONDS = 0.005
CLIENTS = 200
QUERIES_PER_CLIENT = 10
BUFFER_BYTES = 1 << 20

# Each column's type, and its value in row n as DuckDB computes it from the hash h.
COLUMNS = {
    "id": ("bigint", "n"),
    "quantity": ("integer", "h % 1000"),
    "price": ("numeric(12, 2)", "h % 10000000 / 100"),
    "ratio": ("double precision", "h % 1000003 / 1000003"),
    "paid": ("boolean", "h % 3 = 0"),
    "due": ("date", "DATE '2015-01-01' + (h % 3650)::integer"),
    "shipped": ("timestamp", "TIMESTAMP '2015-01-01' + to_seconds(h % 315360000)"),
    "city": ("text", "['東京', '大阪', '札幌', 'Cork', 'São Paulo'][1 + h % 5]"),
    "note": ("text", "CASE WHEN h % 10 > 0 THEN md5(n::text) END"),
}
FETCH = "SELECT * FROM mixed"


def run(settings: Settings, report: Report, rows: int) -> None:
    root = settings.dataset(
        f"wire-{rows}-seed{settings.seed}", partial(_generate, rows=rows, seed=settings.seed)
    )
    with (
        start_postgres("shared_buffers=1GB", f"max_connections={CLIENTS + 10}") as postgres,
        start_kiri(settings, root) as kiri,
    ):
        _load(postgres, root / "load.csv")
        version = postgres.info.parameter_status("server_version")
        print(f"PostgreSQL {version}, with the table in its buffers; TCP on loopback, no TLS")
        ports = [kiri.connection.info.port, postgres.info.port]
        for binary in (False, True):
            _fetch(settings, report, ports, rows, binary)
        _latency(settings, report, ports)
        _crowd(report, ports)
    _memory(settings, report, root, rows)


def _generate(folder: Path, rows: int, seed: int) -> None:
    values = ", ".join(f"({value})::{kind} AS {name}" for name, (kind, value) in COLUMNS.items())
    numbers = f"SELECT n, (hash(n, {seed}) >> 1)::bigint AS h FROM range({rows}) AS t(n)"
    table = folder / "mixed/0.parquet"
    table.parent.mkdir()
    with duckdb.connect() as duck:
        relation = duck.sql(f"SELECT {values} FROM ({numbers})")
        relation.write_parquet(str(table))
        relation.write_csv(str(folder / "load.csv"), header=False)
    (folder / "copies").mkdir()
    for copy in range(MEMORY_COPIES):
        (folder / f"copies/{copy}.parquet").hardlink_to(table)


def _load(postgres: psycopg.Connection[Row], csv: Path) -> None:
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
    postgres.execute(f"CREATE UNLOGGED TABLE mixed ({columns})")
    with postgres.cursor().copy("COPY mixed FROM STDIN CSV") as copy, csv.open("rb") as file:
        while chunk := file.read(BUFFER_BYTES):
            copy.write(chunk)
    postgres.execute("VACUUM (FREEZE, ANALYZE) mixed")


def _timed(action: Callable[[], object], repeats: int = 1) -> Run:
    """The median of some repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return Run([], statistics.median(times), 0)


def _fetch(settings: Settings, report: Report, ports: list[int], rows: int, binary: bool) -> None:
    report.section(f"{rows:,} rows of {len(COLUMNS)} columns in {'binary' if binary else 'text'}")
    request, tag = extended_query(FETCH, binary), f"SELECT {rows}".encode()
    with (
        closing(Client(ports[0], BUFFER_BYTES)) as ours,
        closing(Client(ports[1], BUFFER_BYTES)) as theirs,
    ):
        drains = [partial(client.drain, request, tag) for client in (ours, theirs)]
        kiri, postgres = alternate([partial(_timed, drain) for drain in drains], settings.runs)
        # A sum, since the rows may come in any order.
        sums = {sum(map(hash, client.rows(request))) for client in (ours, theirs)}
    report.line(f"Kiri {duration(kiri.seconds)}, PostgreSQL {duration(postgres.seconds)}")
    speed = postgres.seconds / kiri.seconds
    report.target(
        f"{speed:.2f}x PostgreSQL's speed", f"at least {FETCH_SPEED}x", speed >= FETCH_SPEED
    )
    report.check("the same bytes in each row", None if len(sums) == 1 else "the rows differ")


def _latency(settings: Settings, report: Report, ports: list[int]) -> None:
    def compare(actions: list[Callable[[], object]], repeats: int, limit: float) -> None:
        timers = [partial(_timed, action, repeats) for action in actions]
        kiri, postgres = (series.seconds for series in alternate(timers, settings.runs))
        report.target(
            f"Kiri {kiri * 1000:.3f} ms, PostgreSQL {postgres * 1000:.3f} ms",
            f"under {limit * 1000:g} ms",
            kiri < limit,
        )

    with closing(Client(ports[0])) as ours, closing(Client(ports[1])) as theirs:
        for protocol, request in [
            ("simple", simple_query("SELECT 1")),
            ("extended", extended_query("SELECT 1", binary=False)),
        ]:
            report.section(f"SELECT 1 in the {protocol} protocol")
            compare(
                [partial(client.drain, request, b"SELECT 1") for client in (ours, theirs)],
                500,
                QUERY_SECONDS,
            )
    report.section("A connection, until it is ready for a query")
    compare([partial(_connect, port) for port in ports], 50, CONNECT_SECONDS)


def _connect(port: int) -> None:
    Client(port).close()


def _crowd(report: Report, ports: list[int]) -> None:
    report.section(f"{CLIENTS} clients at once, {QUERIES_PER_CLIENT} queries each")
    for name, port in zip(["Kiri", "PostgreSQL"], ports, strict=True):
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            client = partial(_one_of_many, port, threading.Barrier(CLIENTS))
            problems = [problem for problem in pool.map(client, range(CLIENTS)) if problem]
        report.check(
            f"{name} answered all rightly, in {duration(time.perf_counter() - start)}",
            f"{len(problems)} clients failed, one with: {problems[0]}" if problems else None,
        )


def _one_of_many(port: int, everyone: threading.Barrier, number: int) -> str | None:
    """Returns what went wrong, if anything did."""
    query = "SELECT count(*) + %s FROM (SELECT * FROM mixed LIMIT 100) AS first_rows"
    try:
        try:
            connection = psycopg.connect(host="127.0.0.1", port=port, user="postgres")
        finally:
            everyone.wait()
        with connection:
            for _ in range(QUERIES_PER_CLIENT):
                if (row := connection.execute(query, [number]).fetchone()) != (100 + number,):
                    return f"the wrong answer {row}"
    except psycopg.Error as error:
        return str(error)
    return None


def _memory(settings: Settings, report: Report, root: Path, rows: int) -> None:
    report.section("Kiri's memory while it sends rows, in a new process each time")
    peaks = []
    for table, count in [("mixed", rows), ("copies", rows * MEMORY_COPIES)]:
        with (
            start_kiri(settings, root) as kiri,
            closing(Client(kiri.connection.info.port, BUFFER_BYTES)) as client,
        ):
            size = client.drain(simple_query(f"SELECT * FROM {table}"), f"SELECT {count}".encode())
            peaks.append(peak_resident_bytes(kiri.pid))
        report.line(f"{count:,} rows, {megabytes(size)} sent: peak {megabytes(peaks[-1])}")
    growth = peaks[1] / peaks[0]
    report.target(
        f"{growth:.2f}x the memory for {MEMORY_COPIES}x the rows",
        f"under {MEMORY_GROWTH}x",
        growth < MEMORY_GROWTH,
    )
