"""Lets a folder be changed file by file while everyone else sees one step."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # macOS calls the flag RENAME_SWAP


@contextmanager
def offstage(folder: Path, spare: Path) -> Iterator[Path]:
    """Yields where to change `folder`. Until that succeeds, a copy made of hard links stands in its place.

    The folder itself comes back, so its permissions, and a shell or web server that is inside it, are not disturbed.
    Where the file system cannot link or exchange, it is changed in view.
    """
    try:
        if spare.is_relative_to(folder):
            raise OSError("a folder cannot be exchanged with a part of itself")
        shutil.copytree(folder, spare, symlinks=True, copy_function=os.link)
        exchange(folder, spare)
    except OSError:
        place = folder
    else:
        place = spare
    yield place
    if place == spare:
        exchange(folder, spare)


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
