"""Timing one job's command and its peers, each in a new process."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.speed.everything.jobs import Job
from benchmarks.speed.everything.places import fresh_folder

_APP_IS_UP = "The App is at"
"""`label` runs until Ctrl-C, which it gets on saying this."""


def _run(job: Job, inputs: Path, arguments: list[str]) -> dict[str, float]:
    with fresh_folder(job, inputs) as filled:
        start, said = time.perf_counter(), []
        command = [sys.executable, *map(filled, arguments)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8") as process:
            for line in process.stderr:
                said.append(line)
                if _APP_IS_UP in line:
                    process.send_signal(signal.SIGINT)
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"{''.join(said)}{job.name} failed on the {inputs.name} input.")
    return {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "mb": usage.ru_maxrss / 1024}


def measure(job: Job, work: Path) -> dict[str, object]:
    """The command on the small and the large input, and the peers on the large one."""
    command = ["-m", "yaop", *job.command.split()]
    return {
        "command": {size: _run(job, work / size, command) for size in job.sizes if size != "usual"},
        "peers": {name: _run(job, work / "large", ["-c", script]) for name, script in job.peer.items()},
    }
