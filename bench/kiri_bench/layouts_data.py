"""The orders table of the layouts suite, and the filters that are run on it."""

import random
from pathlib import Path

import duckdb

FILTERED = ["subregion", "category", "amount", "ordered", "carrier", "status"]

# Each passes from 0.1% to 1% of the rows.
DASHBOARD = [
    "lower(subregion) LIKE '%united states%'",
    "category IN (17, 230, 512, 871)",
    "amount > 99500",
    "ordered BETWEEN DATE '2024-11-25' AND DATE '2024-12-01'",
    "carrier IS NULL",
    "status IN ('disputed', 'lost')",
    "lower(subregion) LIKE '%united states%' AND amount BETWEEN 20000 AND 40000",
    "category IN (17, 230, 512, 871) AND carrier LIKE '%Express%'",
]

LEARNED = "SELECT kind, keys FROM sys.layouts WHERE table_name = 'learned'"


def query(table: str, condition: str) -> str:
    return f"SELECT count(*), sum(quantity), max(amount) FROM {table} WHERE {condition}"


def ad_hoc(generator: random.Random, turn: int) -> str:
    """A filter with values of its own. The columns take turns, so that no one key would serve."""
    low, day = generator.randrange(99_000), generator.randrange(1800)
    start = f"DATE '2021-01-01' + {day}"
    return [
        f"amount BETWEEN {low} AND {low + generator.randrange(1, 1000)}",
        f"category IN ({', '.join(str(generator.randrange(1000)) for _ in range(5))})",
        f"ordered BETWEEN {start} AND {start} + {generator.randrange(1, 20)}",
        f"subregion LIKE '%{generator.randrange(400)}' AND quantity <> {generator.randrange(50)}",
        f"carrier = 'Post {generator.randrange(1, 40)}' AND amount <> {low}",
    ][turn % 5]


def generate(rows: int, seed: int, folder: Path) -> None:
    """No column follows another, or the order of the rows."""

    def pick(salt: int, count: int) -> str:
        return f"(hash(n, {seed}, {salt}) % {count})::INT"

    duckdb.connect().execute(
        f"""
        COPY (
            SELECT n AS id,
                CASE WHEN {pick(1, 200)} = 0
                    THEN ['Eastern', 'Western', 'Central'][1 + {pick(2, 3)}] || ' United States'
                    ELSE ['Northern', 'Southern', 'Eastern', 'Western'][1 + {pick(2, 4)}]
                        || ' Province ' || {pick(3, 400)} END AS subregion,
                {pick(4, 1000)} AS category,
                {pick(5, 100_000)} AS amount,
                DATE '2021-01-01' + {pick(6, 1826)} AS ordered,
                CASE WHEN {pick(7, 300)} > 0
                    THEN ['Post ', 'Freight ', 'Cargo ', 'Express '][1 + {pick(8, 4)}]
                        || {pick(9, 40)} END AS carrier,
                CASE {pick(10, 500)} WHEN 0 THEN 'disputed' WHEN 1 THEN 'lost'
                    ELSE ['open', 'packed', 'shipped', 'delivered'][1 + {pick(11, 4)}]
                    END AS status,
                1 + {pick(12, 50)} AS quantity
            FROM range({rows}) AS r(n)
        ) TO '{folder / "source.parquet"}'
        """
    )
