"""How numeric loops are compiled and spread over the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba

from yaop.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS


@cache
def _warn_of_no_cache() -> None:
    log.warning("no folder can keep compiled code, so each run compiles it again. Set NUMBA_CACHE_DIR to one that can.")


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` that keeps the function's type, caches on disk and releases the GIL."""

    def compiled(function: Function) -> Function:
        jit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
        try:
            return cast("Function", jit(cache=True))
        except RuntimeError:
            _warn_of_no_cache()
            return cast("Function", jit())

    return compiled


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Run `work` on every item, one thread to a core.

    Unlike numba's `prange`, this is safe after a fork and from several threads at once.
    """
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))
