"""The statements of the people suite: Kiri's, and DuckDB's best form of each."""

from kiri_bench.people_data import FIELDS

KIRI_TABLE = "tmp/people"
DUCK_TABLE = "tmp/people_duckdb"

KIRI_JOIN = """
SELECT b.`character` AS `ゆるキャラ`, b.address1 AS `都道府県`, b.address2 AS `市区町村`,
       count(*) AS `人数`
FROM dfs.`/people.csv` AS a JOIN dfs.`/mascots.json` AS b
  ON (b.address1 = a.columns[7]) AND (b.address2 = a.columns[8] OR b.address2 = '')
     AND b.`character` <> ''
GROUP BY b.`character`, b.address1, b.address2
"""

KIRI_CTAS = """
CREATE TABLE dfs.tmp.`/people/` PARTITION BY (address1) AS
SELECT CAST(columns[0] AS INT) AS id, columns[1] AS name, CAST(columns[3] AS INT) AS sex,
       columns[4] AS phone, columns[5] AS email, columns[6] AS zip, columns[7] AS address1,
       columns[8] AS address2, columns[9] AS address3, columns[10] AS address4,
       columns[11] AS address5, TO_DATE(columns[17], 'yyyy/MM/dd') AS birth_date
FROM dfs.`/people.csv`
"""

KIRI_PRUNED = """
SELECT name, address1, address2, address3, address4, address5, birth_date
FROM dfs.tmp.`/people/`
WHERE address1 = _UTF16'神奈川県' AND address2 = _UTF16'横須賀市' AND birth_date > '1985-01-01'
LIMIT 5
"""

# DuckDB is told the dialect and the types, so it spends nothing on sniffing or on later casts.
# Its NULL marker is one that never occurs, so that an empty field is '', as it is for Kiri.
_TYPES = {0: "INTEGER", 3: "INTEGER", 17: "DATE"}
_COLUMNS = ", ".join(f"c{field}: '{_TYPES.get(field, 'VARCHAR')}'" for field in range(FIELDS))
_CSV = f"""read_csv('people.csv', auto_detect = false, header = false, delim = ',', quote = '"',
    escape = '"', new_line = '\\n', nullstr = '\\N', dateformat = '%Y/%m/%d',
    columns = {{{_COLUMNS}}})"""

DUCK_JOIN = f"""
SELECT b."character", b.address1, b.address2, count(*)
FROM {_CSV} AS a
JOIN read_json('mascots.json', format = 'unstructured',
    columns = {{"character": 'VARCHAR', address1: 'VARCHAR', address2: 'VARCHAR'}}) AS b
  ON b.address1 = a.c7 AND (b.address2 = a.c8 OR b.address2 = '') AND b."character" <> ''
GROUP BY b."character", b.address1, b.address2
"""

DUCK_CTAS = f"""
SET preserve_insertion_order = false;
COPY (
    SELECT c0 AS id, c1 AS name, c3 AS sex, c4 AS phone, c5 AS email, c6 AS zip, c7 AS address1,
           c8 AS address2, c9 AS address3, c10 AS address4, c11 AS address5, c17 AS birth_date
    FROM {_CSV}
) TO '{DUCK_TABLE}' (FORMAT parquet, COMPRESSION snappy, PARTITION_BY (address1))
"""

DUCK_FILES = f"read_parquet('{DUCK_TABLE}/*/*.parquet', hive_partitioning = true)"
KIRI_FILES = f"read_parquet('{KIRI_TABLE}/*.parquet', hive_partitioning = false)"

DUCK_MATCHES = f"""
SELECT name, address1, address2, address3, address4, address5, birth_date FROM {DUCK_FILES}
WHERE address1 = '神奈川県' AND address2 = '横須賀市' AND birth_date > DATE '1985-01-01'
"""
DUCK_PRUNED = f"{DUCK_MATCHES} LIMIT 5"


def fingerprint(files: str) -> str:
    """A DuckDB query that sums up every value in `files`, whatever the order of the rows."""
    return f"""
    SELECT address1, count(*), sum(hash(id, name, sex, phone, email, zip, address2, address3,
                                        address4, address5, birth_date))
    FROM {files} GROUP BY address1
    """
