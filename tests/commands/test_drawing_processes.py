"""The command draws its figures in other processes, which must change nothing and leave nothing behind."""

import os
import subprocess
import sys

import psutil
import pytest
from support import COMMAND, PENGUINS, contents, require

import mlrflow

CONFIG = """
data: penguins.csv
models: {mass: log(body_mass) ~ flipper_len * species, plane: body_mass ~ bill_len + bill_dep}
comparisons: {both: [mass, plane]}
"""


def copies_of(command):
    while len(found := psutil.Process(command.pid).children(recursive=True)) < 2:
        assert command.poll() is None
    return found


@pytest.fixture
def command(cli):
    require(sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1, "it takes Linux and two cores")
    cli.write({"mlrflow.yaml": CONFIG, "penguins.csv": PENGUINS})
    with subprocess.Popen([*COMMAND, "run"], cwd=cli.path, stdout=subprocess.DEVNULL) as started:
        yield started


@pytest.mark.parametrize("are_killed", [False, True])
def test_figures_equal_those_drawn_in_one_process(cli, command, are_killed):
    for copy in copies_of(command)[:are_killed]:
        copy.kill()
    assert command.wait(120) == 0
    mlrflow.run(cli.path / "mlrflow.yaml", output=cli.path / "alone")
    shared, alone = (contents(cli.path / folder / "mlrflow" / "figures") for folder in ("outputs", "alone"))
    assert len(shared) > 20
    assert shared == alone


def test_they_end_when_the_command_is_killed(command):
    copies = copies_of(command)
    command.kill()
    assert all(map(has_ended, copies))


def has_ended(copy):
    for _ in range(300):
        try:
            if copy.status() == psutil.STATUS_ZOMBIE:
                return True
            copy.wait(0.1)
        except psutil.NoSuchProcess:
            return True
        except psutil.TimeoutExpired:
            continue
    return False
