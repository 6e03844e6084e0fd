"""Lets a folder be changed file by file while everyone else sees one step."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # macOS calls the flag RENAME_SWAP


@contextmanager
def offstage(folder: Path, spare: Path, staged: Path) -> Iterator[Path | None]:
    """Yields where to move the `staged` files. Until that succeeds, a copy made of hard links stands in for `folder`.

    The folder itself comes back, so its permissions, and a shell or web server that is inside it, are not disturbed.
    Yields None where the file system cannot link or exchange.
    """
    try:
        if spare.is_relative_to(folder):
            raise OSError("a folder cannot be exchanged with a part of itself")
        shutil.copytree(folder, spare, symlinks=True, copy_function=os.link)
        earlier, new = _inodes(spare), _inodes(staged)
        exchange(folder, spare)
    except OSError:
        yield None
        return
    try:
        yield spare
        exchange(folder, spare)
    finally:
        _rescue(spare, folder, earlier, new)


def _files(root: Path) -> list[Path]:
    return [path for path in root.rglob("*") if path.is_symlink() or not path.is_dir()]


def _inodes(root: Path) -> set[int]:
    return {path.lstat().st_ino for path in _files(root)}


def _rescue(discarded: Path, folder: Path, earlier: set[int], new: set[int]) -> None:
    """Keeps what someone saved meanwhile in the copy that is about to be deleted.

    It takes the place of an earlier version of itself. Where the name has gone to another file, it gets a number.
    """
    for path in _files(discarded):
        if (inode := path.lstat().st_ino) not in earlier and inode not in new:
            target = folder / path.relative_to(discarded)
            target.parent.mkdir(parents=True, exist_ok=True)
            names = (target.with_stem(f"{target.stem} ({number})") if number > 1 else target for number in count(1))
            path.replace(next(one for one in names if not os.path.lexists(one) or one.lstat().st_ino in earlier))


def exchange(one: Path, other: Path) -> None:
    """Swaps two paths in one system call, which the standard library does not offer."""
    libc = None if sys.platform == "win32" else ctypes.CDLL(None, use_errno=True)
    if rename := getattr(libc, "renameat2", None):
        failed = rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)
    elif rename := getattr(libc, "renamex_np", None):
        failed = rename(bytes(one), bytes(other), _RENAME_EXCHANGE)
    else:
        raise OSError("this system cannot exchange two folders")
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
