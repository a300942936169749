"""Where `detect` puts its results: lines on standard output, and pictures in a folder."""

import io
import json
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from m2det.boxes.detections import Detections
from m2det.files import blaming, unused

FORMATS = {".png": "PNG", ".webp": "WEBP", ".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF"}
FORMATS |= {".jpg": "JPEG", ".jpeg": "JPEG"}


def say(line: str) -> None:
    """Print a result at once, for whoever reads the pipe, and clear of the progress bar."""
    if sys.stdout.isatty():
        tqdm.write(line)
    else:
        print(line, flush=True)


def json_line(
    source: str, size: tuple[int, int], found: Detections, frame: int | None = None, time: float | None = None
) -> str:
    detections = [
        {"label": name, "score": round(score, 4), "box": [round(corner, 2) for corner in box]}
        for name, score, box in zip(found.names, found.scores.tolist(), found.boxes.tolist(), strict=True)
    ]
    when = {"frame": frame, "time": None if time is None else round(time, 6)}
    return json.dumps({"source": source, **when, "width": size[0], "height": size[1], "detections": detections})


def tally(names: Iterable[str] | Counter[str]) -> str:
    """Such as `3 person, 1 dog`."""
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common()) or "nothing found"


@dataclass
class Summary:
    """What a video's frames have held so far."""

    frames: int = 0
    most: Counter[str] = field(default_factory=Counter)
    began: float = field(default_factory=monotonic)

    def add(self, names: Iterable[str]) -> None:
        self.frames, self.most = self.frames + 1, self.most | Counter(names)

    def __str__(self) -> str:
        found = f"up to {tally(self.most)} in a frame" if self.most else tally(self.most)
        return f"{self.frames} frames, {self.frames / max(monotonic() - self.began, 1e-3):.1f} a second; {found}"


def picture_name(source: Path) -> Path:
    """The source's own name where its format can be written, else that of a JPEG."""
    return source if source.suffix.lower() in FORMATS else source.with_suffix(".jpg")


def encode(image: NDArray[np.uint8], name: Path) -> bytes:
    encoded = io.BytesIO()
    kind = FORMATS[name.suffix.lower()]
    options = {"JPEG": {"quality": 90}, "WEBP": {"quality": 90, "method": 0}, "PNG": {"compress_level": 1}}
    Image.fromarray(image).save(encoded, kind, **options.get(kind, {}))
    return encoded.getvalue()


def write_new(path: Path, data: bytes) -> Path:
    """Write to `path`, or beside it if that is taken, and return where. A failure leaves no part of a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path = unused(path)
    path.touch(exist_ok=False)
    try:
        with blaming(path):
            path.write_bytes(data)
    except BaseException:
        path.unlink()
        raise
    return path
