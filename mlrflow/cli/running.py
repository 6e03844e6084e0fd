"""What `run` says while it works, and whom it tells."""

from contextlib import closing
from pathlib import Path

from mlrflow.cli.progress import Meter
from mlrflow.cli.terminal import DIFFERS, Status, say, warn
from mlrflow.commands.notify import Notifier
from mlrflow.commands.run import FinishedRun, outcomes
from mlrflow.config import Project
from mlrflow.record.publish import listed_files
from mlrflow.record.stored import INDEX, LOCK
from mlrflow.report import terminal
from mlrflow.report.words.numbers import count

_MOST_CAUTIONS = 5
_PAGES = ("report.html", "report.md", "report.docx")


def run_aloud(project: Project, output: Path | None, period: str | None, strict: bool, status: Status) -> Path | None:
    """Returns the page to open. A backfill sends one notification, not one for each period."""
    notifier, pages = Notifier(project), []
    with (
        status.attempt(project.redact, notifier.failed),
        Meter() as meter,
        closing(outcomes(project, output=output, period=period, progress=meter, remark=warn)) as found,
    ):
        for finished in found:
            meter.clear()
            pages.append(_page(finished.folder))
            alerts = _tell(finished, pages[-1], strict)
            notifier.finished(finished.results, alerts)
            status.note(DIFFERS if alerts else 0)
    for problem in notifier.send():
        warn(problem)
    if len(pages) > 1:
        pages.append(_page(project.output_folder(output), ("index.html", "index.md"), INDEX))
        say(f"Index: {_shown(pages[-1])}")
    return pages[-1] if pages else None


def _tell(finished: FinishedRun, page: Path, strict: bool) -> int:
    """Returns how many things make the run exit 3."""
    results = finished.results
    summary, period = terminal.summary(results), f"{results.period}: " if results.period else ""
    cautions, alerts = ([period + line for line in lines(results)] for lines in (terminal.cautions, terminal.alerts))
    say(f"{summary.rstrip()}\nReport: {_shown(page)}")
    shown = cautions if len(cautions) <= _MOST_CAUTIONS else cautions[: _MOST_CAUTIONS - 1]
    warn("\n".join(shown))
    if len(shown) < len(cautions):
        warn(f"the report has {count(len(cautions) - len(shown), 'more caution')}.")
    warn("\n".join(alerts), "alert")
    return len(alerts + cautions if strict else alerts)


def _page(folder: Path, names: tuple[str, ...] = _PAGES, manifest: str = LOCK) -> Path:
    ours = listed_files(folder / manifest)
    return next((folder / name for name in names if name in ours), folder)


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
