"""What runs a network: PyTorch here, or an export's own runtime."""

import time
from functools import cached_property
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from m2det.config import Precision
from m2det.errors import InputError
from m2det.inference.export_runtimes import RUNTIMES, export_format
from m2det.model.description import Description
from m2det.model.fast_path import Compiled, speed_up_inference
from m2det.model.hardware import Hardware
from m2det.model.weights import Model, load_model


class Runtime(Protocol):
    description: Description
    device: torch.device
    precision: str
    batch_size: int
    """How many images it is best given at once."""
    smallest_input: int | None
    """The shortest side that it takes, or None if it takes only the square of its input size."""

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From RGB uint8 (images, height, width, 3) to what `Network.predict` gives."""


class TorchRuntime:
    """Takes a model over, and puts it on the fast path.

    On CUDA, compiling takes about a minute. Unless `compile` decides, only a job that has run full batches for that
    long is compiled, so that neither a few photos nor a camera wait for it.
    """

    PATIENCE_SECONDS = 60

    def __init__(self, model: Model, hardware: Hardware, compile: bool | None = None) -> None:
        self.network, self.description = model
        self.hardware = hardware
        self.device, self.precision = hardware.device, hardware.precision
        self.smallest_input: int | None = self.network.neck.smallest_input
        pixels_at_once = 4 * 320**2 if self.device.type == "cpu" else 32 * 320**2
        self.batch_size = max(1, pixels_at_once // self.description.network.input_size**2)
        speed_up_inference(self.network, hardware)
        self._compile = compile if self.device.type == "cuda" and self.network.head.tensors_only else False
        self._started = time.monotonic()

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        predict = self._compiled if self._compiles(*images.shape[:3]) else self.network.predict
        with torch.no_grad(), self.hardware.autocast():
            return predict(images.to(self.device))

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self.network.predict, mode="reduce-overhead")

    def _compiles(self, images: int, height: int, width: int) -> bool:
        if not height == width == self.description.network.input_size:
            return False
        is_long_job = images == self.batch_size and time.monotonic() - self._started > self.PATIENCE_SECONDS
        return is_long_job if self._compile is None else self._compile


def open_runtime(path: Path, device: str, precision: Precision, compile: bool | None = None) -> Runtime:
    """Open a weights file, the authors' checkpoint or an export."""
    if format := export_format(path):
        return RUNTIMES[format](path, device, precision)
    return TorchRuntime(load_original(path), Hardware.choose(device, precision), compile)


def load_original(path: Path) -> Model:
    """The PyTorch network in a user's --weights. An export holds none."""
    if export_format(path):
        raise InputError(f"{path}: already an export; give --weights the original")
    if path.is_dir():
        raise InputError(f"{path}: a folder, but not an OpenVINO export; from a run's folder, use best.safetensors")
    return load_model(path)
