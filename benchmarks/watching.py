"""Runs a Python program, and watches its own process from outside."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Usage:
    """Processor time and memory leave out the program's children."""

    seconds: float
    processor_seconds: float
    gigabytes: float


def watch(*arguments: object) -> Usage:
    start, processor, peak = time.perf_counter(), 0.0, 0
    with psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                processor, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{arguments} ended with {process.returncode}.")
    return Usage(time.perf_counter() - start, processor, peak / 1e9)
