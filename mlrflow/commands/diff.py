"""`diff`: the same comparison as `verify` gives, for runs that are already stored in folders or in git."""

import os
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from mlrflow.errors import ConfigError, DataError
from mlrflow.record.run_diff import RunDiff, compare
from mlrflow.record.stored import LOCK, RESULTS, Record, decode, load_record

Runs = dict[str, Callable[[], Record]]  # by folder, relative to the place that was named


def diff(first: str, second: str) -> Iterator[tuple[str, RunDiff]]:
    """Runs are paired by their path. A bare revision is read at the other side's folder, or else at this one."""
    old, new = _runs(first, second), _runs(second, first)
    for name in sorted(old | new):
        subject = f"{first} -> {second}" if name == "." else name
        if name in old and name in new:
            yield subject, compare(old[name](), new[name]())
        else:
            yield subject, RunDiff(f"only in {first if name in old else second}")


def _runs(place: str, other: str) -> Runs:
    folder = _folder(place)
    runs = _on_disk(folder) if folder else _in_git(place, None if ":" in place else _folder(other))
    if not runs:
        raise DataError(f"{place} holds no {RESULTS} with a {LOCK} beside it.")
    return runs


def _folder(place: str) -> Path | None:
    path = Path(place)
    return path if path.is_dir() else path.parent if path.name in (RESULTS, LOCK) and path.is_file() else None


def _on_disk(root: Path) -> Runs:
    folders = (path.parent.relative_to(root) for path in root.rglob(RESULTS) if path.with_name(LOCK).exists())
    shown = (folder for folder in folders if not any(part.endswith(".mlrflow") for part in folder.parts))
    return {folder.as_posix(): partial(load_record, root / folder) for folder in shown}


def _in_git(place: str, within: Path | None) -> Runs:
    def git(*arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=within, capture_output=True, check=False)
        except FileNotFoundError:
            raise ConfigError(f"{place} is not a folder, and git is not installed to read it as a revision.") from None
        if done.returncode:
            reason = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise ConfigError(f"{place} is neither a folder nor a git revision with these outputs ({reason}).")
        return done.stdout

    def record(folder: PurePosixPath) -> Record:
        files = (folder / RESULTS, folder / LOCK)
        return Record(*(decode(git("cat-file", "blob", blobs[file]), place / file) for file in files))

    tree = place if ":" in place else f"{place}:./"
    listed = os.fsdecode(git("ls-tree", "-rz", "--full-tree", "--end-of-options", tree))
    entries = (entry.split("\t", 1) for entry in listed.split("\0") if entry)
    blobs = {PurePosixPath(name): about.split()[2] for about, name in entries}
    folders = (path.parent for path in blobs if path.name == RESULTS and path.with_name(LOCK) in blobs)
    return {str(folder): partial(record, folder) for folder in folders}
