import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
import yaml
from command_inputs import LINE, MONTHLY, B, months
from cronsim import CronSim
from support import require

AWKWARD = 'it\'s 100% "$HOME" `id` a\\\\b\\%c; é'
DAILY = LINE + "schedule: 0 7 * * *\n"
STAND_IN = """#!/bin/sh
[ -e "$0.broken" ] && { echo "permission denied" >&2; exit 1; }
[ "$1" = - ] && exec cat > "$0.txt"
[ -e "$0.txt" ] && exec cat "$0.txt"
echo "no crontab for you" >&2; exit 1
"""


@pytest.fixture
def crontab(cli, monkeypatch):
    """The file that a stand-in `crontab` keeps, so that the real one is never touched."""
    cli.write({"bin/crontab": STAND_IN, "a.yaml": DAILY, "b.yaml": DAILY})
    (cli.path / "bin/crontab").chmod(0o755)
    monkeypatch.setenv("PATH", f"{cli.path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return cli.path / "bin/crontab.txt"


def test_the_cron_command_runs_in_an_empty_environment(cli):
    cli.write({f"{AWKWARD}/m.yaml": DAILY + "params: {t: a}\ntitle: ${t}", f"{AWKWARD}/b.csv": B})
    command = cli("schedule", f"{AWKWARD}/m.yaml", "--set", "t=5% $(id)").stdout.split(" ", 5)[5]
    assert not re.search(r"(?<!\\)%|\\\\", command)
    subprocess.run(["env", "-i", "/bin/sh", "-c", command.replace("\\%", "%")], cwd="/", check=True)
    assert '"title": "5% $(id)"' in (cli.path / AWKWARD / "outputs/m/results.json").read_text(encoding="utf-8")
    assert "Report: " in (cli.path / AWKWARD / "outputs/m.log").read_text(encoding="utf-8")


def test_install_and_remove_are_idempotent_and_keep_other_lines(cli, crontab):
    crontab.write_bytes(others := b"MAILTO=me\n\n# caf\xe9\r\n1 2 * * * backup\n")
    for name in ("a.yaml", "b.yaml", "a.yaml"):
        assert cli("schedule", name, "--install").code == 0
    cli.write({"a.yaml": DAILY.replace("0 7", "5 9")})
    a, b = (cli("schedule", name, "--install").stdout.encode() for name in ("a.yaml", "b.yaml"))
    assert crontab.read_bytes() == others + a + b
    (cli.path / "a.yaml").unlink()
    assert [cli("schedule", "a.yaml", "--remove").code for _ in range(2)] == [0, 0]
    assert crontab.read_bytes() == others + b


def test_no_crontab_is_empty_but_an_unreadable_one_is_not(cli, crontab):
    line = cli("schedule", "a.yaml", "--install").stdout
    crontab.with_suffix(".broken").touch()
    done = cli("schedule", "b.yaml", "--install")
    assert (done.code, "permission denied" in done.stderr, crontab.read_text()) == (1, True, line)


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        (LINE, [], "say when to run"),
        (LINE + "schedule: 0 7 L * *", [], "five fields"),
        (LINE + "schedule: 0 0 7 * * *", [], "five fields"),
        (DAILY, ["--output", "a\n* * * * * b"], "line breaks"),
        (DAILY, ["--format", "github", "--output", "${{ github.token }}"], "misread"),
        (DAILY, ["--format", "github", "--output", "/"], "outside the repository"),
        (DAILY, ["--format", "systemd", "--install"], "only with cron"),
    ],
)
def test_refusals(cli, crontab, config, arguments, message):
    cli.write({"m.yaml": config})
    done = cli("schedule", "m.yaml", *arguments)
    assert (done.code, done.stdout, message in done.stderr) == (2, "", True)


def test_secrets_need_not_be_set_and_are_never_printed(cli):
    cli.write({"m.yaml": MONTHLY + "notify: {urls: ['${env:HOOK}', '${env:ABSENT}']}"})
    for form in ("cron", "systemd", "github"):
        done = cli("schedule", "m.yaml", "--format", form, env={"HOOK": "json://hunter2@127.0.0.1"})
        assert (done.code, "ABSENT and HOOK" in done.stderr, "hunter2" in done.stdout) == (0, True, False)


def test_systemd_accepts_the_units(cli):
    require(shutil.which("systemd-analyze"), "systemd is not installed")
    cli.write({f"{AWKWARD}/my 100%.yaml": DAILY})
    text = cli("schedule", f"{AWKWARD}/my 100%.yaml", "--format", "systemd").stdout
    _, *parts = re.split(r"# ~/.config/systemd/user/(.*)\n", text)
    cli.write(dict(zip(parts[::2], parts[1::2], strict=True)))
    done = subprocess.run(["systemd-analyze", "verify", *parts[::2]], cwd=cli.path, capture_output=True, text=True)
    assert (done.returncode, "mlrflow" in done.stderr) == (0, False), done.stderr
    assert '100%% \\"$$HOME\\"' in text


