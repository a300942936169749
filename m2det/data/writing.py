"""Detections written as a data set, to correct in a labelling tool and then train on."""

import io
import itertools
import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image

from m2det.boxes.detections import Detections
from m2det.data.names import fold
from m2det.errors import InputError
from m2det.files import atomic, write_text
from m2det.media.images import is_image, read_header, read_image

_OURS = ("images", "labels", "data.yaml", "classes.txt", "annotations.json")
_LONGEST_STEM = 200  # bytes, of the 255 that a file name may have


def label_writer(format: Literal["yolo", "coco"], folder: str | Path, classes: Sequence[str]) -> "LabelWriter":
    """A context manager that fills `folder` with images and their labels, in a layout that `read_dataset` reads."""
    writers = {"yolo": _YoloWriter, "coco": _CocoWriter}
    if format not in writers:
        raise InputError(f"no label format named {format!r}; choose yolo or coco")
    return writers[format](Path(folder), classes)


class LabelWriter(ABC):
    """Whatever was added before an error or Ctrl-C is left as a whole data set."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        if clash := next((name for name in _OURS if os.path.lexists(folder / name)), None):
            raise InputError(f"{folder / clash}: already there, and labels are never overwritten; choose another --out")
        self.folder, self.classes = folder, list(classes)
        self.count = 0
        self._stems = {"classes"}  # An image of that name would put its labels in `classes.txt`.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.count:
            self._finish()
        else:  # an empty folder would keep the same command from being run again
            with suppress(OSError):
                (self.folder / "images").rmdir()

    def add(self, name: str, image: Path | NDArray[np.uint8], size: tuple[int, int], found: Detections) -> Path:
        """Store an image file or an RGB array, of this upright width and height, and return where it went."""
        # Labelling tools disagree about EXIF rotation, so a turned photo is stored upright.
        if isinstance(image, Path) and (read_header(image).orientation != 1 or not is_image(image)):
            image = read_image(image)
        suffix = image.suffix if isinstance(image, Path) else ".jpg"
        target = self.folder / "images" / f"{self._unused_stem(name)}{suffix}"
        with atomic(target) as scratch:
            if isinstance(image, Path):
                shutil.copyfile(image, scratch)
            else:
                encoded = io.BytesIO()  # given a file, Pillow does not notice a short write
                Image.fromarray(image).save(encoded, "JPEG", quality=95)
                scratch.write_bytes(encoded.getbuffer())

        corners = found.boxes.astype(float).clip(0, size * 2)
        xywh = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
        visible = (xywh[:, 2] > 0) & (xywh[:, 3] > 0)
        labels = [self.classes.index(class_) for class_ in found[visible].names]
        self.count += 1
        self._record(target, size, labels, xywh[visible], found.scores[visible].tolist())
        return target

    def _unused_stem(self, name: str) -> str:
        """A plain file name that stays in its folder, and that no other image has with any extension or case."""
        stem = Path(name).stem if is_image(Path(name).name.lstrip(".")) else Path(name).name
        stem = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", stem).strip(". ")
        stem = stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore") or "image"
        choices = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        stem = next(choice for choice in choices if fold(choice) not in self._stems)
        self._stems.add(fold(stem))
        return stem

    @abstractmethod
    def _record(
        self, image: Path, size: tuple[int, int], labels: list[int], xywh: NDArray[np.float64], scores: list[float]
    ) -> None: ...

    @abstractmethod
    def _finish(self) -> None: ...


class _YoloWriter(LabelWriter):
    def _record(
        self, image: Path, size: tuple[int, int], labels: list[int], xywh: NDArray[np.float64], scores: list[float]
    ) -> None:
        fractions = np.hstack([xywh[:, :2] + xywh[:, 2:] / 2, xywh[:, 2:]]) / (size * 2)
        rows = [
            f"{label} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
            for label, (x, y, width, height) in zip(labels, fractions, strict=True)
        ]
        write_text(self.folder / "labels" / f"{image.stem}.txt", "".join(rows))

    def _finish(self) -> None:
        config = {"train": "images", "val": None, "names": dict(enumerate(self.classes))}
        write_text(self.folder / "data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False))
        names = "".join(" ".join(name.splitlines()) + "\n" for name in self.classes)
        for place in (self.folder, self.folder / "labels"):  # where Label Studio and labelImg look
            write_text(place / "classes.txt", names)


class _CocoWriter(LabelWriter):
    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        super().__init__(folder, classes)
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def _record(
        self, image: Path, size: tuple[int, int], labels: list[int], xywh: NDArray[np.float64], scores: list[float]
    ) -> None:
        self._images.append({"id": self.count, "file_name": image.name, "width": int(size[0]), "height": int(size[1])})
        for label, box, score in zip(labels, xywh.round(2).tolist(), scores, strict=True):
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": self.count,
                    "category_id": label + 1,
                    "bbox": box,
                    "area": round(box[2] * box[3], 2),
                    "iscrowd": 0,
                    "segmentation": [],
                    "score": round(score, 4),
                }
            )

    def _finish(self) -> None:
        document = {
            "info": {"description": "Model-labelled by m2det"},
            "licenses": [],
            "categories": [{"id": id_, "name": name} for id_, name in enumerate(self.classes, start=1)],
            "images": self._images,
            "annotations": self._annotations,
        }
        write_text(self.folder / "annotations.json", json.dumps(document))
