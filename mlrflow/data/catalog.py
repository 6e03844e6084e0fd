"""A project's sources, opened when they are first needed and read once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from mlrflow.columns import Moments
from mlrflow.config import Project, Source, Variable
from mlrflow.data.build import build
from mlrflow.data.contract import check_expectations
from mlrflow.data.extract import Extract, extract
from mlrflow.data.names import Names, UnknownColumn, renamed
from mlrflow.data.plan import Plan, check_variables, make_plan
from mlrflow.data.readers.base import Reader
from mlrflow.data.readers.frames import FrameReader
from mlrflow.data.readers.snapshots import save_snapshot
from mlrflow.data.readers.sources import open_source
from mlrflow.data.required_columns import EPOCH, Needs, Window
from mlrflow.data.store import Scratch, Serial, Store
from mlrflow.data.table import Table, Workers
from mlrflow.errors import ConfigError

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_BARE = Source.model_construct()


class Catalog:
    """`frames` replace the locations of sources. `snapshots` is a folder that `save_snapshot` wrote to earlier."""

    def __init__(
        self, project: Project, workers: Workers, frames: Mapping[str, Any] = _NOTHING, snapshots: Path | None = None
    ) -> None:
        self._project, self._config = project, project.config
        self._frames, self._snapshots = frames, snapshots
        self._store, self._scratch = Store(workers), Scratch()
        self._readers: dict[str, Reader] = {}
        self._extracts: dict[str, list[Extract]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            for reader in self._readers.values():
                reader.close()
        finally:
            self._readers.clear()
            self._extracts.clear()
            self._scratch.close()

    def header(self, name: str) -> tuple[str, ...]:
        """Every column's name after `rename` and `derive`."""
        source, reader = self._config.data[name], self._reader(name)
        return tuple(dict.fromkeys([*renamed(reader.names, source.rename, reader.label), *source.derive]))

    def table(self, name: str, needs: Needs, window: Window | None = None) -> Table:
        reader = self._reader(name, window)
        plan = self._plan(name, reader, needs, dated=not needs.scoring)
        self._check_variables(name)
        selects = window if plan.request.clock and not reader.binds_period else None
        table = build(name, reader, self._extract(name, reader, plan), plan, selects, self._store, fingerprints=True)
        check_expectations(table, self._config.data[name].expect)
        return replace(table, cautions=tuple(map(self._project.redact, table.cautions)))

    def newest(self, name: str) -> datetime | None:
        """The newest value of the period's column."""
        if not (self._config.period and self._config.period.column):
            return None
        reader = self._reader(name, Window(datetime(1, 1, 2), datetime(9999, 12, 30)))
        found = next((one for one in self._extracts[name] if one.request.clock), None)
        if found is None:
            source = self._config.data[name].model_copy(update={"derive": {}, "filter": None, "id": None})
            period = self._config.period
            plan = make_plan(reader, source, self._config.variables, Needs(()), period.column, period.timezone)
            found = self._extract(name, reader, plan)
        span = sum(found.spans, Moments())
        return EPOCH + timedelta(milliseconds=round(span.max * 86_400_000)) if span.n else None

    def save_snapshot(self, name: str, folder: Path) -> Path:
        """Writes what the last `table` call read from a database or a URL."""
        return save_snapshot(self._reader(name), name, folder)

    def _reader(self, name: str, window: Window | None = None) -> Reader:
        if name not in self._readers:
            self._readers[name] = (
                FrameReader(self._frames[name], f"the data frame '{name}'")
                if name in self._frames
                else open_source(name, self._project, self._scratch, self._snapshots)
            )
        reader = self._readers[name]
        if window and reader.bind(window):
            self._extracts.pop(name, None)
        return reader

    def _plan(self, name: str, reader: Reader, needs: Needs, dated: bool) -> Plan:
        period, source = self._config.period, self._config.data[name]
        clock = period.column if period and dated else None
        if clock and reader.binds_period and not Names(self.header(name), name).find(clock):
            clock = None
        if period and dated and not (period.column or reader.binds_period):
            raise ConfigError(
                f"`period` needs the `column` of dates in {reader.label}, "
                "or a query that uses :period_start and :period_end."
            )
        zone = period.timezone if period else "UTC"
        try:
            return make_plan(reader, source, self._config.variables, needs, clock, zone)
        except UnknownColumn as error:
            above = reader.layout.above if reader.layout else ()
            for distance, row in enumerate(reversed(above), 2):
                if Names(row, name).find(error.column):
                    hint = (
                        f"It is in a row above those names. If the header begins there, give `header_rows: {distance}`."
                    )
                    raise UnknownColumn(f"{error} {hint}", error.column) from None
            raise

    def _extract(self, name: str, reader: Reader, plan: Plan) -> Extract:
        found = next((one for one in self._extracts[name] if one.request == plan.request), None)
        if found is None:
            self._extracts[name].append(found := extract(reader, plan.request, self._store))
        return found

    def _check_variables(self, name: str) -> None:
        """Other sources are opened only for an entry that this one does not account for."""
        own = Names(self.header(name), name)
        if others := [column for column in self._config.variables if not own.find(column)]:
            check_variables(others, [column for source in self._config.data for column in self.header(source)])


def frame_table(
    frame: Any,
    needs: Needs,
    variables: Mapping[str, Variable] = _NOTHING,
    workers: Workers | None = None,
    fingerprints: bool = False,
) -> Table:
    """A pandas or Polars frame as a table, with no config."""
    reader, store = FrameReader(frame, "the data frame"), Store(workers or Serial(), unlimited=True)
    check_variables(list(variables), reader.names)
    plan = make_plan(reader, _BARE, variables, needs, None, "UTC")
    return build("data", reader, extract(reader, plan.request, store), plan, None, store, fingerprints)
