"""`m2det detect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from m2det.config import Precision
from m2det.errors import InputError

if TYPE_CHECKING:
    from m2det.inference.detector import Detector


def command(
    sources: Annotated[tuple[str, ...], tyro.conf.arg(metavar="SOURCE...")],
    /,
    weights: Path | None = None,
    threshold: float | None = None,
    multi_scale: bool = False,
    max_detections: int | None = None,
    classes: tuple[str, ...] = (),
    out: Path | None = None,
    show: bool | None = None,
    json: bool = False,
    save_labels: Literal["yolo", "coco"] | None = None,
    reconnect: float = 30.0,
    device: str = "auto",
    precision: Precision = "auto",
) -> int:
    """Find objects in images, videos, cameras and streams. Exits with 1 if a file was unreadable or damaged.

    Args:
        sources: Images, folders, videos, a camera number or a stream URL.
        weights: A weights file or an export. The shipped model if left out.
        threshold: The lowest score to keep, from 0 to 1. If left out, the one stored with the weights, else 0.3.
        multi_scale: Join passes at several sizes. Slower.
        max_detections: The most to keep in an image. If left out, the number stored with the weights.
        classes: Keep only these, as in `--classes person dog`.
        out: A folder for the drawn images and videos. Nothing is written without it.
        show: Show the results in a window, as is done for a camera unasked. `q` or Esc closes it.
        json: Print a line of JSON for each image or frame.
        save_labels: Write --out as a data set in this format, with the images left undrawn.
        reconnect: For how many seconds to try again when a stream drops.
        device: auto, cpu, mps, cuda or cuda:N.
        precision: The network's number format.
    """
    from m2det.workflows.detect import detect

    if not reconnect >= 0:
        raise InputError(f"--reconnect {reconnect}: give a number of seconds, 0 or more")

    def load_detector() -> "Detector":
        from m2det.inference.detector import Detector

        return Detector.load(
            weights,
            device=device,
            precision=precision,
            threshold=threshold,
            max_detections=max_detections,
            multi_scale=multi_scale,
            classes=classes or None,
        )

    failures = detect(
        sources,
        load_detector,
        out=out,
        show=show,
        as_json=json,
        save_labels=save_labels,
        reconnect=reconnect,
    )
    return 1 if failures else 0
