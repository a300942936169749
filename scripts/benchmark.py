"""Time each feature beside its floor, or beside plain eager float32 PyTorch, in the same run.

python scripts/benchmark.py all --share 0.1
python scripts/benchmark.py photos
python scripts/benchmark.py detect m2det512-vgg16
python scripts/benchmark.py train m2det320-vgg16 --batch 2
"""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import torch
import tyro
from benchmarks import coco_size, features, networks
from benchmarks.trial import Row, Trial

from m2det.cli.main import plainly
from m2det.config import Precision
from m2det.model.hardware import Hardware

CASES: dict[str, Callable[[Trial], Iterable[Row]]] = {
    "start": features.start,
    "photos": features.photos,
    "large-photo": features.large_photo,
    "video": features.video,
    "eval": features.scoring,
    "export": features.exporting,
    "metrics": coco_size.metrics,
    "check": coco_size.checking,
    "workers": coco_size.workers,
    "load": networks.loading,
    "detect": networks.detection,
    "train": networks.training,
    "steps": networks.every_preset,
}


def main(
    what: Literal["all", *CASES],  # type: ignore[valid-type]
    name: str = "small",
    /,
    weights: tuple[Path, ...] = (),
    batch: int | None = None,
    seconds: float = 10,
    share: float = 1,
    device: str = "auto",
    precision: Precision = "auto",
) -> None:
    """Print each way's time, and how it compares with what it stands beside.

    Args:
        what: a case, or all of them; docs/speed.md describes each
        name: the preset of `load`, `detect` and `train`; the other cases run the shipped model
        weights: for `detect`, models or exports of that preset to time in place of an untrained one
        batch: images in a step; by default the recipe's
        seconds: how long to repeat a short task for
        share: the size of the generated inputs; 1 is 2,000 photos, 300 frames, and COCO's 118,000 images
        device: auto, cpu, cuda, cuda:N or mps
        precision: of the default path
    """
    hardware = Hardware.choose(device, precision)
    print(f"{hardware.device} in {hardware.precision}, {torch.get_num_threads()} threads")
    for case in CASES if what == "all" else [what]:
        with tempfile.TemporaryDirectory() as scratch:
            for row in CASES[case](Trial(Path(scratch), hardware, name, weights, batch, seconds, share)):
                print(row, flush=True)


if __name__ == "__main__":
    raise SystemExit(plainly(lambda: tyro.cli(main)))
