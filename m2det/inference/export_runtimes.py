"""Running an export, on ONNX Runtime or OpenVINO."""

import ctypes
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from m2det.config import Precision
from m2det.errors import InputError
from m2det.inference.export_libraries import prepare
from m2det.model.description import METADATA_KEY, Description

Format = Literal["onnx", "openvino"]

INPUT, OUTPUTS = "images", ("boxes", "scores")
PRECISION_KEY = "m2det_precision"
OPENVINO_FILE = "model.xml"
PRODUCER = "m2det"


def export_format(path: Path) -> Format | None:
    """Which kind of export `path` is, if any. One of our ONNX files is known under any name."""
    if path.is_dir():
        return "openvino" if _graph(path).exists() else None
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start, suffix = file.read(256), path.suffix.lower()
    if start.startswith(PRODUCER.encode(), 4) or suffix == ".onnx":  # it follows the IR version, a tag and a length
        return "onnx"
    is_graph, is_its_weights = suffix == ".xml" and b"<net" in start, suffix == ".bin" and _graph(path).exists()
    return "openvino" if is_graph or is_its_weights else None


def _graph(path: Path) -> Path:
    """The XML file of an OpenVINO export that is given by its folder or by either of its files."""
    return path / OPENVINO_FILE if path.is_dir() else path.with_suffix(".xml")


class ExportRuntime(ABC):
    """A graph that takes one image of one size, on the CPU, in the precision that it was written in.

    It uses as many threads as PyTorch would, so `OMP_NUM_THREADS` holds for every runtime.
    """

    device = torch.device("cpu")
    batch_size = 4  # the graph gains nothing, but suppression shares its loop among the images of a batch
    smallest_input: int | None = None

    def __init__(self, path: Path, device: str, precision: Precision) -> None:
        if device not in ("auto", "cpu"):
            raise InputError(f"{path}: m2det runs exports on the CPU; for --device {device}, use the original weights")
        metadata = self._open(path, torch.get_num_threads())
        self.description = Description.from_json(metadata.get(METADATA_KEY), path)
        self.precision = metadata.get(PRECISION_KEY, "fp32")
        if precision not in ("auto", self.precision):
            raise InputError(
                f"{path}: this export runs in {self.precision}; for --precision {precision}, use the original weights"
            )

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = np.ascontiguousarray(images.numpy())
        _rest_torch_threads()
        outputs = zip(*(self._run(image[None]) for image in pixels), strict=True)
        boxes, scores = (torch.from_numpy(np.concatenate(rows)) for rows in outputs)
        return boxes, scores

    @abstractmethod
    def _open(self, path: Path, threads: int) -> Mapping[str, str]:
        """Load the graph, and return its metadata."""

    @abstractmethod
    def _run(self, image: NDArray[np.uint8]) -> Sequence[NDArray[np.float32]]:
        """The `OUTPUTS` for a batch of one."""


class OnnxRuntime(ExportRuntime):
    def _open(self, path: Path, threads: int) -> Mapping[str, str]:
        prepare("onnx", "onnxruntime")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors are raised as well as logged
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls, the cores are ours
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no narrower base
            raise InputError(f"{path}: damaged, or not an ONNX model; copy or export it again") from error
        return self._session.get_modelmeta().custom_metadata_map

    def _run(self, image: NDArray[np.uint8]) -> Sequence[NDArray[np.float32]]:
        return self._session.run(OUTPUTS, {INPUT: image})


class OpenVinoRuntime(ExportRuntime):
    def _open(self, path: Path, threads: int) -> Mapping[str, str]:
        prepare("openvino", "openvino")
        import openvino

        core = openvino.Core()
        core.set_property({"ENABLE_MMAP": False})  # Windows cannot move a file that is mapped
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # unasked, it takes bf16 or fp16 where the CPU has them
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # images are decoded and drawn on the same cores
        }
        try:
            graph = core.read_model(_graph(path))
            self._request = core.compile_model(graph, "CPU", settings).create_infer_request()
        except RuntimeError as error:
            raise InputError(
                f"{path}: damaged, or not an OpenVINO model; copy both its .xml and its .bin, or export it again"
            ) from error
        self._one_at_a_time = threading.Lock()
        keys = filter(graph.has_rt_info, (METADATA_KEY, PRECISION_KEY))
        return {key: graph.get_rt_info(key).astype(str) for key in keys}

    def _run(self, image: NDArray[np.uint8]) -> Sequence[NDArray[np.float32]]:
        with self._one_at_a_time:
            outputs = self._request.infer({INPUT: image})
        return [outputs[name] for name in OUTPUTS]


RUNTIMES: dict[Format, type[ExportRuntime]] = {"onnx": OnnxRuntime, "openvino": OpenVinoRuntime}


def _rest_torch_threads() -> None:
    """After post-processing, PyTorch's OpenMP workers spin for milliseconds on the cores that the graph needs.

    This stops the calling thread's workers until they are next wanted. Unlike a lower thread count, it leaves the
    rest of the user's program as it was.
    """
    soft = 1
    with suppress(AttributeError):  # on Windows, or with an OpenMP before 5.0, they spin on
        _torch_library().omp_pause_resource_all(soft)


@cache
def _torch_library() -> Any:
    return ctypes.CDLL(torch._C.__file__)
