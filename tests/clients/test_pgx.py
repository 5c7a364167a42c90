"""pgx, through pgx/main.go."""

import pytest
from programs import pgx

ORDER = (
    "[1 山田太郎 10.25 0.25 true 2024-01-02 2024-01-01T10:30:00.5Z 2024-01-01T01:00:00Z "
    "10000000000 備考1]"
)
EXPECTED = {
    "tables": '[[orders] [paid_orders] ["people.csv"]]',
    "columns": "[[id bigint] [name text] [city text] [born date]]",
    "prepared": ORDER,
    "described": ORDER,
    "undescribed": ORDER,
    "simple": ORDER,
    "batch": "[備考1 備考2]",
    "failure": "42P01",
    "copy": "[[1 東京] [2 <nil>]]",
}


@pytest.mark.parametrize("check", EXPECTED)
def test_sees(server, check):
    assert pgx(server.url)[check] == EXPECTED[check]
