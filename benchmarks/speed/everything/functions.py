"""Timing one job's function at each size, in this process. What it took is printed as JSON."""

import gc
import json
import resource
import sys
import time
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path

from numba.core import event
from numba.core.dispatcher import Dispatcher

import yaop
from benchmarks.speed.everything.jobs import NAMED, Job
from benchmarks.speed.everything.places import fresh_folder

_QUICK_SECONDS = 0.2


def call(job: Job, inputs: Path) -> dict[str, float]:
    """The seconds of one call, and this process's peak memory so far."""
    function = getattr(yaop, job.call.name)
    with fresh_folder(job, inputs) as filled:
        arguments = [filled(one) if isinstance(one, str) else one for one in job.call.arguments]
        start, cpu_start = time.perf_counter(), time.process_time()
        result = function(*arguments, **job.call.options)
        if isinstance(result, AbstractContextManager):
            with result:
                pass
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "mb": peak_mb}


def _typical(job: Job, inputs: Path) -> dict[str, float]:
    runs = [call(job, inputs)]
    if runs[0]["seconds"] < _QUICK_SECONDS:
        runs += [call(job, inputs), call(job, inputs)]
    return sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]


def _kernel_name(kernel: Dispatcher, signature: object) -> str:
    return f"{kernel.py_func.__module__}.{kernel.py_func.__qualname__}{signature}"


class _Compiling(event.Listener):
    """Enters each kernel's compiling in a ledger, in CPU seconds, so that a later job can count those that it loads."""

    def __init__(self, ledger: Path) -> None:
        self._ledger, self._starts, self._spent = ledger, [], 0.0
        self._known = json.loads(ledger.read_bytes()) if ledger.exists() else {}

    def on_start(self, _: event.Event) -> None:
        self._starts.append(time.thread_time())

    def on_end(self, ended: event.Event) -> None:
        seconds = time.thread_time() - self._starts.pop()
        self._spent += 0 if self._starts else seconds
        self._known[_kernel_name(ended.data["dispatcher"], ended.data["args"])] = seconds
        self._ledger.write_text(json.dumps(self._known), encoding="utf-8")

    def seconds(self) -> float:
        """What this process would have spent if no kernel had been ready."""
        kernels = [one for one in gc.get_objects() if issubclass(type(one), Dispatcher)]
        loaded = [_kernel_name(kernel, signature) for kernel in kernels for signature in kernel.stats.cache_hits]
        return self._spent + sum(self._known.get(name, 0) for name in loaded)


def measure(job: Job, work: Path) -> dict[str, object]:
    """Each size in rising order, after a call on the small input that imports and compiles."""
    with event.install_listener("numba:compile", compiling := _Compiling(work / "kernels" / "seconds.json")):
        first = call(job, work / "small")
        times = {size: _typical(job, work / size) for size in job.sizes} if job.usual else {"small": first}
    return {"function": times, "compiling": compiling.seconds()}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        measured = measure(NAMED[sys.argv[1]], Path(sys.argv[2]))
    print(json.dumps(measured))
