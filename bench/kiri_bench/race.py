"""One piece of work, done by Kiri and its peers in turn."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from kiri_bench.answers import bag_difference, first_problem
from kiri_bench.contenders import KIRI, Contender
from kiri_bench.duck import start_duck
from kiri_bench.measure import Engine, Run, Series, alternate
from kiri_bench.report import Report
from kiri_bench.settings import Settings

# A query of milliseconds needs more runs for a steady median.
BRIEF_RUNS_FACTOR = 10

# Describes what is wrong with a contender's runs, or returns None.
Verdict = Callable[[Contender, Series], str | None]
# Works out the right answer, with a DuckDB that stays open for the verdicts.
Judge = Callable[[Engine], Verdict]


@dataclass(frozen=True)
class Work:
    title: str
    statements: Mapping[Contender, str]
    judge: Judge
    targets: Mapping[Contender, float]
    """The least that each peer's time over Kiri's should be."""
    outputs: Mapping[Contender, str] = field(default_factory=dict)
    """The folder that a statement writes, which is removed before each run."""
    brief: bool = False
    """A brief work is repeated in one process. Any other gets a new one for each run."""


def race(
    settings: Settings, report: Report, work: Work, root: Path, peers: Sequence[Contender]
) -> dict[Contender, Series]:
    """Times the work, reports Kiri's speed against each peer's, and checks every answer."""
    report.section(work.title)
    contenders = [KIRI, *peers]
    measured = time_work(settings, work, [(contender, root) for contender in contenders])
    results = dict(zip(contenders, measured, strict=True))
    for contender, series in results.items():
        report.series(contender.name, series)
    for peer in peers:
        speed = results[peer].seconds / results[KIRI].seconds
        report.speed(f"{peer.name}'s speed", speed, work.targets.get(peer))
    with start_duck(settings, root) as duck:
        verdict = work.judge(duck)
        for contender, series in results.items():
            report.check(f"{contender.name}'s answer is right", verdict(contender, series))
    return results


def time_work(
    settings: Settings, work: Work, entries: Sequence[tuple[Contender, Path]]
) -> list[Series]:
    """Times each contender on the folder that is paired with it."""
    with ExitStack() as stack:
        attempts = [stack.enter_context(_attempts(settings, work, *entry)) for entry in entries]
        return alternate(attempts, settings.runs * (BRIEF_RUNS_FACTOR if work.brief else 1))


@contextmanager
def _attempts(
    settings: Settings, work: Work, contender: Contender, root: Path
) -> Iterator[Callable[[], Run]]:
    def attempt(execute: Callable[[str], Run]) -> Run:
        if contender in work.outputs:
            shutil.rmtree(root / work.outputs[contender], ignore_errors=True)
        return execute(work.statements[contender])

    def in_new_process(sql: str) -> Run:
        with contender.start(settings, root) as engine:
            return engine.run(sql)

    if work.brief or contender.needs_warming:
        with contender.start(settings, root) as engine:
            yield partial(attempt, engine.run)
    else:
        yield partial(attempt, in_new_process)


def same_rows(query: str) -> Judge:
    """Expects the rows of a DuckDB query, in any order."""

    def judge(duck: Engine) -> Verdict:
        expected = duck.run(query).rows
        return lambda _, series: first_problem(
            bag_difference(run.rows, expected) for run in series.runs
        )

    return judge
