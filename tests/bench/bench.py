"""Times each work under each runner in turn, and prints ratios to native with their spread."""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import servers
from works import GROWTH, WORKS, Work, shell

HOME = Path.home()
BARE = str(Path(__file__).with_name("bare"))
CHURN = str(Path(__file__).with_name("churn"))
OTHERS = sorted(Path(__file__).parent.glob("other*"))  # builds to compare with
STARTS_PER_ROUND = {"srt": 1, "strace": 1}
PR_SET_CHILD_SUBREAPER = 36


class Times(NamedTuple):
    wall: float
    cpu: float  # of the runner and all that it started, the monitor included


def cpu_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def wait_for_group(leader: int) -> None:
    """bubblewrap does not wait for its first child, whose time would then be missing."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-leader, 0)


def prefixes(work: Work, project: Path) -> dict[str, list[str]]:
    """What goes in front of a command, for each runner that can do this work."""
    guard = ["agentguard", work.command, "--allow-net", servers.HOST, *work.options, "--"]
    found: dict[str, list[str]] = {"native": [], "agentguard": guard}
    for other in OTHERS:
        found[other.name] = [str(other / "bin/agentguard"), *guard[1:]]
    if work.bare is not None:
        found["bare"] = [BARE, *work.bare]
    strace = ["strace", "-f", "-o", "/dev/null", "-e", "trace=%file,%network"]
    if work.options or work.command == "trace":
        return found if work.options else {**found, "strace": strace}
    settings = HOME / "srt.json"
    network = {"allowedDomains": [servers.HOST, servers.ADDRESS], "deniedDomains": []}
    files = {"denyRead": ["~/.ssh"], "allowWrite": [".", "/tmp"], "denyWrite": []}
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    mounts = f"--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind {project} {project}"
    found["bwrap"] = ["bwrap", *mounts.split(), "--unshare-all", "--share-net", "--die-with-parent"]
    found["srt"] = ["srt", "--settings", str(settings)]
    return {**found, "strace": strace}


def time_start(prefix: list[str], project: Path, count: int) -> Times:
    command = [*prefix, "/bin/true"]
    command[0] = shutil.which(command[0]) or command[0]
    os.chdir(project)
    times = []
    cpu = cpu_so_far()
    for _ in range(count):
        started = time.perf_counter()
        leader = os.posix_spawn(command[0], command, os.environ, setpgroup=0)
        status = os.waitpid(leader, 0)[1]
        times.append(time.perf_counter() - started)
        wait_for_group(leader)
        if status:
            raise RuntimeError(f"exit status {status}")
    return Times(statistics.median(times), (cpu_so_far() - cpu) / count)


def time_script(prefix: list[str], project: Path, work: Work) -> Times:
    """Wall time is taken inside, so that a runner's start-up is left out."""
    shell(f"{work.reset}; sync", project)
    script = project / "work.sh"
    script.write_text(f"set -e; t=$(date +%s%N); {work.script}; echo took $(($(date +%s%N) - t))")
    command = [*prefix, "sh", script.name]
    cpu = cpu_so_far()
    with subprocess.Popen(
        command, cwd=project, stdout=-1, stderr=-1, text=True, preexec_fn=os.setpgrp
    ) as runner:
        output, errors = runner.communicate()
    wait_for_group(runner.pid)
    if "took " not in output:
        raise RuntimeError((errors.strip().splitlines() or ["no output"])[0])
    return Times(int(output.split("took ")[1].split()[0]) / 1e9, cpu_so_far() - cpu)


def compare(ours: tuple[float, ...], native: tuple[float, ...]) -> str:
    ratios = [one / other for one, other in zip(ours, native)]  # noqa: B905
    spread = f"{statistics.median(ratios):7.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    return f"{statistics.median(ours) * 1000:9.1f} ms{spread}"


def measure(work: Work, project: Path, rounds: int, wanted: list[str]) -> None:
    work.prepare(project)
    runners = {name: prefix for name, prefix in prefixes(work, project).items() if name in wanted}
    times: dict[str, list[Times]] = {name: [] for name in runners}
    failures = {}
    for turn in range(rounds + 1):
        for name in sorted(runners, reverse=bool(turn % 2)):
            try:
                if work.script is None:
                    taken = time_start(runners[name], project, STARTS_PER_ROUND.get(name, 50))
                else:
                    taken = time_script(runners[name], project, work)
                times[name] += [taken] if turn else []  # The first turn warms the caches.
            except (OSError, RuntimeError) as error:
                failures[name] = str(error)
                del runners[name]
    print(work.name)
    for name in runners:
        wall, cpu = map(compare, zip(*times[name]), zip(*times["native"]))  # noqa: B905
        print(f"  {name:12}{wall}   CPU{cpu}", flush=True)
    for name, reason in failures.items():
        print(f"  {name:12}not measured: {reason}", flush=True)


def usage_of(pid: int) -> str:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    resident, private = (int(status[key].split()[0]) / 1024 for key in ("VmRSS", "RssAnon"))
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return f"{resident:.2f} MB resident, {private:.2f} MB of it private, {descriptors} descriptors"


def measure_helper(project: Path) -> None:
    """The helper's size as calls go by, and how it shares itself among busy callers."""
    print("helper")
    command = ["agentguard", "--allow-read", CHURN, "sh"]
    with subprocess.Popen(command, cwd=project, stdin=-1, stdout=-1, text=True) as guard:

        def churn(processes: int, seconds: float) -> list[int]:
            assert guard.stdin and guard.stdout
            print(CHURN, processes, seconds, file=guard.stdin, flush=True)
            return [int(guard.stdout.readline()) for _ in range(processes)]

        total = sum(churn(1, 0.1))
        print(f"  after {total:7} calls: {usage_of(guard.pid)}")
        for processes in (1, 2, 20, 200):
            calls = churn(processes, 3)
            total += sum(calls)
            share = f"the slowest got {min(calls) / max(calls):.2f} of the fastest's"
            print(f"  {processes:3} callers: {sum(calls) // 3:6} calls a second; {share}")
        while total < 1_000_000:
            total += sum(churn(2, 2))
        print(f"  after {total:7} calls: {usage_of(guard.pid)}")


def main() -> None:
    works = {work.name: work for work in WORKS + GROWTH}
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("works", nargs="*", help=f"default: all of {', '.join(works)}, helper")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="agentguard,bare,bwrap,srt,strace", help="besides native")
    options = parser.parse_args()
    if unknown := set(options.works) - {*works, "helper"}:
        parser.error(f"there is no work named {', '.join(sorted(unknown))}")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    HOME.mkdir()
    (HOME / ".gitconfig").write_text("[user]\nname = bench\nemail = bench@example.invalid\n")
    server = servers.start()
    try:
        for name in options.works or [*works, "helper"]:
            with tempfile.TemporaryDirectory(dir=HOME.parent) as directory:
                project = Path(directory)
                shell("git init -q", project)
                if name == "helper":
                    measure_helper(project)
                else:
                    wanted = ["native", *options.only.split(","), *(o.name for o in OTHERS)]
                    measure(works[name], project, options.rounds, wanted)
                os.chdir(HOME)
    finally:
        os.kill(server, signal.SIGKILL)


if __name__ == "__main__":
    main()
