"""Where the extract of a database or a URL is kept."""

import glob
from pathlib import Path
from urllib.parse import quote

from mlrflow.data.readers.base import Reader
from mlrflow.errors import OutputError


def _stem(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def find_snapshot(name: str, folder: Path) -> Path | None:
    return min(folder.glob(glob.escape(_stem(name)) + ".*"), default=None)


def save_snapshot(reader: Reader, name: str, folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return reader.save(folder / _stem(name))
    except OSError as error:
        raise OutputError(f"cannot write the snapshot of '{name}': {error.strerror or error}.") from None
