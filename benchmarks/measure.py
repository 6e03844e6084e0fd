"""Runs commands in turn, and keeps each one's best time, its peak memory and its output."""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MLRFLOW = [str(Path(sys.executable).with_name("mlrflow"))]
_SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.megabytes:6.0f} MB"


def timed(command: list, memory_cap: int | None = None) -> Timing | None:
    """None if the command fails, as a peer that is not installed does."""
    environment = {name: value for name, value in os.environ.items() if name not in _SLOWING}

    def cap() -> None:
        if memory_cap:
            resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap))

    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                [*map(str, command)], stdout=output, stderr=errors, env=environment, preexec_fn=cap
            )
        except FileNotFoundError:
            return None
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode and "malformed" not in str(command):
            if command[0] == MLRFLOW[0]:
                raise SystemExit(errors.read())
            return None
        return Timing(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output.read())


def race(commands: dict[str, list], runs: int, memory_cap: int | None = None) -> dict[str, Timing]:
    best: dict[str, Timing] = {}
    for attempt in range(runs):
        for name, command in commands.items():
            if attempt and (name not in best or best[name].seconds > 25):
                continue
            if (timing := timed(command, memory_cap)) and (name not in best or timing.seconds < best[name].seconds):
                best[name] = timing
    return best


def show(
    title: str,
    commands: dict[str, list],
    timings: dict[str, Timing],
    expected: list[float] | None = None,
    tolerance: float = 1e-7,
) -> None:
    """Each time as a multiple of the first. A peer's last line of output is its coefficients."""
    print(f"\n{title}")
    ours = next(iter(timings.values()))
    for name in commands:
        if name not in timings:
            print(f"  {name:34} not installed, or failed")
            continue
        agreement = ""
        if expected is not None and commands[name][0] != MLRFLOW[0]:
            theirs = json.loads(timings[name].output.splitlines()[-1])
            if math.dist(expected[1:], theirs[1:]) > tolerance * math.hypot(*expected[1:]):
                raise SystemExit(f"{name} disagrees: {theirs} against {expected}")
            agreement = "  slopes agree"
        print(f"  {name:34}{timings[name]} {timings[name].seconds / ours.seconds:6.2f}x{agreement}", flush=True)
