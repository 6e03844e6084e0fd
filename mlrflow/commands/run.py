"""`run`: analyse, render and put in place, once or for each period."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from mlrflow import report
from mlrflow.commands.calendar import Span
from mlrflow.commands.periods import as_period, check_fresh, choose, recurrence_of, stored_spans
from mlrflow.config import Project
from mlrflow.config.schema import Period as Recurrence
from mlrflow.data import Catalog, Table, Workers
from mlrflow.data.readers.sources import input_files
from mlrflow.engine.workers import Progress, quietly
from mlrflow.errors import DataError, ModelError, listing
from mlrflow.record.lock import make_lock
from mlrflow.record.publish import publish
from mlrflow.record.stored import INDEX, LOCK, RESULTS, SNAPSHOTS, Json, Record, encode, load
from mlrflow.record.workspace import claim
from mlrflow.results import Results
from mlrflow.runner import Period, analyse, open_workers

_NO_FRAMES: Mapping[str, Any] = MappingProxyType({})
_MOST_FAILURES = 5
_INDEXED = ("period", "title", "checks", "changes")
_INDEXED_BY_MODEL = ("formula", "n", "coefficients", "performance")


@dataclass(frozen=True)
class FinishedRun:
    results: Results
    folder: Path  # where its files are, or would be


def run_project(project: Project, **options: Any) -> list[FinishedRun]:
    """All of `outcomes` at once."""
    return list(outcomes(project, **options))


def outcomes(
    project: Project,
    *,
    output: Path | None = None,
    period: str | None = None,
    frames: Mapping[str, Any] = _NO_FRAMES,
    progress: Progress = quietly,
    write: bool = True,
) -> Generator[FinishedRun, None, None]:
    """One for each period, oldest first, or just one. Sources stay open, and other runs wait, until the last."""
    home, recurrence = project.output_folder(output), recurrence_of(project, period)
    with project.redacting(), ExitStack() as stack:
        waiting = f"Waiting for another run of {project.name}"
        aside = stack.enter_context(claim(home, lambda: progress(waiting, 0, None))) if write else None
        workers = stack.enter_context(open_workers(project, progress))
        run = _Run(project, stack.enter_context(Catalog(project, workers, frames)), workers, home, aside, frames)
        if recurrence:
            yield from run.periods(recurrence, period, progress)
        else:
            results = analyse_publicly(project, run.catalog, workers, None)
            run.keep(results, None, home)
            yield FinishedRun(results, home)


def analyse_publicly(project: Project, catalog: Catalog, workers: Workers, period: Period | None) -> Results:
    """Only the catalog holds the config's secrets, so no step or report can print one."""
    results = analyse(project.public, catalog, workers, period)
    checks = [replace(one, require=project.secrets.as_written(one.require)) for one in results.checks]
    return replace(results, checks=checks)


def record_of(results: Results, period: Period | None) -> Record:
    return Record(results.stored, make_lock(results.project, _tables(results), period.previous if period else None))


def _tables(results: Results) -> dict[str, Table]:
    """Every source that was read, to be fitted or to be scored."""
    scored = {model.scores.source: model.scores.table for model in results.models.values() if model.scores}
    return scored | {name: description.table for name, description in results.data.items()}


@dataclass(frozen=True)
class _Run:
    project: Project
    catalog: Catalog
    workers: Workers
    home: Path
    aside: Path | None  # None if nothing is to be written
    frames: Mapping[str, Any]

    def periods(self, recurrence: Recurrence, asked: str | None, progress: Progress) -> Iterator[FinishedRun]:
        """A period that fails does not stop the later ones; the failures are raised together at the end."""
        spans, stored = choose(self.project, recurrence, self.catalog, asked), stored_spans(self.home, recurrence.every)
        last: dict[Span, Json] = {}
        failures: dict[str, list[str]] = {}
        try:
            for done, span in enumerate(spans, 1):
                earlier = max((one for one in (*stored, *last) if one < span), default=None)
                previous = (last.get(earlier) or self._stored(earlier)) if earlier and recurrence.changes else None
                period, folder = as_period(span, previous), self.home / span.label
                try:
                    results = analyse_publicly(self.project, self.catalog, self.workers, period)
                    for description in results.data.values():
                        check_fresh(self.project, recurrence, description.table, span, asked)
                except (DataError, ModelError) as error:
                    if len(spans) == 1:
                        raise
                    failures.setdefault(str(error), []).append(span.label)
                    continue
                last = {span: self.keep(results, period, folder).results}
                progress("Periods", done, len(spans))
                yield FinishedRun(results, folder)
        finally:
            if last:
                self._index(recurrence)
        if failures:
            raise DataError(_failed(failures))

    def keep(self, results: Results, period: Period | None, folder: Path) -> Record:
        def snapshots(staged: Path) -> None:
            for name in _tables(results):
                if self.project.config.data[name].snapshot and name not in self.frames:
                    self.catalog.save_snapshot(name, staged / SNAPSHOTS)

        record = record_of(results, period)
        if self.aside:
            files = {**report.render(results), RESULTS: encode(record.results)}
            publish(folder, files, (LOCK, record.lock), self.aside, snapshots, self._inputs)
        return record

    def _index(self, recurrence: Recurrence) -> None:
        if self.aside:
            periods = {span.label: _brief(self._stored(span)) for span in stored_spans(self.home, recurrence.every)}
            files = report.render_index(self.project, periods)
            publish(self.home, files, (INDEX, {"periods": list(periods)}), self.aside, inputs=self._inputs)

    @cached_property
    def _inputs(self) -> list[Path]:
        return list(input_files(self.project))

    def _stored(self, span: Span) -> Json:
        return load(self.home / span.label / RESULTS)


def _failed(failures: Mapping[str, list[str]]) -> str:
    """The newest few messages, each with its periods."""
    lines = [f"{listing(labels)}: {message}" for message, labels in failures.items()]
    rest = [label for labels in list(failures.values())[:-_MOST_FAILURES] for label in labels]
    return "\n".join(([f"{listing(rest)} failed too."] if rest else []) + lines[-_MOST_FAILURES:])


def _brief(results: Json) -> Json:
    """As much of a period's results as the index shows."""
    models = {name: _only(model, _INDEXED_BY_MODEL) for name, model in results["models"].items()}
    return _only(results, _INDEXED) | {"models": models}


def _only(content: Json, keys: tuple[str, ...]) -> Json:
    return {key: content[key] for key in keys if key in content}
