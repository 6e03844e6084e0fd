"""A period's run also changes the index and its neighbours' links. If it cannot, it stops before it writes at all."""

from collections.abc import Sequence
from pathlib import Path

from mlrflow.config.calendar import Span
from mlrflow.record.moves import check_free
from mlrflow.record.publish import listed_files
from mlrflow.record.stored import INDEX, LOCK


def check_shared_files(home: Path, stored: Sequence[Span], planned: Sequence[Span]) -> None:
    """Both lists are oldest first."""
    earlier, later = [one for one in stored if one < planned[0]], [one for one in stored if one > planned[-1]]
    pages = [
        f"{span.label}/{name}"
        for span in (*earlier[-1:], *later[:1])
        for name in listed_files(home / span.label / LOCK)
        if name.endswith(("report.html", "report.md"))
    ]
    check_free(home, sorted([*listed_files(home / INDEX), *pages]))
