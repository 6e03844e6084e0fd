"""The same passes on a Dask cluster: workers parse and keep their own partitions, and only summaries come back."""

import io
import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from mlrflow.columns import Block
from mlrflow.data import Partition
from mlrflow.engine.workers import Progress, in_order
from mlrflow.errors import ConfigError, MlrflowError

Item = TypeVar("Item")
Result = TypeVar("Result")
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60
_KEPT_SHARE = 0.4  # of the workers' memory; Dask starts to spill at 0.6
# For a local cluster. Dask's own setting makes glibc page each block's arrays in afresh, and its profiler only costs.
_LOCAL_SETTINGS = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing": False,
}


class ClusterError(MlrflowError):
    """The cluster cannot be reached, or cannot do the work."""


@dataclass(frozen=True, eq=False)
class _Kept:
    """A partition whose rows a worker holds. If that worker is lost, Dask loads them again on another."""

    future: Any
    partition: Partition

    def load(self) -> Block:
        return self.partition.load()


@dataclass(frozen=True, eq=False)
class _Loaded:
    block: Block

    def load(self) -> Block:
        return self.block

    def __sizeof__(self) -> int:
        """By which Dask sends a task to its rows, and not the rows to the task."""
        return self.block.nbytes


@dataclass
class Cluster:
    client: Any
    memory: int
    progress: Progress
    remote: bool = True

    def keep(self, partition: Partition) -> Partition:
        """What is made of kept rows is quick to make again, and is not kept as well."""
        parcel, futures = _pack(partition)
        return partition if futures else _Kept(self.client.submit(_load, parcel, pure=False), partition)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item], label: str = "") -> Iterator[Result]:
        """The function, with any model that it holds, goes to each worker once."""
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        with warnings.catch_warnings():  # millions of absorbed effects are large, and no advice of Dask's can help that
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self.client.submit(pickle.loads, pickle.dumps(function), pure=False)

        def submit(_: object, item: Item) -> Any:
            parcel, futures = _pack(item)
            return self.client.submit(_apply, shared, parcel, *futures, pure=False)

        total = len(items) if isinstance(items, Sized) else None
        try:
            for done, result in enumerate(in_order(submit, function, items, self._ahead), 1):
                self.progress(label, done, total)
                yield result
        except (KilledWorker, CancelledError) as error:
            raise ClusterError(f"the Dask cluster could not finish the work: {error}") from None

    @cached_property
    def _ahead(self) -> int:
        return 8 * max(sum(self.client.nthreads().values()), 1)


def _pack(item: object) -> tuple[bytes, list[Any]]:
    """Pickled, with each kept partition in it replaced by its place among the futures."""
    futures: list[Any] = []

    class Packer(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            if not isinstance(part, _Kept):
                return None
            futures.append(part.future)
            return len(futures) - 1

    Packer(parcel := io.BytesIO()).dump(item)
    return parcel.getvalue(), futures


def _apply(function: Callable[[Any], Result], parcel: bytes, *kept: _Loaded) -> Result:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: int) -> _Loaded:
            return kept[place]

    return function(Unpacker(io.BytesIO(parcel)).load())


def _load(parcel: bytes) -> _Loaded:
    return _Loaded(pickle.loads(parcel).load())


@contextmanager
def connect(address: str | None, workers: int, memory: int | None, progress: Progress) -> Iterator[Cluster]:
    """Joins the scheduler at `address`, or starts a local cluster and stops it afterwards."""
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError:
        raise ConfigError("'engine: dask' needs Dask. Install mlrflow with its 'dask' extra.") from None
    with ExitStack() as stack:
        if (target := address) is None:
            stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
            target = stack.enter_context(
                LocalCluster(
                    n_workers=workers, threads_per_worker=1, dashboard_address=None, silence_logs=logging.CRITICAL
                )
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
        limits = [worker["memory_limit"] or 0 for worker in client.scheduler_info(n_workers=-1)["workers"].values()]
        yield Cluster(client, memory or int(_KEPT_SHARE * sum(limits)), progress)
