"""Apache Drill, embedded in the program bench/drill/Timings.java. Needs JDK 17 and Maven."""

import json
import os
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

from kiri_bench.measure import Run, peak_resident_bytes, typed_rows
from kiri_bench.settings import BENCH, BenchError, Settings

SOURCES = BENCH / "drill"
POM = SOURCES / "pom.xml"

# The sizes that Drill's own start script gives it.
HEAP_BYTES = 4 << 30
DIRECT_BYTES = 8 << 30
OPENED = ["java.lang", "java.net", "java.nio", "java.util", "sun.nio.ch"]

PARSERS: dict[str, Callable[[str], object]] = {"INT": int, "DATE": date.fromisoformat}


@dataclass(frozen=True)
class Drill:
    process: subprocess.Popen[str]

    def run(self, sql: str) -> Run:
        """Timed inside the JVM."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps(sql), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise BenchError("Drill's process has exited")
        reply = json.loads(line)
        if "error" in reply:
            raise BenchError(f"Drill: {reply['error']}")
        rows = typed_rows(reply["rows"], reply["types"], PARSERS)
        return Run(rows, reply["seconds"], peak_resident_bytes(self.process.pid))


def version() -> str:
    return ElementTree.parse(POM).findall("{*}dependencies/{*}dependency/{*}version")[0].text or ""


@contextmanager
def start_drill(settings: Settings, root: Path) -> Iterator[Drill]:
    """Starts a new Drill whose `dfs` is `root`, and whose `dfs.tmp` is the folder tmp in it."""
    jars = settings.dataset(f"drill-jars-{zlib.crc32(POM.read_bytes())}", _fetch)
    with tempfile.TemporaryDirectory(prefix="drill-", dir=settings.data) as home:
        _configure(Path(home), root)
        command = [
            Path(os.environ["JAVA_HOME"], "bin/java") if "JAVA_HOME" in os.environ else "java",
            *["-cp", f"{home}:{SOURCES}:{jars}/*"],
            f"-Xmx{HEAP_BYTES}",
            f"-XX:MaxDirectMemorySize={DIRECT_BYTES}",
            "-XX:+UseParallelGC",
            "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={home}",
            "-Djava.net.preferIPv4Stack=true",
            *[f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED],
            "--add-opens=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
            SOURCES / "Timings.java",
        ]
        with subprocess.Popen(
            [str(word) for word in command],
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"DRILL_HOST_NAME": "localhost", "DRILL_TMP_DIR": home},
        ) as process:
            try:
                drill = Drill(process)
                for name, value in _options(settings).items():
                    drill.run(f"SET `{name}` = {value}")
                yield drill
            finally:
                process.kill()


def _options(settings: Settings) -> dict[str, object]:
    return {
        # The default leaves three cores in ten idle.
        "planner.width.max_per_node": settings.threads,
        # A partitioned write sorts its rows, and would spill sooner.
        "planner.memory.max_query_memory_per_node": DIRECT_BYTES * 3 // 4,
    }


def _configure(home: Path, root: Path) -> None:
    """Writes the files that Drill looks for on its class path. JSON is valid HOCON."""
    server = {
        "rpc": {"bind_addr": "127.0.0.1"},
        "http": {"enabled": False},
        "sys": {"store": {"provider": {"local": {"path": str(home / "store")}}}},
        "spill": {"directories": [str(home / "spill")]},
        # The default is in the user's home.
        "udf": {"directory": {"root": str(home)}},
    }
    dfs = {
        "type": "file",
        "connection": "file:///",
        "enabled": True,
        "workspaces": {
            "default": {"location": str(root), "writable": False},
            "tmp": {"location": str(root / "tmp"), "writable": True},
        },
        "formats": {
            "csv": {"type": "text", "extensions": ["csv"], "fieldDelimiter": ","},
            "json": {"type": "json", "extensions": ["json"]},
            "parquet": {"type": "parquet"},
        },
    }
    (home / "drill-override.conf").write_text(json.dumps({"drill": {"exec": server}}))
    (home / "storage-plugins-override.conf").write_text(json.dumps({"storage": {"dfs": dfs}}))


def _fetch(folder: Path) -> None:
    command = ["mvn", "--batch-mode", "--quiet", "--file", str(POM)]
    command += ["--global-settings", str(SOURCES / "settings.xml"), "dependency:copy-dependencies"]
    command += ["-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
    if subprocess.run(command).returncode != 0:
        raise BenchError("Maven could not fetch Drill")
