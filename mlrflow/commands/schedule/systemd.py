"""A user service and its timer."""

from collections.abc import Iterable

from mlrflow.commands.schedule.job import Job

_WEEKDAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_UNITS = """\
# ~/.config/systemd/user/{name}.service
[Unit]
Description=Report {name}

[Service]
Type=oneshot
{secrets}ExecStart={command}

# ~/.config/systemd/user/{name}.timer
[Unit]
Description=Schedule of {name}

[Timer]
{calendars}
Persistent=true

[Install]
WantedBy=timers.target

# To start it: systemctl --user daemon-reload && systemctl --user enable --now {name}.timer
# To run while logged out: loginctl enable-linger
# Its log: journalctl --user -u {name}"""


def systemd_units(job: Job) -> str:
    program, *arguments = job.command()
    secrets = f"EnvironmentFile=%h/.config/mlrflow/{job.name}.env\n" if job.project.environment_names else ""
    return _UNITS.format(
        name=job.name,
        secrets=secrets,
        command=" ".join(map(_quoted, [program, *(argument.replace("$", "$$") for argument in arguments)])),
        calendars="\n".join(f"OnCalendar={calendar}" for calendar in _calendars(job)),
    )


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _calendars(job: Job) -> list[str]:
    """Given both days of the month and weekdays, cron fires on either and systemd on both, so that takes two lines."""
    cron, when = job.cron, job.when
    time = f"{_listed(cron.hours, 24)}:{_listed(cron.minutes, 60)}:00"
    months, days = _listed(cron.months, 12), _listed(cron.days, 31)
    weekdays = ",".join(_WEEKDAYS[day] for day in job.weekdays) + " " if len(job.weekdays) < 7 else ""
    if when[2].startswith("*") or when[4].startswith("*"):
        return [f"{weekdays}*-{months}-{days} {time}"]
    return [f"*-{months}-{days} {time}", f"{weekdays}*-{months}-* {time}"]


def _listed(values: Iterable[int], possible: int) -> str:
    chosen = sorted(values)
    return "*" if len(chosen) == possible else ",".join(f"{value:02}" for value in chosen)
