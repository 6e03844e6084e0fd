"""Everything that one run found, and its form in results.json."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mlrflow.config import Project
from mlrflow.steps.change import Change
from mlrflow.steps.checks import CheckResult
from mlrflow.steps.compare_performance import Comparison
from mlrflow.steps.describe import Description
from mlrflow.steps.pipeline import ModelResult
from mlrflow.steps.table1 import Table1
from mlrflow.storing import HIDDEN, plain


@dataclass(frozen=True)
class Changes:
    against: str  # the previous period
    models: dict[str, Change]


@dataclass(frozen=True, eq=False)
class Results:
    project: Project = field(metadata=HIDDEN)
    title: str
    period: str | None
    data: dict[str, Description]
    models: dict[str, ModelResult]
    comparisons: dict[str, Comparison]
    checks: list[CheckResult]
    changes: Changes | None = None
    table1: Table1 | None = None
    primary: str = field(default="", metadata=HIDDEN)  # the model of the first screen

    @cached_property
    def stored(self) -> dict[str, Any]:
        return plain(self)
