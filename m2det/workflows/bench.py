"""Timing a model: `m2det bench`, and the parts that scripts/benchmark.py shares with it."""

import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from m2det.boxes.suppression import FIRST_CANDIDATES
from m2det.config import Precision
from m2det.data.shapes import sample_picture
from m2det.inference.detector import Detector
from m2det.inference.runtime import TorchRuntime
from m2det.model.hardware import Hardware
from m2det.model.network import Network
from m2det.model.weights import Model
from m2det.workflows.info import refuse_both, stand_in


def bench(name: str | None, weights: Path | None, device: str, precision: Precision) -> dict[str, Any]:
    """The median time from a 640 x 480 array to its detections, one image at a time."""
    refuse_both(name, weights)
    if name:
        detector = untrained_detector(name, Hardware.choose(device, precision))
    else:
        detector = Detector.load(weights, device=device, precision=precision, compile=True)
    frame, runtime = sample_picture(), detector.runtime
    ms = median_ms({"detect": lambda: detector(frame)}, runtime.device)["detect"]
    figures = {"ms": round(ms, 2), "images_per_second": round(1000 / ms, 2)}
    return figures | {"device": str(runtime.device), "precision": runtime.precision}


def untrained_detector(name: str, hardware: Hardware) -> Detector:
    description = stand_in(name)
    network = Network(description.network, len(description.classes))
    return Detector(_BusyRuntime(Model(network, description), hardware, compile=True), threshold=0.5, scoring=True)


class _BusyRuntime(TorchRuntime):
    """An untrained network finds nothing, which would spare suppression its work. This plants 1,000 candidates."""

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = super().__call__(images)
        flat = scores.flatten(1)
        spread = torch.linspace(0, flat.shape[1] - 1, FIRST_CANDIDATES, device=flat.device).long()
        flat[:, spread] = torch.linspace(0.51, 1, FIRST_CANDIDATES, device=flat.device)
        return boxes, flat.view_as(scores)


def median_ms(tasks: Mapping[str, Callable[[], object]], device: torch.device, seconds: float = 3) -> dict[str, float]:
    """Each task's median time over at least three rounds. They take turns, so that a busy moment slows all alike."""

    def timed(task: Callable[[], object]) -> float:
        began = time.perf_counter()
        task()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        return 1000 * (time.perf_counter() - began)

    for task in tasks.values():
        for _ in range(5 if device.type == "cuda" else 1):
            timed(task)
    rounds: list[list[float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < 1000 * seconds:
        rounds.append([timed(task) for task in tasks.values()])
    return dict(zip(tasks, map(statistics.median, zip(*rounds, strict=True)), strict=True))
