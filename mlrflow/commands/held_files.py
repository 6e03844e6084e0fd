"""A period's run also changes the index and its neighbours' links. If it cannot, it stops before it writes at all."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from mlrflow.config.calendar import Span
from mlrflow.record.moves import check_free
from mlrflow.record.publish import listed_files, refuse_foreign
from mlrflow.record.stored import INDEX, LOCK

_INDEX_PAGES = {"html": "index.html", "markdown": "index.md"}


def check_shared_files(home: Path, stored: Sequence[Span], planned: Sequence[Span], formats: Collection[str]) -> None:
    """Both lists are oldest first."""
    ours, index = listed_files(home / INDEX), [INDEX, *(name for form, name in _INDEX_PAGES.items() if form in formats)]
    refuse_foreign(home, [name for name in index if name not in ours and os.path.lexists(home / name)])
    earlier, later = [one for one in stored if one < planned[0]], [one for one in stored if one > planned[-1]]
    pages = [
        f"{span.label}/{name}"
        for span in (*earlier[-1:], *later[:1])
        for name in listed_files(home / span.label / LOCK)
        if name.endswith(("report.html", "report.md"))
    ]
    check_free(home, sorted([*ours, *pages]))
