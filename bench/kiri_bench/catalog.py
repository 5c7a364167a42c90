"""Browsing a workspace of many files through `pg_catalog`."""

import re
import shutil
from pathlib import Path

from kiri_bench.kiri import start_kiri
from kiri_bench.measure import Series
from kiri_bench.report import Report, duration
from kiri_bench.settings import BenchError, Settings

ROWS_PER_FILE = 100
COLUMNS = 4

# In the manner of psql's \dt, of a driver's getColumns, and of what ADBC reads on connecting.
TABLES = """SELECT n.nspname, c.relname, pg_get_userbyid(c.relowner)
FROM pg_class c LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema)'
  AND pg_table_is_visible(c.oid) ORDER BY 1, 2"""
ONE_TABLE = """SELECT column_name, data_type FROM information_schema.columns
WHERE table_schema = 'public' AND table_name = 't0.csv' ORDER BY ordinal_position"""
ALL_COLUMNS = """SELECT attrelid, attname, atttypid FROM pg_attribute
WHERE attrelid >= 16384 AND attname LIKE 'sale\\_%' ORDER BY attrelid, attnum"""


def run(settings: Settings, report: Report, files: int) -> None:
    root = _workspace(settings.data / f"catalog-{files}", files)
    report.section(f"A workspace of {files:,} CSV files")
    with start_kiri(settings, root) as kiri:
        before = _bytes_read(kiri.pid)
        listing = kiri.run(TABLES)
        read = _bytes_read(kiri.pid) - before
        report.target(
            f"the first listing takes {duration(listing.seconds)}", "under 1 s", listing.seconds < 1
        )
        report.check("every file is listed", _miscount(len(listing.rows), files))
        # The statement itself is read from the socket.
        report.check("no data is read", None if read < 4096 else f"{read:,} bytes were")
        one = kiri.run(ONE_TABLE)
        report.line(f"the columns of one table take {duration(one.seconds)}")
        report.check("it has its columns", _miscount(len(one.rows), COLUMNS))
        first = kiri.run(ALL_COLUMNS)
        again = Series([kiri.run(ALL_COLUMNS) for _ in range(settings.runs)])
        report.line(
            f"the columns of all tables take {duration(first.seconds)} at first, "
            f"and then {duration(again.seconds)}"
        )
        report.check("all have their columns", _miscount(len(first.rows), files * COLUMNS))


def _miscount(found: int, wanted: int) -> str | None:
    return None if found == wanted else f"{found:,} rows instead of {wanted:,}"


def _workspace(root: Path, files: int) -> Path:
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    rows = "".join(f"{row},item {row},{row}.25,2024-01-01\n" for row in range(ROWS_PER_FILE))
    for number in range(files):
        (root / f"t{number}.csv").write_text(f"sale_id,sale_item,sale_price,sale_day\n{rows}")
    return root


def _bytes_read(pid: int) -> int:
    found = re.search(r"^rchar: (\d+)", Path(f"/proc/{pid}/io").read_text(), re.MULTILINE)
    if not found:
        raise BenchError(f"process {pid} does not count what it reads")
    return int(found[1])
