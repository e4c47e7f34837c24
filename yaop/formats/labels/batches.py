"""Many small files: read and written with the fewest system calls, and spread over threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from yaop.errors import InputError
from yaop.formats.text import MAX_FILE_BYTES
from yaop.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH = 32
_BINARY = getattr(os, "O_BINARY", 0)


def read_whole(path: str) -> bytes:
    """A file's bytes. `open` makes twice the system calls, and at each one the threads hand over the GIL."""
    file = os.open(path, os.O_RDONLY | _BINARY)
    try:
        if (size := os.fstat(file).st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path} has {size / 2**20:,.0f} MB, and the limit is {MAX_FILE_BYTES >> 20:,} MB.")
        data = os.read(file, size)
        while len(data) < size and (more := os.read(file, size - len(data))):
            data += more
        return data
    finally:
        os.close(file)


def write_whole(path: str, data: bytes) -> None:
    """Write a file in a folder that is not yet in place, so that nobody can see it half written."""
    file, rest = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _BINARY, 0o666), memoryview(data)
    try:
        while rest:
            rest = rest[os.write(file, rest) :]
    finally:
        os.close(file)


def for_each_file(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> list[Result]:
    """The results in order. Items go to the threads in batches, since a handover costs as much as a small file."""
    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        done = pool.map(lambda batch: list(map(work, batch)), batches)
        return [result for results in track(done, description, len(batches)) for result in results]
