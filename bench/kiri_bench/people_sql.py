"""The statements of the people suite: Kiri's, and each peer's best form of them."""

from dataclasses import dataclass

from kiri_bench.contenders import CLICKHOUSE, DRILL, DUCKDB, KIRI
from kiri_bench.people_data import FIELDS

PRUNED_LIMIT = 5
# samples/mascots.json without its trailing commas, which ClickHouse and Drill refuse.
STRICT_MASCOTS = "mascots_strict.json"


@dataclass(frozen=True)
class Statements:
    join: str
    ctas: str
    pruned: str
    table: str
    """The folder that `ctas` fills and `pruned` reads."""
    files: str
    """That folder, as DuckDB reads it."""


def _flat_files(table: str) -> str:
    return f"read_parquet('{table}/*.parquet', hive_partitioning = false)"


def _drill_dialect(folder: str, mascots: str) -> Statements:
    return Statements(
        join=_JOIN.format(mascots=mascots),
        ctas=_CTAS.format(folder=folder),
        pruned=f"{_MATCHES.format(folder=folder)} LIMIT {PRUNED_LIMIT}",
        table=f"tmp/{folder}",
        files=_flat_files(f"tmp/{folder}"),
    )


_JOIN = """
SELECT b.`character` AS `ゆるキャラ`, b.address1 AS `都道府県`, b.address2 AS `市区町村`,
       count(*) AS `人数`
FROM dfs.`/people.csv` AS a JOIN dfs.`/{mascots}` AS b
  ON (b.address1 = a.columns[7]) AND (b.address2 = a.columns[8] OR b.address2 = '')
     AND b.`character` <> ''
GROUP BY b.`character`, b.address1, b.address2
"""

_CTAS = """
CREATE TABLE dfs.tmp.`/{folder}/` PARTITION BY (address1) AS
SELECT CAST(columns[0] AS INT) AS id, columns[1] AS name, CAST(columns[3] AS INT) AS sex,
       columns[4] AS phone, columns[5] AS email, columns[6] AS zip, columns[7] AS address1,
       columns[8] AS address2, columns[9] AS address3, columns[10] AS address4,
       columns[11] AS address5, TO_DATE(columns[17], 'yyyy/MM/dd') AS birth_date
FROM dfs.`/people.csv`
"""

_MATCHES = """
SELECT name, address1, address2, address3, address4, address5, birth_date
FROM dfs.tmp.`/{folder}/`
WHERE address1 = _UTF16'神奈川県' AND address2 = _UTF16'横須賀市' AND birth_date > '1985-01-01'
"""

KIRI_SQL = _drill_dialect("people", "mascots.json")
DRILL_SQL = _drill_dialect("people_drill", STRICT_MASCOTS)

_DUCK_TABLE = "tmp/people_duckdb"
# DuckDB is told the dialect and the types, so it spends nothing on sniffing or on later casts.
# Its NULL marker is one that never occurs, so that an empty field is '', as it is for Kiri.
_TYPES = {0: "INTEGER", 3: "INTEGER", 17: "DATE"}
_COLUMNS = ", ".join(f"c{field}: '{_TYPES.get(field, 'VARCHAR')}'" for field in range(FIELDS))
_CSV = f"""read_csv('people.csv', auto_detect = false, header = false, delim = ',', quote = '"',
    escape = '"', new_line = '\\n', nullstr = '\\N', dateformat = '%Y/%m/%d',
    columns = {{{_COLUMNS}}})"""

_DUCK_JOIN = f"""
SELECT b."character", b.address1, b.address2, count(*)
FROM {_CSV} AS a
JOIN read_json('mascots.json', format = 'unstructured',
    columns = {{"character": 'VARCHAR', address1: 'VARCHAR', address2: 'VARCHAR'}}) AS b
  ON b.address1 = a.c7 AND (b.address2 = a.c8 OR b.address2 = '') AND b."character" <> ''
GROUP BY b."character", b.address1, b.address2
"""

