"""Runs commands in turn, and keeps each one's best time, its peak memory and its output."""

import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

MLRFLOW = [str(Path(sys.executable).with_name("mlrflow"))]
PEERS = Path(__file__).with_name("peers")
_SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.cpu_seconds:7.2f} CPU s {self.megabytes:6.0f} MB"


def timed(command: list, memory_cap: int = 0) -> Timing | None:
    """None if a peer fails, as one that is not installed does."""
    environment = {name: value for name, value in os.environ.items() if name not in _SLOWING}
    launch = [sys.executable, "-S", str(Path(__file__).with_name("launch.py")), str(memory_cap), *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True, env=environment)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    if done.returncode and "malformed" not in str(command):
        if command[0] == MLRFLOW[0] or "import mlrflow" in str(command):
            raise SystemExit(done.stderr)
        return None
    return Timing(*map(float, figures.split()), output.strip())


def race(commands: dict[str, list], runs: int, memory_cap: int = 0) -> dict[str, Timing]:
    best: dict[str, Timing] = {}
    for attempt in range(runs):
        for name, command in commands.items():
            if attempt and (name not in best or best[name].seconds > 30):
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
    """Each time as a multiple of the first. A peer's last line of output ends with its slopes."""
    print(f"\n{title}")
    ours = next(iter(timings.values()))
    for name in commands:
        if name not in timings:
            print(f"  {name:34} not installed, or failed")
            continue
        agreement = ""
        if expected is not None and commands[name][0] != MLRFLOW[0]:
            theirs = json.loads(timings[name].output.splitlines()[-1])[-len(expected) :]
            if math.dist(expected, theirs) > tolerance * math.hypot(*expected):
                raise SystemExit(f"{name} disagrees: {theirs} against {expected}")
            agreement = "  slopes agree"
        print(f"  {name:34}{timings[name]} {timings[name].seconds / ours.seconds:6.2f}x{agreement}", flush=True)
