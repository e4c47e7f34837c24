"""Work on many small files, spread over threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from yaop.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH = 32


def for_each_file(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> list[Result]:
    """The results in order. Items go to the threads in batches, since a handover costs as much as a small file."""
    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        done = pool.map(lambda batch: list(map(work, batch)), batches)
        return [result for results in track(done, description, len(batches)) for result in results]