@pytest.mark.parametrize("when", ["0 7 3 * *", "30 6 1,15 * mon", "0 9 */2 * 5-7", "*/20 8-9 * jan,JUL 0"])
def test_the_timer_fires_when_cron_would(cli, when):
    require(shutil.which("systemd-analyze"), "systemd is not installed")
    cli.write({"m.yaml": LINE + f"schedule: '{when}'"})
    calendars = re.findall("OnCalendar=(.*)", cli("schedule", "m.yaml", "--format", "systemd").stdout)
    command = ["systemd-analyze", "calendar", "--iterations=20", "--base-time=2030-01-01 00:00:00", *calendars]
    listed = subprocess.check_output(command, text=True, env=os.environ | {"TZ": "UTC"})
    times = sorted(set(re.findall(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC", listed)))
    assert times[:20] == list(map(str, islice(CronSim(when, datetime(2030, 1, 1)), 20)))


def test_the_workflow_passes_actionlint(cli):
    require(shutil.which("actionlint"), "actionlint is not installed")
    config = MONTHLY + "schedule: 0 7 * * 6-7\nnotify: {urls: '${env:HOOK}'}"
    cli.write({f"{AWKWARD}/m.yaml": config, ".git/HEAD": ""})
    text = cli("schedule", f"{AWKWARD}/m.yaml", "--format", "github").stdout
    done = subprocess.run(["actionlint", "-shellcheck=", "-"], input=text, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout
    install, run = (step for step in yaml.safe_load(text)["jobs"]["report"]["steps"][2:4])
    assert "mlrflow[all] @ " in install["run"]
    assert run["env"] == {"HOOK": "${{ secrets.HOOK }}"}
    echoed = subprocess.check_output(["sh", "-c", 'mlrflow() { printf %s "$2"; }; ' + run["run"]], encoding="utf-8")
    assert echoed == f"./{AWKWARD}/m.yaml"


def test_a_variable_inside_a_masked_address_is_passed_on(cli):
    config = DAILY.replace("b.csv", "'https://a.example/b.csv?key=${env:KEY}'")
    cli.write({"m.yaml": config + "notify: {urls: 'json://127.0.0.1/${env:HOOK}'}", ".git/HEAD": ""})
    steps = yaml.safe_load(cli("schedule", "m.yaml", "--format", "github").stdout)["jobs"]["report"]["steps"]
    assert list(steps[3]["env"]) == ["HOOK", "KEY"]


@pytest.mark.parametrize(
    "zone", ["UTC", "America/Los_Angeles", "America/Denver", "America/Anchorage", "Pacific/Auckland"]
)
def test_the_default_hour_gives_each_day_once(cli, zone):
    cli.write({"m.yaml": MONTHLY.replace("every: month", f"every: day, timezone: {zone}"), ".git/HEAD": ""})
    done = cli("schedule", "m.yaml", "--format", "github")
    runs = islice(CronSim(re.search('cron: "(.*)"', done.stdout)[1], datetime(2027, 1, 1, tzinfo=UTC)), 365)
    days = [run.astimezone(ZoneInfo(zone)).toordinal() for run in runs]
    assert (days, done.stderr) == (list(range(days[0], days[0] + 365)), "")


def test_a_chosen_hour_that_would_skip_a_day_is_warned_of(cli):
    config = MONTHLY.replace("every: month", "every: day, timezone: America/Los_Angeles") + "schedule: 0 7 * * *"
    cli.write({"m.yaml": config, ".git/HEAD": ""})
    assert "would be skipped" in cli("schedule", "m.yaml", "--format", "github").stderr


@pytest.mark.parametrize("ignored", ["", "outputs/", "*.md"])
def test_the_workflow_pushes_its_results(cli, ignored):
    require(shutil.which("git"), "git is not installed")

    def shell(script):
        return subprocess.check_output(["bash", "-ec", script], cwd=cli.path / "clone", text=True)

    cli.write({"clone/m.yaml": MONTHLY, "clone/months.csv": months([2, 2]), "clone/.gitignore": ignored})
    cli("run", "clone/m.yaml", "--period", "2020-01")
    shell("""
        git init -q --bare -b main ../origin; git init -q -b main; git config user.name a; git config user.email a@b
        git add -A; git commit -qm first; git remote add origin ../origin
        git commit -q --allow-empty -m meanwhile; git push -qu origin main; git reset -q HEAD~
    """)
    steps = yaml.safe_load(cli("schedule", "clone/m.yaml", "--format", "github").stdout)["jobs"]["report"]["steps"]
    cli("run", "clone/m.yaml", "--period", "2020-02")
    for _ in range(2):
        shell(steps[-1]["run"])
    pushed = shell("git -C ../origin ls-tree -r --name-only main").split()
    assert {"outputs/m/2020-02/results.json", "outputs/m/2020-02/lock.json"} <= set(pushed)
    assert ("outputs/m/2020-02/report.md" in pushed) == (not ignored)
    assert shell("git -C ../origin rev-list --count main; git diff HEAD") == "3\n"
