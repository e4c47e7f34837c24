"""How numeric loops are compiled and spread over the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` that keeps the function's type, caches on disk and releases the GIL."""
    return cast("Callable[[Function], Function]", numba.njit(cache=True, nogil=True, error_model="numpy", **options))


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Run `work` on every item, one thread to a core.

    Unlike numba's `prange`, this is safe after a fork and from several threads at once.
    """
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))
