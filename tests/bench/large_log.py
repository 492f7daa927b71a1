#!/usr/bin/env python3
"""Times `report` and `learn` on a log of a million denied reads, each of a different file.

Usage: tests/bench/large_log.py BUILD_DIRECTORY
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EVENTS = 1_000_000
COMMANDS = ["report log", "report --json log", "report --html log", "learn -o p.json --from log"]


def write_log(home: Path, project: Path) -> None:
    header = {"agentguard": 1, "command": ["node"], "cwd": str(project), "mode": "trace"}
    event = {"time": 0.1234, "pid": 41, "program": "/usr/bin/node", "op": "read", "call": "openat"}
    denial = {"verdict": "deny", "rule": "default: no rule allows it"}
    line = json.dumps({**event, "target": f"{home}/packages/package-%d/lib/module-%d.js", **denial})
    with (project / "log").open("w") as log:
        print(json.dumps(header), file=log)
        log.writelines(line % (n // 100, n) + "\n" for n in range(EVENTS))


def measure(program: Path, command: str, home: Path, project: Path) -> None:
    start = time.monotonic()
    process = subprocess.Popen(
        [program, *command.split()], cwd=project, env={"HOME": str(home)}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    print(f"{command:28} {time.monotonic() - start:.1f} s {usage.ru_maxrss / 1024:.0f} MB")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory).resolve()
        project = home / "project"
        project.mkdir()
        write_log(home, project)
        for command in COMMANDS:
            measure(Path(sys.argv[1]).resolve() / "bin/agentguard", command, home, project)


if __name__ == "__main__":
    main()
