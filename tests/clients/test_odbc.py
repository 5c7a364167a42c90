"""psqlODBC through unixODBC, reading whole results and reading through cursors."""

from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import pyodbc
import pytest
from servers import FIRST_ORDER, ORDER_IDS, ORDER_TYPES, PEOPLE_TYPES, TABLES

pyodbc.pooling = False


def connect(server, options):
    address = f"Server=127.0.0.1;Port={server.port};Database={server.database};Uid={server.user}"
    return closing(pyodbc.connect(f"Driver={{PostgreSQL Unicode}};{address};{options}"))


@pytest.fixture(params=["UseDeclareFetch=0", "UseDeclareFetch=1"])
def cursor(server, request):
    with connect(server, f"{request.param};Fetch=100;BoolsAsChar=0") as connection:
        yield connection.cursor()


def test_knows_the_server(cursor):
    assert cursor.connection.getinfo(pyodbc.SQL_DBMS_NAME) == "PostgreSQL"
    assert cursor.getTypeInfo(pyodbc.SQL_INTEGER).fetchone().type_name == "int4"


def test_lists_tables(cursor):
    listed = {row.table_name: row.table_type for row in cursor.tables(schema="public")}
    assert listed == dict.fromkeys(TABLES, "TABLE") | {"paid_orders": "VIEW"}


def test_lists_columns(cursor):
    columns = {row.column_name: row for row in cursor.columns("orders", schema="public")}
    assert list(columns) == list(ORDER_TYPES)
    assert columns["amount"][5:7] + columns["amount"][8:9] == ("numeric", 10, 2)
    assert columns["customer"][5:7] == ("varchar", 20)
    assert [row.column_name for row in cursor.columns("people.csv")] == list(PEOPLE_TYPES)


def test_finds_no_keys(cursor):
    assert cursor.primaryKeys("orders", schema="public").fetchall() == []
    assert cursor.foreignKeys(foreignTable="orders", foreignSchema="public").fetchall() == []
    assert cursor.statistics("orders", schema="public").fetchall() == []
    assert cursor.procedures(schema="public").fetchall() == []


def test_reads_every_type(cursor):
    row = cursor.execute("SELECT * FROM orders WHERE id = ?", 1).fetchone()
    assert tuple(row) == (*FIRST_ORDER[:7], datetime(2024, 1, 1, 1), *FIRST_ORDER[8:])
    assert cursor.description[2][4:6] == (10, 2)


def test_binds_parameters(cursor):
    query = 'SELECT name FROM "people.csv" WHERE city = ? AND born > ?'
    assert cursor.execute(query, "大阪", date(1990, 1, 1)).fetchval() == "佐藤花子"
    query = "SELECT count(*) FROM orders WHERE amount = ? AND shipped < ? AND paid = ?"
    for amount, count in [("10.25", 1), ("10.254", 0)]:
        assert (
            cursor.execute(query, Decimal(amount), datetime(2024, 2, 1), True).fetchval() == count
        )


def test_expands_escapes(cursor):
    query = """
        SELECT {fn UCASE(customer)}, {fn YEAR(due)}, {fn LEFT(note, 2)}, {fn IFNULL(note, '')}
        FROM orders WHERE due = {d '2024-01-04'} AND shipped > {ts '2024-01-01 00:00:00'}
    """
    assert tuple(cursor.execute(query).fetchone()) == ("O'NEIL", 2024, "備考", "備考3")


@pytest.mark.parametrize("autocommit", [False, True])
def test_reads_past_one_fetch(cursor, autocommit):
    cursor.connection.autocommit = autocommit
    cursor.execute("SELECT id FROM orders WHERE id > ? ORDER BY id", 0)
    first = cursor.fetchmany(10)
    assert cursor.connection.execute("SELECT count(*) FROM paid_orders").fetchval() == 125
    cursor.commit()
    assert [row.id for row in first + cursor.fetchall()] == ORDER_IDS


def test_reads_long_text(cursor):
    assert cursor.execute("SELECT repeat('あ', 12000)").fetchval() == "あ" * 12000


def test_an_error_undoes_only_its_statement(cursor):
    assert cursor.execute("SELECT count(*) FROM orders").fetchval() == 250
    with pytest.raises(pyodbc.Error, match="42P01"):
        cursor.execute("SELECT * FROM missing")
    assert cursor.execute("SELECT count(*) FROM orders").fetchval() == 250


def test_writes(scratch, cursor):
    cursor.execute(f"CREATE TABLE {scratch} (id integer, name varchar(10))")
    cursor.executemany(f"INSERT INTO {scratch} VALUES (?, ?)", [(1, "東京"), (2, None)])
    cursor.commit()
    rows = cursor.execute(f"SELECT * FROM {scratch} ORDER BY id").fetchall()
    assert [tuple(row) for row in rows] == [(1, "東京"), (2, None)]
