"""Writes a set of files aside, then puts it in the place of the last set."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mlrflow.errors import DataError, OutputError
from mlrflow.record.exchange import offstage
from mlrflow.record.stored import Json, NewerFormat, encode, load
from mlrflow.record.workspace import writing

Content = bytes | Iterable[bytes]


def publish(
    folder: Path,
    files: Mapping[str, Content],
    manifest: tuple[str, Json],
    aside: Path,
    more: Callable[[Path], object] = lambda staged: None,
) -> None:
    """`manifest` is a JSON file that gains the list of files, from which the next run knows what it may remove.

    `more` adds files of its own to the folder that it is given.
    """
    staged, (manifest_name, content) = aside / "new", manifest
    with writing(folder):
        shutil.rmtree(aside, ignore_errors=True)
        staged.mkdir(parents=True)
        for name, chunks in files.items():
            _write(staged, name, chunks)
        more(staged)
        names = sorted(path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file())
        _write(staged, manifest_name, encode(content | {"files": names}))
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)
            return
        stale = _listed(folder / manifest_name).difference(names)
        _check_room(folder, [*names, manifest_name])
        with offstage(folder, aside / "old") as place:
            _remove(place, stale)
            for name in (*names, manifest_name):
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).replace(place / name)


def _is_inside(folder: Path, name: str) -> bool:
    return (folder / name).parent.resolve().is_relative_to(folder.resolve())


def _write(folder: Path, name: str, content: Content) -> None:
    if not _is_inside(folder, name):
        raise OutputError(f"'{name}' would lie outside the output folder.")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with (folder / name).open("xb") as file:
        file.writelines([content] if isinstance(content, bytes) else content)


def _listed(manifest: Path) -> set[str]:
    """Without a manifest that can be read, no file is known to be ours."""
    try:
        return set(load(manifest).get("files", ()))
    except NewerFormat:
        raise
    except DataError:
        return set()


def _check_room(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        path = folder / name
        if path.is_dir() or any(above.is_file() for above in path.parents):
            raise OutputError(f"cannot write {path}: a file or folder of yours is in the way. Move it.")
        if not _is_inside(folder, name):
            raise OutputError(f"cannot write {path}: a link leads out of the output folder. Remove the link.")


def _remove(folder: Path, names: Iterable[str]) -> None:
    """And the folders that this empties."""
    for name in names:
        if _is_inside(folder, name) and (folder / name).is_file():
            (folder / name).unlink()
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()