# The rows that every contender's table must hold.
DUCK_PEOPLE = f"""(
SELECT c0 AS id, c1 AS name, c3 AS sex, c4 AS phone, c5 AS email, c6 AS zip, c7 AS address1,
       c8 AS address2, c9 AS address3, c10 AS address4, c11 AS address5, c17 AS birth_date
FROM {_CSV})
"""

_DUCK_CTAS = f"""
SET preserve_insertion_order = false;
COPY {DUCK_PEOPLE} TO '{_DUCK_TABLE}' (FORMAT parquet, COMPRESSION snappy, PARTITION_BY (address1))
"""


def matches(table: str) -> str:
    """The pruned query without its limit, as DuckDB and ClickHouse spell it."""
    return f"""
    SELECT name, address1, address2, address3, address4, address5, birth_date FROM {table}
    WHERE address1 = '神奈川県' AND address2 = '横須賀市' AND birth_date > DATE '1985-01-01'
    """


_DUCK_FILES = f"read_parquet('{_DUCK_TABLE}/*/*.parquet', hive_partitioning = true)"
DUCK_SQL = Statements(
    _DUCK_JOIN, _DUCK_CTAS, f"{matches(_DUCK_FILES)} LIMIT {PRUNED_LIMIT}", _DUCK_TABLE, _DUCK_FILES
)

_CLICKHOUSE_TABLE = "tmp/people_clickhouse"
_CLICKHOUSE_TYPES = {0: "Int32", 3: "Int32", 17: "Date32"}
_CLICKHOUSE_COLUMNS = ", ".join(
    f"c{field} {_CLICKHOUSE_TYPES.get(field, 'String')}" for field in range(FIELDS)
)
_CLICKHOUSE_CSV = f"file('people.csv', CSV, '{_CLICKHOUSE_COLUMNS}')"

_CLICKHOUSE_JOIN = f"""
SELECT b.character, b.address1, b.address2, count(*)
FROM {_CLICKHOUSE_CSV} AS a
JOIN file('{STRICT_MASCOTS}', JSONEachRow,
    'character String, address1 String, address2 String') AS b
  ON b.address1 = a.c7 AND (b.address2 = a.c8 OR b.address2 = '') AND b.character <> ''
GROUP BY b.character, b.address1, b.address2
"""

_CLICKHOUSE_CTAS = f"""
INSERT INTO FUNCTION file('{_CLICKHOUSE_TABLE}/{{_partition_id}}.parquet', Parquet)
PARTITION BY address1
SETTINGS output_format_parquet_compression_method = 'snappy'
SELECT c0 AS id, c1 AS name, c3 AS sex, c4 AS phone, c5 AS email, c6 AS zip, c7 AS address1,
       c8 AS address2, c9 AS address3, c10 AS address4, c11 AS address5, c17 AS birth_date
FROM {_CLICKHOUSE_CSV}
"""

_CLICKHOUSE_FILES = f"file('{_CLICKHOUSE_TABLE}/*.parquet', Parquet)"
CLICKHOUSE_SQL = Statements(
    _CLICKHOUSE_JOIN,
    _CLICKHOUSE_CTAS,
    f"{matches(_CLICKHOUSE_FILES)} LIMIT {PRUNED_LIMIT}",
    _CLICKHOUSE_TABLE,
    _flat_files(_CLICKHOUSE_TABLE),
)

STATEMENTS = {KIRI: KIRI_SQL, DUCKDB: DUCK_SQL, CLICKHOUSE: CLICKHOUSE_SQL, DRILL: DRILL_SQL}


def fingerprint(files: str) -> str:
    """A DuckDB query that sums up every value in `files`, whatever the order of the rows."""
    return f"""
    SELECT address1, count(*), sum(hash(id, name, sex, phone, email, zip, address2, address3,
                                        address4, address5, birth_date))
    FROM {files} GROUP BY address1
    """
