"""Builds and runs the Java, Go and JavaScript programs in the folders beside this one.

Each takes a URL and, optionally, the one check to run. It prints `name: outcome` for each check.
"""

import hashlib
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from servers import run

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiri"
PGJDBC = "org.postgresql:postgresql:42.7.15"
MAVEN_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"


def built(name, *commands):
    """A cached copy of a program's folder, in which the commands have been run."""
    sources = b"".join(path.read_bytes() for path in sorted((HERE / name).iterdir()))
    key = hashlib.sha256(sources + repr(commands).encode()).hexdigest()[:12]
    folder = CACHE / f"{name}-{key}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as parent:
            partial = shutil.copytree(HERE / name, Path(parent) / name)
            for command in commands:
                run(*command, cwd=partial)
            partial.rename(folder)
    return folder


def outcomes(*command):
    return dict(line.split(": ", 1) for line in run(*command).splitlines())


@cache
def jdbc(*arguments):
    fetch = ["mvn", "-B", "-q", MAVEN_COPY, f"-Dartifact={PGJDBC}", "-DoutputDirectory=."]
    folder = built("jdbc", fetch, ["javac", "-encoding", "UTF-8", "Checks.java"])
    path = f"{folder}:{folder}/*"
    return outcomes("java", "-XX:TieredStopAtLevel=1", "-cp", path, "Checks", *arguments)


@cache
def pgx(*arguments):
    return outcomes(
        built("pgx", ["go", "build", "-trimpath", "-o", "checks"]) / "checks", *arguments
    )


@cache
def node(*arguments):
    folder = built("node", ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"])
    return outcomes("node", folder / "checks.mjs", *arguments)
