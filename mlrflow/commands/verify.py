"""`verify`: recompute what is stored, compare, and write nothing."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mlrflow.commands.calendar import span_of, spans_asked
from mlrflow.commands.environment import UNSET, load_without_secrets
from mlrflow.commands.periods import as_period, recurrence_of, stored_spans
from mlrflow.commands.run import analyse_publicly, record_of
from mlrflow.config import Project, load_project
from mlrflow.config.secrets import MASK
from mlrflow.data import Catalog, Workers
from mlrflow.data.readers.snapshots import find_snapshot
from mlrflow.engine.workers import Progress
from mlrflow.errors import DataError
from mlrflow.record.run_diff import RunDiff, compare
from mlrflow.record.stored import RESULTS, SNAPSHOTS, Record, load, load_record
from mlrflow.runner import Period, open_workers


def stored_runs(project: Project, output: Path | None, asked: str | None) -> list[Path]:
    """The folders to verify: by default, every stored period. Here `latest` is the newest of those."""
    home = project.output_folder(output)
    if not (recurrence := recurrence_of(project, asked)):
        folders = [home]
    elif stored := stored_spans(home, recurrence.every):
        spans = stored if asked is None else spans_asked(asked, recurrence.every, lambda: stored[-1])
        folders = [home / span.label for span in [span for span in spans if span in stored] or spans[:1]]
    else:
        raise DataError(f"{home} holds the results of no period. Run the config first, or give --output.")
    if not (folders[0] / RESULTS).exists():
        raise DataError(f"{folders[0] / RESULTS} does not exist. Run the config first, or give --output.")
    return folders


class Verifier(ExitStack):
    """Verifies the runs of one config. Sources stay open between those that have the same settings."""

    def __init__(self, path: Path, settings: Mapping[str, Any], progress: Progress) -> None:
        super().__init__()
        self._path, self._settings, self._progress = path, settings, progress
        self._opened: tuple[object, Project, Catalog, Workers] | None = None

    def verify(self, project: Project, folder: Path) -> RunDiff:
        """The stored run's `--set` values apply again, unless they were masked or are overridden."""
        stored = load_record(folder)
        given = {name: value for name, value in stored.lock["set"].items() if name not in self._settings}
        masked = [name for name, value in given.items() if MASK in str(value)]
        again = {name: given[name] for name in given if name in project.config.params and name not in masked}
        snapshots = folder / SNAPSHOTS if (folder / SNAPSHOTS).is_dir() else None
        project, catalog, workers = self._open({**again, **self._settings}, snapshots)
        period = _period(project, folder, stored)
        difference = compare(stored, record_of(analyse_publicly(project, catalog, workers, period), period))
        notes = [
            *(f"with the stored --set {name}={value}" for name, value in again.items()),
            *(f"the stored --set {name} is a secret or an absolute path, so give it again" for name in masked),
            *(f"'{name}' was read from its snapshot" for name in _snapshotted(project, snapshots)),
        ]
        return RunDiff(difference.verdict, [*notes, *difference.details])

    def _open(self, settings: dict[str, Any], snapshots: Path | None) -> tuple[Project, Catalog, Workers]:
        if not self._opened or self._opened[0] != (settings, snapshots):
            self.close()
            self._opened, project = None, _load(self._path, settings, snapshots)
            workers = self.enter_context(open_workers(project, self._progress))
            catalog = self.enter_context(Catalog(project, workers, snapshots=snapshots))
            self._opened = (settings, snapshots), project, catalog, workers
        return self._opened[1:]


def _snapshotted(project: Project, snapshots: Path | None) -> list[str]:
    sources = project.config.data.items()
    return [name for name, source in sources if source.snapshot and snapshots and find_snapshot(name, snapshots)]


def _load(path: Path, settings: Mapping[str, Any], snapshots: Path | None) -> Project:
    """The secrets of notifications, and of a source that has a snapshot, need not be set."""
    project = load_without_secrets(path, settings)
    unused: Any = {"notify": True, "data": {name: {"database", "url"} for name in _snapshotted(project, snapshots)}}
    needs_more = UNSET in repr(project.config.model_dump(exclude=unused))
    return load_project(path, settings) if needs_more else project


def _period(project: Project, folder: Path, stored: Record) -> Period | None:
    """Tested against the same period as before, even if one between them has been filled in since."""
    if not project.config.period:
        return None
    every, against = project.config.period.every, stored.lock.get("previous")
    previous = load(folder.parent / span_of(against["period"], every).label / RESULTS) if against else None
    return as_period(span_of(folder.name, every), previous)
