"""What the journal costs against --no-undo, and `undo` against `cp -a`."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from works import FILES, WORKS, Work, archive, empty, files, large, shell, two_commits

STORE = Path.home() / ".local/state/agentguard/runs"
STARTS_PER_ROUND = 100
GUARDS = [["agentguard", "run", "--"], ["agentguard", "run", "--no-undo", "--"]]
NAMED = {work.name: work for work in WORKS}
COSTED = [
    NAMED["npm-ci"],
    replace(NAMED["git-checkout"], prepare=partial(two_commits, count=FILES)),
    Work("rm", "`rm -rf`", archive, "rm -rf tree", reset="rm -rf tree; tar xf tree.tar"),
]
# The most that the monitor has to remember: 100,000 files that moved, and no name used twice.
MILLION = """
import os
os.rename("tree", "moved")
for number in range(450_000):
    os.close(os.open(f"new{number}", os.O_CREAT | os.O_WRONLY))
    os.unlink(f"new{number}")
print(flush=True)
input()
"""


def clock(command: list[str], project: Path) -> tuple[float, str]:
    started = time.perf_counter()
    output = subprocess.check_output(command, cwd=project, text=True)
    return time.perf_counter() - started, output


def show_ratio(label: str, ours: list[float], others: list[float]) -> None:
    ratios = [one / other for one, other in zip(ours, others)]  # noqa: B905
    times = " against ".join(f"{statistics.median(each) * 1000:.0f} ms" for each in (ours, others))
    spread = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"  {label:26}{times}: {spread}", flush=True)


def measure_start(prepare: Callable[[Path], None], project: Path, rounds: int) -> None:
    prepare(project)
    times: list[list[float]] = [[], []]
    for turn in range(2 * rounds * STARTS_PER_ROUND):
        times[turn % 2].append(clock([*GUARDS[turn % 2], "/bin/true"], project)[0])
    # The lowest decile, since one wait for a processor is longer than what is looked for.
    ours, other = (statistics.quantiles(each, n=10)[0] * 1000 for each in times)
    print(f"  {'start, ' + prepare.__name__:26}{ours:.2f} ms against {other:.2f} ms", flush=True)


def measure_work(work: Work, project: Path, rounds: int) -> None:
    work.prepare(project)
    script = f"t=$(date +%s%N); {work.script}; echo $(($(date +%s%N) - t))"
    inside: list[list[float]] = [[], []]
    whole: list[list[float]] = [[], []]
    for turn in range(rounds + 1):
        for side in (turn % 2, 1 - turn % 2):
            shutil.rmtree(STORE, ignore_errors=True)
            shell(f"{work.reset}; sync", project)
            seconds, output = clock([*GUARDS[side], "sh", "-ec", script], project)
            if turn:  # The first turn warms the caches.
                inside[side].append(int(output) / 1e9)
                whole[side].append(seconds)
    show_ratio(work.name, *inside)
    show_ratio("  with start and summary", *whole)


def measure_undo(project: Path, rounds: int) -> None:
    files(project)
    undoing, copying = [], []
    for _ in range(rounds):
        shutil.rmtree(STORE, ignore_errors=True)
        shell("agentguard rm -rf tree; sync", project)
        undoing.append(clock(["agentguard", "undo"], project)[0])
        os.sync()
        copying.append(clock(["cp", "-a", "tree", "copy"], project)[0])
        shutil.rmtree(project / "copy")
    show_ratio("undo against cp -a", undoing, copying)


def measure_memory(project: Path, rounds: int) -> None:
    del rounds
    large(project)
    command = [*GUARDS[0], "python3", "-I", "-c", MILLION]
    with subprocess.Popen(command, cwd=project, stdin=-1, stdout=-1, text=True) as guard:
        assert guard.stdout and guard.stdout.readline()
        peak = Path(f"/proc/{guard.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        started = time.perf_counter()
        guard.communicate("\n")
    summary = f"the summary takes {time.perf_counter() - started:.1f} s"
    print(f"  a million changes: the monitor peaks at {int(peak) / 1024:.1f} MB; {summary}")


MEASURES: dict[str, Callable[[Path, int], None]] = {
    "journal-start": partial(measure_start, empty),
    "journal-start-100k-files": partial(measure_start, large),
    **{f"journal-{work.name}": partial(measure_work, work) for work in COSTED},
    "journal-undo": measure_undo,
    "journal-memory": measure_memory,
}
