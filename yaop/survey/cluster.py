"""Sending blocks to the workers of a Dask cluster."""

from collections.abc import Generator, Sequence
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from yaop.errors import InputError, require_extra
from yaop.survey.blocks import Block, Searched
from yaop.survey.job import Job
from yaop.survey.searching import Failed, Searcher
from yaop.survey.sources import open_source

_CONNECT_S = 10
_AHEAD = 1000
"""Blocks that are with the scheduler at once."""
_opening = Lock()


@cached(LRUCache(1), key=lambda job, identity: identity)
def _searcher(job: Job, identity: str) -> Searcher:
    """A worker keeps its model and its tiles from one block of a survey to the next."""
    return Searcher(job, open_source(job))


def _search(block: Block, job: Job, identity: str) -> Searched | Failed:
    with _opening:
        searcher = _searcher(job, identity)
    return searcher.search(block)


def _connect(address: str) -> Any:
    require_extra("cluster")
    from distributed import Client

    is_file = address.lower().endswith(".json")
    if is_file and not Path(address).is_file():
        raise InputError(f"--cluster {address}: there is no such file. Start `dask scheduler --scheduler-file` first.")
    try:
        place: dict[str, Any] = {"scheduler_file" if is_file else "address": address}
        return Client(**place, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster {address}: no Dask scheduler answers there ({error}).") from None


def search_on_cluster(
    address: str, job: Job, identity: str, blocks: Sequence[Block]
) -> Generator[tuple[Block, Searched | Failed], None, None]:
    """Results as they come. Dask hands the blocks of a worker that dies to the others."""
    with _connect(address) as client:
        from distributed import as_completed

        waiting, running = iter(blocks), {}
        finished = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for block in islice(waiting, count):
                future = client.submit(_search, block, job, identity, pure=False, retries=2)
                running[future.key] = block
                finished.add(future)

        submit(_AHEAD)
        for future in finished:
            try:
                result = future.result()
            except Exception as error:
                result = Failed(f"{type(error).__name__}: {error}")
            yield running.pop(future.key), result
            submit(1)
