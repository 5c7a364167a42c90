"""SQLAlchemy's inspector and query builder, and pandas on top of them."""

import pandas as pd
import pytest
import sqlalchemy as sa
from servers import FIRST_ORDER, ORDER_IDS, ORDER_TYPES, PEOPLE_TYPES, TABLES


@pytest.fixture
def engine(server):
    engine = sa.create_engine(server.url.replace("://", "+psycopg://"), pool_pre_ping=True)
    yield engine
    engine.dispose()


def test_lists_schemas_tables_and_views(engine):
    inspector = sa.inspect(engine)
    assert inspector.default_schema_name == "public"
    assert "public" in inspector.get_schema_names()
    assert sorted(inspector.get_table_names()) == TABLES
    assert inspector.get_view_names("public") == ["paid_orders"]
    assert "FROM orders" in inspector.get_view_definition("paid_orders")
    assert inspector.has_table("people.csv")
    assert not inspector.has_table("missing")


@pytest.mark.parametrize(
    ("table", "types"), [("orders", ORDER_TYPES), ("people.csv", PEOPLE_TYPES)]
)
def test_lists_columns(engine, table, types):
    def spelled(kind):
        sql = kind.compile(engine.dialect).lower()
        return sql.replace(", ", ",").replace("varchar", "character varying")

    columns = sa.inspect(engine).get_columns(table)
    assert [(column["name"], spelled(column["type"])) for column in columns] == list(types.items())


@pytest.mark.parametrize(
    "kind", ["foreign_keys", "indexes", "unique_constraints", "check_constraints"]
)
def test_finds_no_constraints(engine, kind):
    assert getattr(sa.inspect(engine), f"get_{kind}")("orders") == []


@pytest.mark.parametrize(
    "kind",
    ["enums", "domains", "sequence_names", "materialized_view_names", "foreign_table_names"],
)
def test_finds_no_other_objects(engine, kind):
    assert getattr(sa.inspect(engine), f"get_{kind}")() == []


def test_reflects_everything_and_queries_it(engine):
    metadata = sa.MetaData()
    metadata.reflect(engine, views=True)
    assert sorted(metadata.tables) == ["orders", "paid_orders", "people.csv"]
    orders, people = metadata.tables["orders"], metadata.tables["people.csv"]
    query = sa.select(orders).join(people, people.c.name == orders.c.customer)
    query = query.where(people.c.city.in_(["東京"]), orders.c.note.contains("備考"))
    with engine.connect() as connection:
        assert connection.execute(query.order_by(orders.c.id).limit(1)).all() == [FIRST_ORDER]


def test_pandas_reads_a_table(engine):
    frame = pd.read_sql_table("people.csv", engine, index_col="id")
    assert frame.loc[2].tolist() == ["佐藤花子", "大阪", pd.Timestamp("1992-11-03")]


def test_pandas_reads_a_query_in_chunks(engine):
    query = sa.text("SELECT id FROM orders WHERE customer <> :name ORDER BY id")
    with engine.connect().execution_options(stream_results=True) as connection:
        chunks = pd.read_sql(query, connection, params={"name": "無名"}, chunksize=100)
        assert pd.concat(chunks)["id"].tolist() == ORDER_IDS


def test_pandas_writes_a_table(scratch, engine):
    frame = pd.DataFrame({"id": [1, 2], "name": ["東京", None], "share": [0.5, None]})
    frame.to_sql(scratch, engine, index=False)
    assert pd.read_sql(f"SELECT * FROM {scratch} ORDER BY id", engine).equals(frame)
