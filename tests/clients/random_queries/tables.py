"""Random tables, each of which Kiri holds in several forms."""

import json
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

DAYS = [date(2024, 2, 27) + timedelta(days=n) for n in range(5)]
DAYS += [date(1969, 12, 31), date(2023, 12, 31), date(2025, 1, 1)]
HOURS = [timedelta(0), timedelta(0), timedelta(hours=12), timedelta(days=1, microseconds=-1)]
MOMENTS = [datetime(day.year, day.month, day.day) + hours for day in DAYS for hours in HOURS]
# Arrow holds up to 12 bytes of a string inline, and the first four of a longer one.
WORDS = ["", " ", "a", "A", "ab", "abc", "b", "a%", "a_c", "12", "é", "Éa", "東京", 'x,"y"']
WORDS += ["abcdefghijkl", "abcdefghijklm", "abcdefghijklmn", "abcd and a tail", "東京都千代田区"]

# Few values, so that rows often meet. The doubles add up exactly, in whatever order.
VALUES = {
    "int": [-7, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5, 10, 100],
    "bigint": [-5_000_000_000, -1, 0, 1, 2, 3, 5, 100, 2**31, 2**53, 2**53 + 1],
    "numeric": [*map(Decimal, ["-2.50", "-0.01", "0.00", "0.10", "1.00", "1.50", "2.00", "99.99"])],
    "float8": [-2.5, -1.0, -0.0, 0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 100.0, math.inf, math.nan],
    "text": WORDS,
    "date": DAYS,
    "timestamp": MOMENTS,
    "timestamptz": [moment.replace(tzinfo=UTC) for moment in MOMENTS],
    "bool": [False, True],
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    declared: str
    arrow: pa.DataType


# `id` is unique and never NULL. `k` has about as many values as the table has rows.
COLUMNS = [
    Column("id", "int", "int", pa.int32()),
    Column("k", "bigint", "bigint", pa.int64()),
    Column("i", "int", "int", pa.int32()),
    Column("h", "int", "smallint", pa.int16()),
    Column("b", "bigint", "bigint", pa.int64()),
    Column("n", "numeric", "numeric(9, 2)", pa.decimal128(9, 2)),
    Column("m", "numeric", "numeric(24, 4)", pa.decimal128(24, 4)),
    Column("f", "float8", "float8", pa.float64()),
    Column("s", "text", "text", pa.string()),
    Column("v", "text", "varchar(30)", pa.string()),
    Column("d", "date", "date", pa.date32()),
    Column("t", "timestamp", "timestamp", pa.timestamp("us")),
    Column("z", "timestamptz", "timestamptz", pa.timestamp("us", "UTC")),
    Column("p", "bool", "bool", pa.bool_()),
]
NAMES = [column.name for column in COLUMNS]


@dataclass(frozen=True)
class Table:
    name: str
    size: int
    forms: tuple[str, ...]
    nullable: bool = True


TABLES = [
    Table("bare", 0, ("stored",)),
    Table("one", 1, ("stored", "parquet")),
    Table("full", 6, ("stored", "parquet"), nullable=False),
    Table("few", 8, ("stored", "partitioned", "values", "csv", "json")),
    Table("some", 30, ("stored", "partitioned", "sorted", "parquet", "csv")),
    Table("many", 1500, ("partitioned", "sorted", "predicates", "parquet", "csv", "json")),
    # More than one batch.
    Table("most", 9000, ("stored", "parquet")),
]

# Queries use these often, so that scans skip rows by them.
PREDICATES = ["{}i > 1", "{}s LIKE 'a%'", "{}n IN (1, 1.5)", "{}d < DATE '2024-02-29'", "{}p"]


def literal(value):
    """A value as SQL."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value)
        case int() | Decimal():
            return f"({value})" if value < 0 else str(value)
        case float():
            return f"'{value}'::float8"
        case datetime():
            return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value}'"
        case date():
            return f"DATE '{value}'"
        case _:
            return f"'{value}'::text"


def random_values(random, table, column):
    if column.name == "id":
        return list(range(table.size))
    pool = range(table.size) if column.name == "k" else VALUES[column.kind]
    nulls = random.choice([0, 0.1, 0.2, 0.5]) if table.nullable else 0
    values = [None if random.random() < nulls else random.choice(pool) for _ in range(table.size)]
    # Statistics rule out row groups only where like values lie together.
    if random.random() < 0.4:
        values.sort(key=lambda value: (value is None, value != value, value))
    return values


def random_rows(random, table):
    return list(zip(*(random_values(random, table, column) for column in COLUMNS), strict=True))


def definition(table):
    constraint = "" if table.nullable else " NOT NULL"
    return ", ".join(f"{column.name} {column.declared}{constraint}" for column in COLUMNS)


def write_parquet(path, table, rows):
    schema = pa.schema(pa.field(column.name, column.arrow, table.nullable) for column in COLUMNS)
    pq.write_table(
        pa.Table.from_pylist([dict(zip(NAMES, row, strict=True)) for row in rows], schema),
        path,
        row_group_size=table.size // 5 + 1,
        data_page_size=1,
        write_batch_size=100,
        write_page_index=True,
    )


def write_csv(path, rows):
    def field(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        if isinstance(value, float):
            return json.dumps(value)
        return "" if value is None else str(value)

    lines = [",".join(NAMES), *(",".join(map(field, row)) for row in rows)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_json(path, rows):
    lines = (json.dumps(dict(zip(NAMES, row, strict=True)), default=str) for row in rows)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def create_form(random, root, table, form, rows):
    """Returns the statements that give Kiri a table in one form. It may write a file for them."""
    name = f"{table.name}_{form}"
    casts = ", ".join(f"{column.name}::{column.declared} AS {column.name}" for column in COLUMNS)
    view = f"CREATE VIEW {name} AS SELECT {casts} FROM"
    match form:
        case "parquet":
            (root / name).mkdir()
            write_parquet(root / name / "rows.parquet", table, rows)
            return []
        case "csv" | "json":
            (write_csv if form == "csv" else write_json)(root / f"{table.name}.{form}", rows)
            return [f'{view} "{table.name}.{form}"']
        case "values":
            listed = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
            return [f"{view} (VALUES {listed}) AS listed({', '.join(NAMES)})"]
    keys = ", ".join(random.sample(NAMES[1:], 2))
    layout = {
        "stored": "SORTKEY NONE",
        "partitioned": f"PARTITION BY ({random.choice(NAMES[2:])})",
        "sorted": f"{random.choice(['COMPOUND', 'INTERLEAVED'])} SORTKEY ({keys})",
        "predicates": f"SORTKEY PREDICATES ({', '.join(p.format('') for p in PREDICATES)})",
    }[form]
    return [
        f"CREATE TABLE {name} ({definition(table)}) {layout}",
        f'INSERT INTO {name} SELECT * FROM "{table.name}.parquet"',
    ]


def load(seed, root, kiri, postgres):
    """Gives both connections the same rows under the same names. Kiri serves `root`."""
    random = Random(seed)
    kiri.execute("SET layout.block_rows = 64")
    for table in TABLES:
        rows = random_rows(random, table)
        write_parquet(root / f"{table.name}.parquet", table, rows)
        source = f"{table.name}_rows"
        postgres.execute(f"CREATE TABLE {source} ({definition(table)})")
        with postgres.cursor().copy(f"COPY {source} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        postgres.execute(f"ANALYZE {source}")
        for form in table.forms:
            postgres.execute(f"CREATE VIEW {table.name}_{form} AS SELECT * FROM {source}")
            for statement in create_form(random, root, table, form, rows):
                kiri.execute(statement)
