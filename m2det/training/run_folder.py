"""A run's folder: its settings, its weights, and the state that it resumes from."""

import csv
import io
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock
import torch

from m2det.config import Config, parse
from m2det.errors import InputError
from m2det.files import atomic, write_text
from m2det.model.tensor_files import read_pickle
from m2det.version import VERSION

STATE_FORMAT = 1
Row = dict[str, float | None]


@dataclass
class State:
    """Where a run stands. With the weights and the optimiser's state, it is all that resuming needs."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    history: list[Row] = field(default_factory=list)
    """A row for each finished epoch."""
    losses: dict[str, Any] = field(default_factory=dict)
    """Each loss term, summed over the steps since the last row."""
    rate: float = 0.0
    best: dict[str, Any] | None = None
    """The figures of the weights in best.safetensors."""
    threshold: float = 0.3
    """The latest validation's choice."""
    scoring_seconds: float | None = None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.checkpoint = path / "resume.pt"
        self.best = path / "best.safetensors"
        self.last = path / "last.safetensors"
        self.metrics = path / "metrics.csv"
        self.report = path / "report.html"

    def taken(self) -> Path | None:
        """One of the files that a run writes, if any is there."""
        files = (self.config, self.checkpoint, self.best, self.last, self.metrics, self.report)
        return next((file for file in files if file.exists()), None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system drops the lock when this process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"{self.path}: a live run is writing there; stop it, or choose another --out") from None
        with lock:
            yield

    def write_config(self, config: Config, data: dict[str, Any]) -> None:
        versions = {"m2det": VERSION, "torch": torch.__version__, "python": platform.python_version()}
        write_text(self.config, json.dumps({**asdict(config), "data": data, "versions": versions}, indent=2) + "\n")

    def write_metrics(self, history: list[Row]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(history[-1]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(
            {key: value and float(f"{value:.5g}") for key, value in row.items()} | {"epoch": row["epoch"]}
            for row in history
        )
        write_text(self.metrics, text.getvalue())

    def write_checkpoint(self, saved: dict[str, Any] | None) -> None:
        """None marks a run that has begun but has saved nothing, and so tells it from one whose state was deleted."""
        buffer = io.BytesIO()  # torch itself reports a full disk as a RuntimeError about zip offsets
        torch.save({"format": STATE_FORMAT, "saved": saved}, buffer)
        with atomic(self.checkpoint) as scratch:
            scratch.write_bytes(buffer.getbuffer())

    def read_checkpoint(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            if self.best.exists() or self.last.exists():
                raise InputError(f"{self.path}: has weights, but no resume.pt to go on from; choose another --out")
            return None
        content = read_pickle(self.checkpoint)
        if not isinstance(content, dict) or content.get("format") != STATE_FORMAT:
            raise InputError(f"{self.checkpoint}: not a state that this version of m2det can resume; upgrade m2det")
        return content["saved"]


def read_config(path: Path) -> tuple[Config, dict[str, Any]]:
    """A run's config.json: its settings, and what it says of the data."""
    try:
        values = json.loads(path.read_bytes())
        data = dict(values.pop("data", {}))
        values.pop("versions", None)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not a run's config.json ({error}); correct it") from None
    except (ValueError, AttributeError, TypeError):
        raise InputError(f"{path}: not a run's config.json; give the one in a run's folder") from None
    return parse(Config, values, path), data
