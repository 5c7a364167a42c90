"""The hbase suite: scans and Gets beside HBase's own Java client, on a standalone HBase."""

import os
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kiri_bench.kiri import Kiri, start_kiri
from kiri_bench.measure import Run, alternate, peak_resident_bytes
from kiri_bench.report import Report, duration, megabytes
from kiri_bench.settings import REPOSITORY, BenchError, Settings

SCRIPT = REPOSITORY / "ci" / "hbase"
REGIONS = 8
PAD_BYTES = 100
SMALL_SHARE = 4
GETS_PER_RUN = 400

GET_MARGIN_SECONDS = 0.002
RANGE_SPEEDUP = 100
MEMORY_GROWTH = 1.25

KEY = "convert_from(row_key, 'BIGINT_BE')"
# Naming the whole family makes Kiri fetch what the Java client does, with no filter.
SCAN = "SELECT count(cf), max(cf.n), max(cf.tag), max(cf.pad) FROM hbase.{table}"


@dataclass(frozen=True)
class JavaClient:
    process: subprocess.Popen[str]

    def run(self, command: str) -> Run:
        """Timed inside the JVM. Its one row is the count of rows and of their values' bytes."""
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline().split()
        if len(reply) != 3:
            raise BenchError("HBase's Java client has exited")
        counts = (int(reply[1]), int(reply[2]))
        return Run([counts], float(reply[0]), peak_resident_bytes(self.process.pid))


@dataclass(frozen=True)
class HBase:
    home: Path

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {"KIRI_HBASE_DIR": str(self.home), "KIRI_HBASE_TUNING": "speed"}

    def call(self, verb: str, commands: str = "") -> str:
        done = subprocess.run(
            [SCRIPT, verb],
            input=commands,
            stdout=subprocess.PIPE,
            text=True,
            env=self.environment,
            check=False,
        )
        if done.returncode != 0:
            raise BenchError(f"ci/hbase {verb} failed: {done.stdout}")
        return done.stdout.strip()

    def load(self, table: str, rows: int) -> None:
        bounds = sorted({rows * part // REGIONS for part in range(1, REGIONS)})
        splits = " ".join(f"BIGINT_BE={bound}" for bound in bounds)
        self.call(
            "send", f"create {table} cf {splits}\nfill {table} {rows} {PAD_BYTES}\nflush {table}"
        )

    @contextmanager
    def java_client(self, table: str) -> Iterator[JavaClient]:
        with subprocess.Popen(
            [SCRIPT, "time", table],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self.environment,
        ) as process:
            yield JavaClient(process)


def run(settings: Settings, report: Report, rows: int) -> None:
    root = settings.dataset("hbase-root", lambda _: None)
    hbase = HBase(settings.data / "hbase")
    try:
        flags = ("--hbase", hbase.call("start"))
        print(f"Loading {rows:,} rows into HBase", flush=True)
        hbase.load("large", rows)
        hbase.load("small", rows // SMALL_SHARE)
        with start_kiri(settings, root, *flags) as kiri, hbase.java_client("large") as java:
            _full_scan(settings, report, kiri, java, rows)
            _one_key(settings, report, kiri, java, rows)
            _key_range(settings, report, kiri, rows)
        _memory(settings, report, root, flags, rows)
    finally:
        hbase.call("stop")


def _full_scan(settings: Settings, report: Report, kiri: Kiri, java: JavaClient, rows: int) -> None:
    report.section(f"Full scan of {rows:,} rows in {REGIONS} regions")
    contenders = [lambda: java.run("scan"), lambda: kiri.run(SCAN.format(table="large"))]
    # The servers' and the client's JVMs need more than one round to compile their loops.
    alternate(contenders, 1)
    theirs, ours = alternate(contenders, settings.runs)
    report.series("Java", theirs)
    report.series("Kiri", ours)
    speed = theirs.seconds / ours.seconds
    report.target(f"{speed:.2f}x the Java client's speed", "1x", speed >= 1)
    counts = {run.rows[0][0] for run in theirs.runs + ours.runs}
    report.check("both saw every row", None if counts == {rows} else f"counts {counts}")


def _one_key(settings: Settings, report: Report, kiri: Kiri, java: JavaClient, rows: int) -> None:
    report.section("One row by its key (Kiri's time includes planning and the trip to psycopg)")
    keys = random.Random(settings.seed)
    wrong = []

    def query() -> Run:
        key = keys.randrange(rows)
        done = kiri.run(f"SELECT cf.n, cf.tag, cf.pad FROM hbase.large WHERE {KEY} = {key}")
        if done.rows != [(key.to_bytes(8), f"tag{key % 100}".encode(), b"x" * PAD_BYTES)]:
            wrong.append(key)
        return done

    contenders = [lambda: java.run(f"get {keys.randrange(rows)}"), query]
    alternate(contenders, GETS_PER_RUN * settings.runs)
    theirs, ours = alternate(contenders, GETS_PER_RUN * settings.runs)
    report.series("Java", theirs)
    report.series("Kiri", ours)
    margin = ours.seconds - theirs.seconds
    report.target(
        f"{margin * 1000:+.2f} ms beside a Java Get",
        f"within {duration(GET_MARGIN_SECONDS)}",
        margin <= GET_MARGIN_SECONDS,
    )
    report.check("every row was right", f"keys {wrong[:5]}" if wrong else None)


def _key_range(settings: Settings, report: Report, kiri: Kiri, rows: int) -> None:
    report.section("A range of 0.1% of the keys")
    first, count = rows // 3, max(rows // 1000, 1)
    sql = f"{SCAN.format(table='large')} WHERE {KEY} BETWEEN {first} AND {first + count - 1}"

    def query(pushdown: bool) -> Run:
        kiri.run(f"SET store.hbase.pushdown = {pushdown}")
        return kiri.run(sql)

    unpushed, pushed = alternate([lambda: query(False), lambda: query(True)], settings.runs)
    report.series("unpushed", unpushed)
    report.series("pushed", pushed)
    speed = unpushed.seconds / pushed.seconds
    report.target(f"{speed:.0f}x as fast", f"{RANGE_SPEEDUP}x", speed >= RANGE_SPEEDUP)
    answer = pushed.runs[0].rows
    agree = answer == unpushed.runs[0].rows and answer[0][0] == count
    report.check("the answers agree", None if agree else f"{answer}")


def _memory(
    settings: Settings, report: Report, root: Path, flags: tuple[str, str], rows: int
) -> None:
    report.section("Peak memory while every row is sent to a client")
    peaks = []
    for table, expected in [("small", rows // SMALL_SHARE), ("large", rows)]:
        with start_kiri(settings, root, *flags) as kiri:
            start = time.perf_counter()
            sent = kiri.connection.cursor().stream(f"SELECT row_key, cf::text FROM hbase.{table}")
            count = sum(1 for _ in sent)
            seconds = time.perf_counter() - start
            peaks.append(peak_resident_bytes(kiri.pid))
        report.line(f"{count:>12,} rows{duration(seconds):>10}   peak {megabytes(peaks[-1]):>10}")
        report.check("all rows came", None if count == expected else f"{count} of {expected}")
    growth = peaks[1] / peaks[0]
    report.target(
        f"{growth:.2f}x the memory for {SMALL_SHARE}x the rows",
        f"at most {MEMORY_GROWTH}x",
        growth <= MEMORY_GROWTH,
    )
