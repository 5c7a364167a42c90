"""ADBC's PostgreSQL driver, which reads results through a binary COPY."""

import adbc_driver_postgresql.dbapi
import pyarrow as pa
import pytest
from servers import FIRST_ORDER, ORDER_IDS, ORDER_TYPES, TABLES


@pytest.fixture
def connection(server):
    with adbc_driver_postgresql.dbapi.connect(server.url) as connection:
        yield connection


def fetch(connection, query, parameters=None):
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        return cursor.fetch_arrow_table()


def test_lists_tables_and_columns(server, connection):
    objects = connection.adbc_get_objects(catalog_filter=server.database, db_schema_filter="public")
    [catalog] = objects.read_all().to_pylist()
    [schema] = catalog["catalog_db_schemas"]
    tables = {table["table_name"]: table for table in schema["db_schema_tables"]}
    assert sorted(tables) == sorted([*TABLES, "paid_orders"])
    columns = sorted(tables["orders"]["table_columns"], key=lambda each: each["ordinal_position"])
    assert [column["column_name"] for column in columns] == list(ORDER_TYPES)


def test_gives_the_schema_of_a_table(connection):
    schema = connection.adbc_get_table_schema("people.csv")
    assert schema.types == [pa.int64(), pa.string(), pa.string(), pa.date32()]


def test_reads_every_type(connection):
    table = fetch(connection, "SELECT * FROM orders ORDER BY id")
    assert table["id"].to_pylist() == ORDER_IDS
    # The driver turns numeric into text.
    assert tuple(table.to_pylist()[0].values()) == (*FIRST_ORDER[:2], "10.25", *FIRST_ORDER[3:])


def test_binds_parameters(connection):
    query = 'SELECT name FROM "people.csv" WHERE city = $1 AND id > $2'
    assert fetch(connection, query, ("大阪", 1)).to_pylist() == [{"name": "佐藤花子"}]


def test_writes(scratch, connection):
    table = pa.table({"id": [1, 2], "name": ["東京", None], "share": [0.5, None]})
    with connection.cursor() as cursor:
        assert cursor.adbc_ingest(scratch, table) == 2
    connection.commit()
    assert fetch(connection, f"SELECT * FROM {scratch} ORDER BY id") == table
