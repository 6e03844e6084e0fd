"""Chooses the reader for a source."""

import glob
import re
from importlib import import_module
from pathlib import Path, PurePath

from mlrflow.config import Project, Source
from mlrflow.data.readers.base import Reader, reading
from mlrflow.data.readers.files import PACKED, WEB_PAGE, File, FileReader
from mlrflow.data.readers.parts import PartsReader
from mlrflow.data.readers.snapshots import find_snapshot
from mlrflow.data.store import Scratch
from mlrflow.errors import ConfigError, DataError, listing, suggest

_FORMATS = {  # the reader, the first bytes of such a file, and its usual suffixes
    "csv": ("delimited.DelimitedReader", (), ".csv .tsv .tab .txt .dat .psv"),
    "excel": ("workbook.WorkbookReader", (b"PK\3\4", b"\xd0\xcf\x11\xe0"), ".xlsx .xlsm .xlsb .xls .ods"),
    "parquet": ("parquet.ParquetReader", (b"PAR1\x15",), ".parquet .pq"),
    "feather": ("arrow.FeatherReader", (b"ARROW1\0",), ".feather .arrow .ipc"),
    "jsonl": ("json_lines.JsonLinesReader", (b'{"',), ".jsonl .ndjson .json"),
    "spss": ("spss_stata_sas.SpssReader", (b"$FL2", b"$FL3"), ".sav .zsav .por"),
    "stata": ("spss_stata_sas.StataReader", (b"<stata_dta>",), ".dta"),
    "sas": ("spss_stata_sas.SasReader", (b"HEADER RECORD***",), ".sas7bdat .xpt"),
}
_BY_SUFFIX = {suffix: name for name, (_, _, suffixes) in _FORMATS.items() for suffix in suffixes.split()}


def open_source(name: str, project: Project, scratch: Scratch, snapshots: Path | None) -> Reader:
    source = project.config.data[name]
    snapshot = find_snapshot(name, snapshots) if source.snapshot and snapshots else None
    if source.database is not None:
        from mlrflow.data.readers.database import open_database

        return open_database(source, project, scratch, snapshot)
    if source.url is not None:
        from mlrflow.data.readers.download import download

        reader: Reader = _open(download(source.url, source.sha256, scratch, snapshot), source)
    else:
        with reading(source.path or "", "a file"):
            reader = _open_path(source, project.folder, scratch)
    if source.sha256 and reader.sha256() != source.sha256.lower():
        raise DataError(f"{reader.label} has changed: its `sha256` is {reader.sha256()}, not {source.sha256}.")
    return reader


def _open(file: File, source: Source) -> FileReader:
    file = file.unpacked()
    head = file.head(1024)
    if WEB_PAGE.match(head):
        raise DataError(f"{file.label} is a web page or XML, not data. Give the file itself, as CSV or a workbook.")
    if head.startswith(b"SQLite format 3"):
        raise ConfigError(f"{file.label} is a SQLite database. Give it as `database`, with a `table` or a `query`.")
    by_content = (name for name, (_, starts, _) in _FORMATS.items() if head.startswith(starts))
    by_name = _BY_SUFFIX.get(file.suffix, "csv")
    apparent = next(by_content, "csv" if by_name == "excel" else by_name)  # many programs export text as .xls
    module, reader = _FORMATS[source.format or apparent][0].split(".")
    try:
        return getattr(import_module(f"mlrflow.data.readers.{module}"), reader)(file, source)
    except ModuleNotFoundError as error:
        extra = "mlrflow[stats]" if module == "spss_stata_sas" else error.name
        raise ConfigError(f"reading {file.label} needs another package: pip install '{extra}'") from None


def _open_path(source: Source, folder: Path, scratch: Scratch) -> Reader:
    given = Path(source.path or "").expanduser()
    path, label = folder / given, given.name if given.is_absolute() else given.as_posix()
    if path.is_file():
        return _open(File(label, path.name, path, path, scratch), source)
    root, parts = _parts(path, folder, given)
    if not parts:
        nearby = glob.glob("*", root_dir=path.parent)  # noqa: PTH207
        absent = f"does not exist. Paths are relative to the config.{suggest(path.name, nearby)}"
        raise DataError(f"{source.path} {'holds no data files.' if path.is_dir() else absent}")
    readers = [_open(File(part.as_posix(), part.name, root / part, root / part, scratch), source) for part in parts]
    if len({type(reader) for reader in readers}) > 1:
        suffixes = listing(sorted({reader.file.suffix for reader in readers}))
        raise DataError(f"{label} holds files of several formats ({suffixes}). Choose with a pattern such as *.csv.")
    return PartsReader(label, readers)


def _parts(path: Path, folder: Path, given: Path) -> tuple[Path, list[Path]]:
    """The files of a folder or a pattern, in natural order, relative to the folder that they have in common."""
    fixed = next((index for index, part in enumerate(given.parts) if re.search(r"[*?[]", part)), len(given.parts))
    is_folder = path.is_dir()
    root = path if is_folder else folder.joinpath(*given.parts[:fixed])
    pattern = "**/*" if is_folder else "/".join(given.parts[fixed:])
    found = [Path(name) for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    found = [part for part in found if (root / part).is_file() and not part.name.startswith("~$")]
    if is_folder:
        found = [part for part in found if _is_data(part)]
    return root, sorted(found, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), part.as_posix()))


def _is_data(part: PurePath) -> bool:
    """Not a README, nor a marker such as _SUCCESS."""
    known = part.suffix.lower() in _BY_SUFFIX or part.suffix.lower() in PACKED
    return known and not any(name.lower().startswith(("_", "readme")) for name in part.parts)
