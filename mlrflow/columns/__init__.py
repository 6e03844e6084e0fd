"""Typed columns in blocks of rows, and the evaluation of expressions on them."""

from mlrflow.columns.block import (
    EXACT,
    Array,
    Block,
    Column,
    Kind,
    Labelled,
    is_non_response,
    level_name,
    snapped,
    sort_levels,
)
from mlrflow.columns.evaluate import evaluate, fixed_values
from mlrflow.columns.moments import Moments, next_summary, with_summary

__all__ = [
    "EXACT",
    "Array",
    "Block",
    "Column",
    "Kind",
    "Labelled",
    "Moments",
    "evaluate",
    "fixed_values",
    "is_non_response",
    "level_name",
    "next_summary",
    "snapped",
    "sort_levels",
    "with_summary",
]
