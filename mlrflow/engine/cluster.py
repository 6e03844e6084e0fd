"""The same passes on a Dask cluster: workers read their own partitions, and only summaries come back."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from mlrflow.engine.workers import Progress, in_order
from mlrflow.errors import ConfigError, MlrflowError

Item = TypeVar("Item")
Result = TypeVar("Result")
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60


class ClusterError(MlrflowError):
    """The cluster cannot be reached, or cannot do the work."""


@dataclass
class Cluster:
    client: Any
    memory: int
    progress: Progress
    remote: bool = True

    def map(self, function: Callable[[Item], Result], items: Iterable[Item], label: str = "") -> Iterator[Result]:
        """A task lost with its worker runs again elsewhere, since it depends on nothing but its partition."""
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        total = len(items) if isinstance(items, Sized) else None
        ahead = 4 * max(sum(self.client.nthreads().values()), 1)
        try:
            for done, result in enumerate(in_order(partial(self.client.submit, pure=False), function, items, ahead), 1):
                self.progress(label, done, total)
                yield result
        except (KilledWorker, CancelledError) as error:
            raise ClusterError(f"the Dask cluster could not finish the work: {error}") from None


@contextmanager
def connect(address: str | None, workers: int, memory: int, progress: Progress) -> Iterator[Cluster]:
    """Joins the scheduler at `address`, or starts a local cluster and stops it afterwards."""
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise ConfigError("'engine: dask' needs Dask. Install mlrflow with its 'dask' extra.") from None
    with ExitStack() as stack:
        target = address or stack.enter_context(
            LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None, silence_logs=logging.CRITICAL)
        )
        try:
            client = stack.enter_context(Client(target, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError):
            raise ClusterError(
                f"cannot reach a Dask scheduler at {address}. Check the address and that the scheduler is running."
            ) from None
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ClusterError(f"the Dask scheduler has had no workers for {_WORKER_SECONDS} seconds.") from None
        yield Cluster(client, memory, progress)
