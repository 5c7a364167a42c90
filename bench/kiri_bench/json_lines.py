"""The json suite: a grouped aggregate over one large file of JSON Lines."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kiri_bench import draws
from kiri_bench.contenders import CLICKHOUSE, DUCKDB, KIRI, Contender
from kiri_bench.race import Work, race, same_rows
from kiri_bench.report import Report, megabytes
from kiri_bench.settings import Settings

ROWS_PER_GIGABYTE = 3_250_000

# A web server's log. The query must get past nested values, nulls, escapes and text outside ASCII.
EVENTS = """
SELECT id,
       strftime(make_timestamp((1767225600 + id) * 1000000), '%Y-%m-%dT%H:%M:%SZ') AS at,
       {'id': skewed(1000000, id, 1), 'name': 'user' || digits(6, id, 2),
        'paying': pick(5, id, 3) = 0} AS visitor,
       'region-' || skewed(50, id, 4) AS region,
       ['GET', 'POST', 'PUT', 'DELETE'][1 + skewed(4, id, 5)] AS method,
       '/shop/' || skewed(200, id, 6) || '/items/' || pick(100000, id, 7) AS path,
       [200, 304, 302, 404, 403, 500][1 + skewed(6, id, 8)] AS status,
       skewed(500000, id, 9) AS bytes,
       skewed(200000, id, 10) / 100 AS milliseconds,
       ['web', 'mobile', 'search', 'sale'][:pick(5, id, 11)] AS tags,
       CASE WHEN pick(3, id, 12) > 0 THEN 'https://example.com/' || digits(8, id, 13)
       END AS referrer,
       ['served from the cache', 'served by the origin', 'searched for "claw hammer"',
        '在庫を確認しました', 'retried' || chr(10) || 'once'][1 + skewed(5, id, 14)] AS message
FROM range($rows) AS ids(id)
"""

_QUERY = """
SELECT region, method, count(*), sum(bytes), max(milliseconds)
FROM {} WHERE status < 400 GROUP BY region, method
"""

# The peers are told the columns and their types, and Kiri finds them out.
_DUCK_QUERY = _QUERY.format("""read_json('events.jsonl', format = 'newline_delimited', columns = {
    region: 'VARCHAR', method: 'VARCHAR', status: 'BIGINT', bytes: 'BIGINT', milliseconds: 'DOUBLE'
})""")
_CLICKHOUSE_QUERY = _QUERY.format("""file('events.jsonl', JSONEachRow,
    'region String, method String, status Int64, bytes Int64, milliseconds Float64')""")

AGGREGATE = Work(
    "Grouped aggregate over JSON Lines",
    {KIRI: _QUERY.format('"events.jsonl"'), DUCKDB: _DUCK_QUERY, CLICKHOUSE: _CLICKHOUSE_QUERY},
    judge=same_rows(_DUCK_QUERY),
    targets={DUCKDB: 1.5},
)


def run(settings: Settings, report: Report, gigabytes: float, peers: Sequence[Contender]) -> None:
    rows = max(1, round(gigabytes * ROWS_PER_GIGABYTE))
    root = settings.dataset(
        f"events-{rows}-seed{settings.seed}", partial(_generate, rows, settings.seed)
    )
    print(f"events.jsonl: {rows:,} rows, {megabytes((root / 'events.jsonl').stat().st_size)}")
    race(settings, report, AGGREGATE, root, peers)


def _generate(rows: int, seed: int, folder: Path) -> None:
    with draws.connect(seed) as database:
        database.execute(
            f"COPY ({EVENTS}) TO $path (FORMAT json)",
            {"rows": rows, "path": str(folder / "events.jsonl")},
        )
