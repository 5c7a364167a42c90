"""Random numbers for generated data that depend only on a seed, and not on the threads."""

import duckdb


def connect(seed: int) -> duckdb.DuckDBPyConnection:
    """Returns a DuckDB with three macros, each of `(n, id, salt)`.

    `pick` is a number below n, `skewed` favours the low ones, as real names do, and `digits` is a
    string of n digits. A salt below 64 keeps the draws of one row's id independent.
    """
    database = duckdb.connect()
    database.execute(f"""
        SET enable_progress_bar = false;
        CREATE MACRO pick(n, id, salt) AS
            (hash(hash({seed}) // 2 + (id * 64 + salt)::UBIGINT) % n::UBIGINT)::BIGINT;
        CREATE MACRO skewed(n, id, salt) AS
            floor(n * pow(pick(1000000, id, salt) / 1000000, 2))::BIGINT;
        CREATE MACRO digits(n, id, salt) AS
            lpad(pick(pow(10, n), id, salt)::VARCHAR, n, '0');
    """)
    return database
