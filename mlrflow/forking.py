"""Shares work that holds the GIL, such as drawing figures, with copies of this process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_LEAST_ITEMS = 3  # that are worth a process

processes = 1  # A library may not fork its host, so only the command raises this.


def map_forked(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """A copy inherits the function and the items, so only results are pickled. What it fails at is done again here."""
    import multiprocessing

    count, results, copies = max(min(processes, len(items) // _LEAST_ITEMS), 1), {}, {}

    def work(first: int, sender: Any) -> None:
        with suppress(BaseException):
            sender.send({place: function(items[place]) for place in range(first, len(items), count)})

    try:
        for first in range(1, count):
            receiver, sender = multiprocessing.Pipe(duplex=False)
            copy = multiprocessing.get_context("fork").Process(target=work, args=(first, sender))
            with sender, suppress(OSError):
                copy.start()
                copies[copy] = receiver
        results = {place: function(items[place]) for place in range(0, len(items), count)}
        for receiver in copies.values():
            with suppress(EOFError):
                results |= receiver.recv()
    finally:
        for copy, receiver in copies.items():
            copy.kill()
            receiver.close()
    return [results[place] if place in results else function(item) for place, item in enumerate(items)]
