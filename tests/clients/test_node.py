"""node-postgres, through node/checks.mjs."""

import json

import pytest
from programs import node
from servers import ORDER_IDS

TIMES = ["2024-01-02T00:00:00.000Z", "2024-01-01T10:30:00.500Z", "2024-01-01T01:00:00.000Z"]
EXPECTED = {
    "tables": [["orders", "BASE TABLE"], ["paid_orders", "VIEW"], ["people.csv", "BASE TABLE"]],
    "columns": [["id", "int8"], ["name", "text"], ["city", "text"], ["born", "date"]],
    "parameters": [[1, "山田太郎", "10.25", 0.25, True, *TIMES, "10000000000", "備考1"]],
    "named": [[[2]], []],
    "arrays": [[["", "NULL", None, "日本"]]],
    "json": [[{"名前": [1, None]}]],
    "statements": ["BEGIN", "SELECT", "COMMIT"],
    "cursor": ORDER_IDS,
    "failure": ["22P02", [[1]]],
}


@pytest.mark.parametrize("check", EXPECTED)
def test_sees(server, check):
    assert json.loads(node(server.url)[check]) == EXPECTED[check]
