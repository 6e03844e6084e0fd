"""Word of a run, sent through Apprise."""

import logging
import re
from dataclasses import dataclass, field
from typing import Any

from mlrflow.config import Project
from mlrflow.config.schema import Event
from mlrflow.errors import ConfigError

_HEADLINES: dict[Event, str] = {"failure": "failed", "alert": "needs attention", "success": "is ready"}
_MOST_ALERTS = 20
_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")  # such as @everyone and <!channel>, which chat services act on


def recipients(project: Project) -> list[Any]:
    """One Apprise object for each address. Addresses are secret, so messages give their positions."""
    if not project.config.notify:
        return []
    try:
        import apprise
    except ImportError:
        with project.at("notify"):
            raise ConfigError("notifications need another package: pip install 'mlrflow[notify]'") from None
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)  # its log lines can hold an address
    found = []
    for position, url in enumerate(project.config.notify.urls):
        found.append(recipient := apprise.Apprise())
        if not recipient.add([url]):
            with project.at("notify", "urls", position):
                raise ConfigError("Apprise does not understand this address. Its documentation lists the forms.")
    return found


def _inert(text: str) -> str:
    return _MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


@dataclass
class Notifier:
    """Gathers what happened to one config, for one message."""

    project: Project
    summary: str = ""
    alerts: list[str] = field(default_factory=list)
    failure: str = ""

    def finished(self, summary: str, alerts: list[str]) -> None:
        self.summary = summary
        self.alerts += alerts

    def failed(self, message: str) -> None:
        self.failure = message

    def send(self) -> list[str]:
        """Returns what went wrong, since the report is already in place and the run stands."""
        when = self.project.config.notify.when if self.project.config.notify else []
        happened = {"failure": self.failure, "alert": self.alerts, "success": not self.failure}
        if not any(happened[event] for event in when):
            return []
        event = next(event for event in _HEADLINES if happened[event])
        title = f"{self.project.config.title or self.project.name} {_HEADLINES[event]}"
        more = [f"and {len(self.alerts) - _MOST_ALERTS} more"] if len(self.alerts) > _MOST_ALERTS else []
        parts = self.failure, "\n".join(self.alerts[:_MOST_ALERTS] + more), self.summary
        body, kind = "\n\n".join(filter(None, parts)), "warning" if event == "alert" else event
        try:
            sent = [
                one.notify(_inert(body), _inert(title), kind, body_format="text") for one in recipients(self.project)
            ]
        except ConfigError as error:
            return [f"no notification was sent: {error}"]
        where = self.project.document.where("notify", "urls")
        return [f"{where}: the notification to address {at} failed." for at, ok in enumerate(sent, 1) if not ok]
