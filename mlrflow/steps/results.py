"""Everything that one run found, and its form in results.json."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from mlrflow.config import Project
from mlrflow.steps.base import HIDDEN, INLINE
from mlrflow.steps.change import Change
from mlrflow.steps.checks import CheckResult
from mlrflow.steps.compare_performance import Comparison
from mlrflow.steps.describe import Description
from mlrflow.steps.model import ModelResult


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

    @cached_property
    def stored(self) -> dict[str, Any]:
        return plain(self)


def plain(value: Any) -> Any:
    """Dicts, lists and scalars that strict JSON can hold. An undefined number is None; an absent part has no key."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True)
    stored: dict[str, Any] = {}
    for name, inline in _stored_fields(value.__class__):
        if (item := getattr(value, name)) is not None:
            if inline:
                stored |= plain(item)
            else:
                stored[name] = plain(item)
    return stored


@cache
def _stored_fields(kind: Any) -> list[tuple[str, bool]]:
    assert is_dataclass(kind)
    return [(one.name, one.metadata == INLINE) for one in fields(kind) if one.metadata != HIDDEN]
