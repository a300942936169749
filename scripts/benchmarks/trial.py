"""What every case is given, and what it gives back."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from m2det.model.hardware import Hardware
from m2det.workflows.bench import median_ms


class Row(NamedTuple):
    what: str
    ms: float
    beside: str
    beside_ms: float
    note: str = ""

    def __str__(self) -> str:
        ratio = self.ms / self.beside_ms
        verdict = f"{ratio:.2f}x as long" if ratio >= 1 else f"{1 / ratio:.2f}x as fast"
        beside = f"{self.beside} ({self.beside_ms:,.1f} ms)"
        return f"{self.what:58}{self.ms:10,.1f} ms {verdict:>16} as {beside} {self.note}".rstrip()


@dataclass(frozen=True)
class Trial:
    scratch: Path
    hardware: Hardware
    preset: str
    weights: tuple[Path, ...]
    batch: int | None
    seconds: float
    share: float

    def count(self, full: int) -> int:
        return max(4, round(full * self.share))

    def median(self, task: Callable[[], object]) -> float:
        """For a floor, which is short and is multiplied up."""
        return median_ms({"": task}, self.hardware.device, self.seconds / 5)[""]

    def steady(self, task: Callable[[], object]) -> float:
        """The time of a long task, or the median of three if it takes less than `seconds`."""
        first = once(task)
        return first if first > 1000 * self.seconds else statistics.median([first, once(task), once(task)])

    def command(self, *words: object) -> None:
        """Run an m2det command that takes a device, as a user would."""
        python("-m", "m2det", *words, "--device", self.hardware.device, "--precision", self.hardware.precision)


def once(task: Callable[[], object]) -> float:
    """The milliseconds of a task that is too long to repeat."""
    began = time.perf_counter()
    task()
    return 1000 * (time.perf_counter() - began)


def python(*words: object) -> int:
    """Run a new interpreter, and return the most memory that it was seen to hold."""
    peak = 0
    with psutil.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return peak


def import_torch() -> None:
    """The floor of every command that runs a network."""
    python("-c", "import torch, torchvision")
