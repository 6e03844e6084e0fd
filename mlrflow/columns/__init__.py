"""Typed columns in blocks of rows, and the evaluation of expressions on them."""

from mlrflow.columns.block import Array, Block, Column, Kind, level_name, sort_levels
from mlrflow.columns.evaluate import evaluate
from mlrflow.columns.moments import Moments, next_summary, with_summary

__all__ = [
    "Array",
    "Block",
    "Column",
    "Kind",
    "Moments",
    "evaluate",
    "level_name",
    "next_summary",
    "sort_levels",
    "with_summary",
]
