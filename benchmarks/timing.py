"""Timing calls turn by turn, and whole processes with their peak memory (not on Windows)."""

import json
import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

COUNT = [sys.executable, "-m", "countlens", "count", "--format", "jsonl"]
# A small process in between, because a child starts from its parent's peak memory.
WATCH = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
DEFAULTS = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "OMP_"))}


class Run(NamedTuple):
    lines: list[str]
    seconds: float
    megabytes: float

    @property
    def records(self) -> list[dict]:
        return [json.loads(line) for line in self.lines]


def process(*command) -> Run:
    watched = [sys.executable, "-c", WATCH, *map(str, command)]
    done = subprocess.run(watched, capture_output=True, text=True, env=DEFAULTS)
    if done.returncode:
        sys.exit(done.stderr)
    *lines, usage = done.stdout.splitlines()
    seconds, peak = map(float, usage.split())
    return Run(lines, seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def run(*arguments) -> Run:
    return process(*COUNT, *arguments)


def medians(rounds: int, **contenders) -> dict[str, float]:
    """Seconds for each, after one round of warming up."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            time.sleep(0.2)  # lets the other library's threads stop spinning
            began = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(found[1:]) for name, found in seconds.items()}


def report(case: str, seconds: dict[str, float], note: str = "") -> None:
    times = ", ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
    ours = [value for name, value in seconds.items() if name != "peer" and "peer" in seconds]
    ratio = "".join(f"; {seconds['peer'] / value:.1f}x" for value in ours)
    print(f"{case}: {times}{ratio}{note}", flush=True)
