"""Times the planner's choice of join distribution against both forced ones, as one side grows."""

from functools import partial
from pathlib import Path

import duckdb

from kiri_bench.answers import bag_difference, first_problem
from kiri_bench.duck import start_duck
from kiri_bench.kiri import Kiri, start_kiri
from kiri_bench.measure import Run, alternate
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import Settings

SLOWDOWN = 1.2
# Below planner.broadcast_threshold, so that every inner side can be broadcast, and well above
# planner.slice_target, under which a plan has no exchange at all.
MAX_OUTER_ROWS = 8_000_000
MIN_OUTER_ROWS = 400_000
# How many times smaller than the outer side each inner side is.
DIVISORS = [8000, 800, 80, 20, 8, 4, 2, 1]

Options = dict[str, str]
BROADCAST: Options = {"planner.broadcast_factor": "0"}
DISTRIBUTED: Options = {"planner.enable_broadcast_join": "false"}
PLANS: list[Options] = [{}, BROADCAST, DISTRIBUTED]


def run(settings: Settings, report: Report, scale: float) -> None:
    outer = max(MIN_OUTER_ROWS, round(MAX_OUTER_ROWS * min(scale, 1)))
    sizes = [outer // divisor for divisor in DIVISORS]
    root = settings.dataset(
        f"sweep-{outer}-seed{settings.seed}", partial(_generate, outer, sizes, settings.seed)
    )
    report.section(f"Distribution of a join with an outer side of {outer:,} rows")
    report.line(f"{'inner rows':>10}{'default':>11}{'broadcast':>11}{'distributed':>13}  chosen")
    slowdowns: dict[int, float] = {}
    wrong: list[str | None] = []
    unforced: list[str] = []
    with start_kiri(settings, root) as kiri, start_duck(settings, root) as duck:
        for size in sizes:
            sql = _join(size, "facts", f"dim_{size}")
            chosen, *forced = (_distribution(kiri, options, sql) for options in PLANS)
            if forced != ["broadcast", "distributed"]:
                unforced.append(f"at {size:,} rows they give {' and '.join(forced)}")
            series = alternate([partial(_run, kiri, plan, sql) for plan in PLANS], settings.runs)
            default, broadcast, distributed = (one.seconds for one in series)
            slowdowns[size] = default / min(broadcast, distributed)
            report.line(
                f"{size:>10,}{duration(default):>11}{duration(broadcast):>11}"
                f"{duration(distributed):>13}  {chosen:<12}{slowdowns[size]:.2f}x the faster"
            )
            expected = duck.run(_join(size, "'facts/*.parquet'", f"'dim_{size}/*.parquet'")).rows
            wrong += [bag_difference(run.rows, expected) for one in series for run in one.runs]
        report.line(f"Kiri's peak is {megabytes(max(one.peak_bytes for one in series))}")

    worst = max(slowdowns, key=slowdowns.__getitem__)
    report.target(
        f"the default takes {slowdowns[worst]:.2f}x the faster's time at worst ({worst:,} rows)",
        f"at most {SLOWDOWN:g}x",
        slowdowns[worst] <= SLOWDOWN,
    )
    report.check("the options force each distribution", first_problem(unforced))
    report.check("the answers agree with DuckDB's", first_problem(wrong))


def _generate(outer: int, sizes: list[int], seed: int, folder: Path) -> None:
    # A key column for each inner side makes every outer row match once, whatever the size, so
    # that no run-time filter can shrink the join.
    keys = ", ".join(f"(hash(i + {seed * outer}) % {size})::BIGINT AS key_{size}" for size in sizes)
    tables = {"facts": f"SELECT i % 100 AS amount, {keys} FROM range({outer}) AS t(i)"}
    for size in sizes:
        tables[f"dim_{size}"] = (
            f"SELECT i AS id, i % 1000 AS weight FROM range({size}) AS t(i) ORDER BY hash(i)"
        )
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        for name, query in tables.items():
            (folder / name).mkdir()
            database.sql(query).write_parquet(str(folder / name / "data.parquet"))


def _join(size: int, facts: str, dimension: str) -> str:
    return (
        "SELECT count(*), sum(f.amount * d.weight) "
        f"FROM {facts} AS f JOIN {dimension} AS d ON f.key_{size} = d.id"
    )


def _run(kiri: Kiri, options: Options, sql: str) -> Run:
    for name, value in options.items():
        kiri.run(f"SET {name} = {value}")
    result = kiri.run(sql)
    for name in options:
        kiri.run(f"RESET {name}")
    return result


def _distribution(kiri: Kiri, options: Options, sql: str) -> str:
    plan = _run(kiri, options, f"EXPLAIN PLAN FOR {sql}").rows
    broadcast = any("BroadcastExchange" in str(text) for text, _json in plan)
    return "broadcast" if broadcast else "distributed"
