"""asyncpg, through a pool of one connection, so that each use follows a reset."""

import asyncio
from datetime import date, timedelta
from decimal import Decimal

import asyncpg
import pytest
from servers import FIRST_ORDER, ORDER_IDS, ORDER_TYPES, TABLES


@pytest.fixture
def pooled(server):
    """Runs a coroutine function on a pool."""

    async def with_pool(use):
        async with asyncpg.create_pool(server.url, min_size=1, max_size=1) as pool:
            return await use(pool)

    return lambda use: asyncio.run(with_pool(use))


def test_lists_tables_and_columns(pooled):
    query = "SELECT tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1"
    assert [name for (name,) in pooled(lambda pool: pool.fetch(query, "public"))] == TABLES
    query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum"""
    assert dict(pooled(lambda pool: pool.fetch(query, "orders"))) == ORDER_TYPES


def test_infers_the_type_of_each_parameter(pooled):
    query = " AND ".join(f"{name} = ${n}" for n, name in enumerate(ORDER_TYPES, 1))
    row = pooled(lambda pool: pool.fetchrow(f"SELECT * FROM orders WHERE {query}", *FIRST_ORDER))
    assert tuple(row) == FIRST_ORDER


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("integer[]", [1, None, 3]),
        ("text[]", ["", "NULL", None, "日本"]),
        ("numeric[]", [Decimal("10.504")]),
        ("date[]", [date(2024, 2, 29)]),
        ("interval", timedelta(days=2, seconds=1)),
        ("json", '{"名前": [1, 2]}'),
    ],
    ids=lambda each: each if isinstance(each, str) and each.isascii() else "",
)
def test_looks_up_types_that_it_does_not_know(pooled, kind, value):
    assert pooled(lambda pool: pool.fetchval(f"SELECT $1::{kind}", value)) == value


def test_filters_by_an_array_and_limits_by_a_parameter(pooled):
    query = 'SELECT name FROM "people.csv" WHERE id = ANY($1) ORDER BY id LIMIT $2'
    assert [name for (name,) in pooled(lambda pool: pool.fetch(query, [2, 3], 1))] == ["佐藤花子"]


def test_the_pool_resets_a_connection(pooled):
    async def use(pool):
        async with pool.acquire() as connection:
            await connection.execute("SET TIME ZONE 'Asia/Tokyo'")
            assert connection.get_settings().TimeZone == "Asia/Tokyo"
            pid = connection.get_server_pid()
        assert await pool.fetchval("SELECT pg_backend_pid()") == pid
        assert await pool.fetchval("SHOW timezone") == "UTC"

    pooled(use)


def test_reads_through_a_cursor(pooled):
    async def use(pool):
        async with (
            pool.acquire() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            query = "SELECT id FROM orders WHERE id > $1 ORDER BY id"
            assert [n async for (n,) in connection.cursor(query, 0, prefetch=40)] == ORDER_IDS
            cursor = await connection.cursor(query, 0)
            await cursor.forward(10)
            assert tuple(await cursor.fetchrow()) == (11,)

    pooled(use)


def test_a_timeout_cancels_the_query(pooled):
    async def use(pool):
        with pytest.raises(TimeoutError):
            await pool.execute("SELECT pg_sleep(600)", timeout=0.5)
        assert await pool.fetchval("SELECT 1") == 1

    pooled(use)


def test_writes(scratch, pooled):
    async def use(pool):
        await pool.execute(f"CREATE TABLE {scratch} (id integer, name text)")
        await pool.executemany(f"INSERT INTO {scratch} VALUES ($1, $2)", [(1, "東京"), (2, None)])
        await pool.copy_records_to_table(scratch, records=[(3, "大阪")])
        return await pool.fetch(f"SELECT * FROM {scratch} ORDER BY id")

    assert dict(pooled(use)) == {1: "東京", 2: None, 3: "大阪"}
