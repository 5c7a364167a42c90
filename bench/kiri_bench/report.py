"""Prints figures, targets and checks as they come, and keeps the score."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kiri_bench.contenders import Contender
from kiri_bench.measure import Series
from kiri_bench.settings import Settings


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def spread(times: Sequence[float]) -> str:
    return f"{len(times)} runs, {duration(min(times))} to {duration(max(times))}"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


@dataclass
class Report:
    missed: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    title: str = ""

    def preamble(self, settings: Settings, peers: Sequence[Contender]) -> None:
        versions = (f"{peer.name} {peer.version()}" for peer in peers)
        print(", ".join([str(settings.kiri), *versions]))
        print(f"{settings.threads} threads each, warm page cache, medians, seed {settings.seed}")

    def section(self, title: str) -> None:
        self.title = title
        print(f"\n{title}", flush=True)

    def line(self, text: str) -> None:
        print(f"  {text}", flush=True)

    def series(self, name: str, series: Series) -> None:
        times = [run.seconds for run in series.runs]
        self.line(
            f"{name:<11}{duration(series.seconds):>10}   peak {megabytes(series.peak_bytes):>10}"
            f"   ({spread(times)})"
        )

    def target(self, figure: str, target: str, met: bool) -> None:
        self.line(f"{figure}; target {target}: {'met' if met else 'MISSED'}")
        if not met:
            self.missed.append(f"{self.title}: {figure}; target {target}")

    def speed(self, figure: str, speed: float, least: float | None) -> None:
        """Reports a peer's time over Kiri's, against a target if there is one."""
        text = f"{speed:.2f}x {figure}"
        if least is None:
            self.line(text)
        else:
            self.target(text, f"at least {least:g}x", speed >= least)

    def check(self, claim: str, problem: str | None) -> None:
        """Records a check of answers, which passed if there is no `problem`."""
        self.line(f"{claim}: {'yes' if problem is None else f'NO, {problem}'}")
        if problem is not None:
            self.wrong.append(f"{self.title}: {problem}")

    def summary(self) -> None:
        self.section(f"Targets missed: {len(self.missed)}. Checks failed: {len(self.wrong)}.")
        for miss in self.missed:
            self.line(f"MISSED {miss}")
        for problem in self.wrong:
            self.line(f"WRONG {problem}")
