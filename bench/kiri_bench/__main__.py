"""The command line: picks a suite, finds a Kiri binary and turns the outcome into a status."""

import argparse
import os
import sys
from pathlib import Path

import psycopg

from kiri_bench import joins, people
from kiri_bench.build import build_kiri
from kiri_bench.report import Report
from kiri_bench.settings import BENCH, BenchError, Settings


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Runs Kiri and DuckDB in turn on generated data, on Linux. Both use every "
        "core that this process may; narrow that with taskset.",
        epilog="Exits with 1 on an error or a wrong answer. A missed target is only reported.",
    )
    add = parser.add_argument
    add("suite", nargs="?", choices=["people", "joins"], default="people", help="default: people")
    add("--kiri", type=Path, metavar="PATH", help="the binary to run (default: build a release)")
    add("--data", type=Path, metavar="DIR", default=BENCH / "data", help="default: bench/data")
    add("--runs", type=positive, default=5, help="timed runs of each statement (default: 5)")
    add("--seed", type=positive, default=1, help="seeds whatever is random (default: 1)")
    add("--rows", type=positive, default=5_000_000, help="people: CSV rows (default: 5000000)")
    add("--scale", type=float, default=1, help="joins: the TPC-H scale factor (default: 1)")
    arguments = parser.parse_args()
    if not arguments.scale > 0:
        parser.error("argument --scale: must be above 0")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    report = Report()
    try:
        settings = Settings(
            kiri=arguments.kiri.resolve() if arguments.kiri else build_kiri(),
            data=arguments.data.resolve(),
            runs=arguments.runs,
            seed=arguments.seed,
            threads=len(os.sched_getaffinity(0)),
        )
        report.preamble(settings)
        if arguments.suite == "people":
            people.run(settings, report, arguments.rows)
        else:
            joins.run(settings, report, arguments.scale)
    except (BenchError, OSError, psycopg.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    report.summary()
    return 1 if report.wrong else 0


if __name__ == "__main__":
    sys.exit(main())
