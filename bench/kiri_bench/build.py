"""Builds Kiri in release."""

import json
import subprocess
from pathlib import Path

from kiri_bench.settings import REPOSITORY, BenchError


def build_kiri() -> Path:
    """Returns the binary's path as Cargo reports it, since the target folder can be anywhere."""
    command = ["cargo", "build", "--release", "--workspace", "--locked"]
    command.append("--message-format=json-render-diagnostics")
    build = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    if build.returncode != 0:
        raise BenchError("the release build failed")
    for line in build.stdout.splitlines():
        message = json.loads(line)
        if message.get("executable") and message["target"]["name"] == "kiri":
            return Path(message["executable"])
    raise BenchError("the release build made no binary named kiri")
