"""Drill's own Python clients, unchanged."""

from datetime import date, datetime
from decimal import Decimal

import pytest
import sqlalchemy
from pydrill.client import PyDrill
from pydrill.exceptions import TransportError


def pydrill(server, **options):
    return PyDrill(host="127.0.0.1", port=server.port, **options)


def engine(server, login="", schema="dfs"):
    return sqlalchemy.create_engine(f"drill+sadrill://{login}127.0.0.1:{server.port}/{schema}")


def test_pydrill_queries_and_reads_profiles(server):
    drill = pydrill(server)
    assert drill.is_active()
    result = drill.query("SELECT id, 氏名 FROM dfs.`/people.csv` WHERE id = 2")
    assert (result.columns, list(result)) == (["id", "氏名"], [{"id": 2, "氏名": "佐藤 花子"}])
    query_id = drill.profiles().data["finishedQueries"][0]["queryId"]
    assert drill.profile(query_id).data["query"].endswith("id = 2")
    assert "not running" in drill.profile_cancel(query_id).data
    assert drill.plan("SELECT 1").rows[0]["text"].startswith("00-00    Screen")
    assert "planner.slice_target" in [option["name"] for option in drill.options().data]
    assert drill.metrics().data["gauges"]["kiri_queries_running"] == {"value": 0}


def test_pydrill_manages_plugins(server):
    drill = pydrill(server)
    config = {"type": "file", "workspaces": {"all": {"location": "/"}}}
    assert drill.storage_update("mine", {"name": "mine", "config": config}).data == {
        "result": "Success"
    }
    assert len(drill.query("SELECT * FROM mine.`all`.`people.csv`").rows) == 3
    drill.storage_enable("mine", False)
    assert drill.storage_detail("mine").data["config"]["enabled"] is False
    drill.storage_delete("mine")
    assert [plugin["name"] for plugin in drill.storage().data] == ["dfs"]


def test_sqlalchemy_gets_typed_values_and_errors(server):
    with engine(server).connect() as connection:
        sql = "SELECT born, born + TIME '01:02:03', 1.25, NULL, 氏名 FROM `people.csv` WHERE id = 1"
        born, moment = date(1985, 3, 4), datetime(1985, 3, 4, 1, 2, 3)
        row = connection.execute(sqlalchemy.text(sql)).one()
        assert tuple(row) == (born, moment, Decimal("1.25"), None, "山田 太郎")
        assert connection.scalar(sqlalchemy.select(sqlalchemy.literal_column("7"))) == 7
        with pytest.raises(sqlalchemy.exc.DatabaseError, match='column "nope" does not exist'):
            connection.execute(sqlalchemy.text("SELECT nope"))


def test_sqlalchemy_uses_and_reflects_the_schema_of_its_url(server):
    server.query("CREATE TABLE dfs.tmp.t AS SELECT id, born FROM people.csv")
    server.query("CREATE VIEW dfs.tmp.v AS SELECT 1 AS a")
    database = engine(server, schema="dfs/tmp")
    with database.connect() as connection:
        assert connection.scalar(sqlalchemy.text("SELECT count(*) FROM t")) == 3
    inspector = sqlalchemy.inspect(database)
    assert "dfs.tmp" in inspector.get_schema_names()
    assert "t" in inspector.get_table_names("dfs.tmp")
    assert list(inspector.get_view_names("dfs.tmp")) == ["v"]
    columns = [(one["name"], str(one["type"])) for one in inspector.get_columns("t", "dfs.tmp")]
    assert columns == [("id", "BIGINT"), ("born", "DATE")]


def test_both_log_in(server):
    server.add_user("ann", "pencil")
    sql = "SELECT current_user AS name"
    assert pydrill(server, auth="ann:pencil").query(sql).rows == [{"name": "ann"}]
    with pytest.raises(TransportError):
        pydrill(server).query(sql)
    with engine(server, "ann:pencil@").connect() as connection:
        assert connection.scalar(sqlalchemy.text(sql)) == "ann"
    with pytest.raises(sqlalchemy.exc.DatabaseError, match="password authentication failed"):
        engine(server, "ann:pen@").connect()
