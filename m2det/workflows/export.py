"""Writing a model for another runtime, and checking what was written: `m2det export`."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from m2det.config import Precision
from m2det.data.dataset import Dataset, Split
from m2det.data.reading import read_dataset
from m2det.data.shapes import sample_picture
from m2det.errors import InputError
from m2det.evaluation.caveats import unmatched_classes
from m2det.evaluation.judging import judge
from m2det.evaluation.results import match_classes
from m2det.files import blaming, writable
from m2det.inference.detector import Detector
from m2det.inference.export_runtimes import RUNTIMES, Format
from m2det.inference.exporting import prepare_libraries, write_export
from m2det.inference.int8 import calibration_images, spread
from m2det.inference.runtime import Runtime, TorchRuntime, load_original
from m2det.inference.scoring import detect_split
from m2det.model.hardware import Hardware
from m2det.model.network import Network
from m2det.model.weights import Model, shipped_weights

log = logging.getLogger(__name__)

SCORE_TOLERANCE, BOX_TOLERANCE = 1e-3, 0.5
COMPARED_BOXES = 100
SCORED_IMAGES = 1000


@dataclass(frozen=True)
class Accuracy:
    """AP, from 0 to 1, of the original and of its int8 export."""

    before: float
    after: float
    images: int


@dataclass(frozen=True)
class Export:
    """What was written, and how far it is from the original."""

    path: Path
    format: Format
    precision: str
    score_difference: float
    """The greatest on a sample image."""
    box_difference: float
    """The greatest among the sample's best-scoring boxes, in input pixels."""
    accuracy: Accuracy | None


def export(
    out: str | Path,
    *,
    weights: str | Path | None = None,
    format: Format | None = None,
    int8: str | Path | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> Export:
    """Write `weights` (by default the shipped model) to `out`. The arguments are the flags of `m2det export`."""
    out = Path(out)
    format = format or ("openvino" if int8 is not None and out.suffix.lower() != ".onnx" else "onnx")
    if format not in RUNTIMES:
        raise InputError(f"no format {format!r}; choose from {', '.join(RUNTIMES)}")
    if precision not in ("auto", "fp32"):
        raise InputError(f"an export is float32, or int8 with --int8 DATA; leave out --precision {precision}")
    _refuse_to_overwrite(out)
    writable(out.parent)
    prepare_libraries(format, int8 is not None)
    hardware = Hardware.choose(device, "fp32")
    model = _load(shipped_weights() if weights is None else Path(weights))
    side = model.description.network.input_size

    calibration, validation = [], None
    if int8 is not None:
        dataset = read_dataset(int8)
        calibration = calibration_images(dataset.splits.get("train") or next(iter(dataset.splits.values())), side)
        validation = _split_to_score(dataset, model.description.classes)
    sample = calibration[0] if calibration else sample_picture(side, side)

    with _staged(out) as scratch:
        write_export(scratch, model, format, calibration)
        exported = RUNTIMES[format](scratch, "cpu", "auto")
        scores, boxes = _differences(model.network, exported, sample)
        accuracy = _accuracy(TorchRuntime(model, hardware, compile=False), exported, validation) if validation else None
    if not calibration and not (scores <= SCORE_TOLERANCE and boxes <= BOX_TOLERANCE):
        log.warning("%s: differs from the original by more than rounding; run `m2det eval` on it before use", out)
    return Export(out, format, exported.precision, scores, boxes, accuracy)


def _load(path: Path) -> Model:
    model = load_original(path)
    if not model.network.head.tensors_only:
        raise InputError(
            f"{path}: its {model.description.network.head} head chooses regions as it runs, which a fixed graph "
            "cannot; export a single-shot model"
        )
    return model


def _refuse_to_overwrite(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out}: already exists; give --out a new name")


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a folder, and move it to `out` once it is whole and on the disk."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with blaming(out), tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as folder:
        scratch = Path(folder, out.name)
        scratch.touch()  # a name that this disk refuses fails now, not after the work
        scratch.unlink()
        yield scratch
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        _refuse_to_overwrite(out)
        scratch.rename(out)


def _differences(original: Network, exported: Runtime, image: NDArray[np.uint8]) -> tuple[float, float]:
    """The greatest in any score, and in the corners of the best boxes: the others were never trained to fit."""
    images = torch.from_numpy(image[None])
    with torch.no_grad():
        boxes, scores = original.predict(images)
    its_boxes, its_scores = exported(images)
    best = scores[0].amax(dim=1).argsort(descending=True)[:COMPARED_BOXES]
    return float((scores - its_scores).abs().max()), float((boxes - its_boxes)[0, best].abs().max())


def _split_to_score(dataset: Dataset, classes: tuple[str, ...]) -> Split | None:
    """Any images can calibrate, but AP takes validation boxes of the model's classes."""
    split = dataset.splits.get("val")
    if split is None or not np.isin(split.labels[~split.crowd], match_classes(classes, split.classes)).any():
        log.warning("%s: no validation boxes of the model's classes, so int8's cost in AP is unknown", dataset.root)
        return None
    for notice in unmatched_classes(classes, split.classes):
        log.warning("%s", notice)
    return split


def _accuracy(original: Runtime, exported: Runtime, split: Split) -> Accuracy | None:
    indices = spread(split, SCORED_IMAGES)
    before, after = (
        judge(split, detect_split(Detector(runtime, scoring=True), split, indices), indices).figures["AP"]
        for runtime in (original, exported)
    )
    return None if before is None else Accuracy(before, after, len(indices))
