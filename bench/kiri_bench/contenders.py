"""The engines whose speeds are compared: Kiri and its peers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from kiri_bench import drill
from kiri_bench.clickhouse import start_clickhouse
from kiri_bench.duck import start_duck
from kiri_bench.kiri import Kiri, start_kiri
from kiri_bench.measure import Engine
from kiri_bench.settings import Settings


@dataclass(frozen=True)
class Contender:
    name: str
    start: Callable[[Settings, Path], AbstractContextManager[Engine]]
    version: Callable[[], str] = str
    needs_warming: bool = False
    """It keeps one process for all its runs, since a new JVM would be timed compiling itself."""


@contextmanager
def _start_without_layouts(settings: Settings, root: Path) -> Iterator[Kiri]:
    """Nothing that Kiri learned from an earlier run may help it against a peer."""
    with start_kiri(settings, root) as kiri:
        kiri.run("SET layout.enabled = false")
        yield kiri


KIRI = Contender("Kiri", _start_without_layouts)
DUCKDB = Contender("DuckDB", start_duck, partial(metadata.version, "duckdb"))
CLICKHOUSE = Contender("ClickHouse", start_clickhouse, partial(metadata.version, "chdb-core"))
DRILL = Contender("Drill", drill.start_drill, drill.version, needs_warming=True)

PEERS = {peer.name.lower(): peer for peer in (DUCKDB, CLICKHOUSE, DRILL)}
