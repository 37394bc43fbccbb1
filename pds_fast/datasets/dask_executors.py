"""Executors that run tasks where the partitions of a Dask collection are stored."""

import pickle
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from dask.sizeof import sizeof


class LocalExecutor:
    """Computes partitions into this process, and runs each task immediately."""

    def persist(self, collections: list[Any]) -> list[Any]:
        """Compute the collections, and return equivalent ones that hold the results."""
        return list(dask.persist(*collections))

    def get_partitions(self, persisted: Any) -> list[Any]:
        """Return the chunks of a persisted array, in row order."""
        return self.compute(list(np.ravel(persisted.to_delayed())))

    def compute(self, delayed: list[Any]) -> list[Any]:
        """Return the result of each delayed object."""
        return list(dask.compute(*delayed))

    def find_workers(self, partitions: list[Any]) -> list[str]:
        """Return the address of the worker that holds each partition, or "" for none."""
        return [""] * len(partitions)

    def get_thread_counts(self) -> dict[str, int]:
        """Return the thread count of each worker, by address."""
        return {}

    def submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run ``function(*arguments)``, preferably on the worker at `address`."""
        return function(*arguments)

    def gather(self, results: list[Any]) -> list[Any]:
        """Return the values of results from `submit`."""
        return results


class DistributedExecutor:
    """Has the methods of `LocalExecutor`, but partitions and results are futures on a cluster.

    Dask recomputes those that a lost worker held.
    """

    def __init__(self, client: Any) -> None:
        self._client = client

    def persist(self, collections: list[Any]) -> list[Any]:
        return self._client.persist(collections)

    def get_partitions(self, persisted: Any) -> list[Any]:
        return sorted(self._client.futures_of(persisted), key=lambda future: future.key[1:])

    def compute(self, delayed: list[Any]) -> list[Any]:
        return self._client.compute(delayed)

    def find_workers(self, partitions: list[Any]) -> list[str]:
        from distributed import wait

        wait(partitions)
        holders = self._client.who_has(partitions)
        return [min(holders.get(partition.key, ()), default="") for partition in partitions]

    def get_thread_counts(self) -> dict[str, int]:
        return self._client.nthreads()

    def submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        options = {"workers": [address], "allow_other_workers": True} if address else {}
        payload = _PickledPayload(function)
        return self._client.submit(_run_task, payload, *arguments, pure=False, **options)

    def gather(self, results: list[Any]) -> list[Any]:
        return [payload.value for payload in self._client.gather(results)]


type Executor = LocalExecutor | DistributedExecutor


class _PickledPayload:
    """Pickles its value, as Dask's serialization can leave arrays read-only and unaligned."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        return pickle.dumps(self.value, 4)  # Protocol 5 would share the message's memory.

    def __setstate__(self, state: bytes) -> None:
        self.value = pickle.loads(state)

    def __sizeof__(self) -> int:
        return sizeof(self.value)


def _run_task(function: _PickledPayload, *arguments: Any) -> _PickledPayload:
    values = (a.value if isinstance(a, _PickledPayload) else a for a in arguments)
    return _PickledPayload(function.value(*values))


def get_executor() -> Executor:
    """Return an executor for the current `distributed` client, or a local one if there is none."""
    try:
        from distributed import get_client

        return DistributedExecutor(get_client())
    except (ImportError, ValueError):
        return LocalExecutor()
