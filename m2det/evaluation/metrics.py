"""COCO's twelve figures. pycocotools is the standard; hotcoco gives the same figures sooner."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from m2det.evaluation.tables import Guesses, Objects, Truth, groups

DETECTION_CAP = 100
"""COCO counts this many detections of each class in an image, best first."""

_Arrays = tuple[NDArray[np.float64], NDArray[np.float64]]


@dataclass(frozen=True, eq=False)
class Curves:
    """What COCO's evaluation accumulates; -1 marks a class with no objects of that size.

    IoUs run from 0.5 to 0.95, sizes are all, small, medium and large, and caps are 1, 10 and 100 detections.
    """

    classes: tuple[str, ...]
    precision: NDArray[np.float64]
    """(10 IoUs, 101 recalls, classes, 4 sizes), at the last cap."""
    recall: NDArray[np.float64]
    """(10 IoUs, classes, 4 sizes, 3 caps)."""

    def figures(self) -> dict[str, Any]:
        """The twelve figures and `per_class`, from 0 to 1, and None where undefined."""
        precision, recall = self.precision, self.recall
        slices = {"AP": precision[..., 0], "AP50": precision[0, ..., 0], "AP75": precision[5, ..., 0]}
        slices |= {f"AP{size}": precision[..., index] for index, size in enumerate("sml", 1)}
        slices |= {f"AR{cap}": recall[..., 0, index] for index, cap in enumerate((1, 10, DETECTION_CAP))}
        slices |= {f"AR{size}": recall[..., index, -1] for index, size in enumerate("sml", 1)}
        per_class: dict[str, float | None] = {}
        for name, value in zip(self.classes, self.class_ap(), strict=True):
            if per_class.get(name) is None:  # Roboflow's empty parent category may share a class's name.
                per_class[name] = value
        return {name: _mean(values) for name, values in slices.items()} | {"per_class": per_class}

    def class_ap(self, ious: int | slice = slice(None)) -> list[float | None]:
        """Each class's AP, averaged over the IoUs at that index."""
        return [_mean(self.precision[ious, :, label, 0]) for label in range(len(self.classes))]


def accumulate(
    truth: Truth, objects: Objects, guesses: Guesses, *, fast: bool = False, progress: bool = False
) -> Curves:
    """Run COCO's evaluation: by pycocotools, or with `fast` by hotcoco."""
    classes = tuple(category["name"] for category in truth["categories"])
    ranks = _ranks([image["id"] for image in truth["images"]])
    objects, guesses = replace(objects, images=ranks[objects.images]), replace(guesses, images=ranks[guesses.images])
    precision, recall = np.full((10, 101, len(classes), 4), -1.0), np.full((10, len(classes), 4, 3), -1.0)
    if fast and len(objects) and len(guesses):
        precision, recall = _by_hotcoco(objects, guesses, len(ranks), len(classes))
    else:
        # pycocotools visits every pair of image and class. Given one class at a time, it visits only those with a box.
        pairs = zip(groups(objects.labels, len(classes)), groups(guesses.labels, len(classes)), strict=True)
        bar = tqdm(pairs, "scoring", len(classes), leave=False, unit="class", disable=None if progress else True)
        for label, (real, guessed) in enumerate(bar):
            if len(real):
                precision[:, :, [label]], recall[:, [label]] = _by_pycocotools(objects[real], guesses[guessed])
    return Curves(classes, precision, recall)


def _ranks(ids: list[Any]) -> NDArray[np.int64]:
    """Each id's place in sorted order, which is how COCO breaks ties of score. "12" sorts as 12."""
    keys = [(0, int(text), "") if text.isdecimal() else (1, 0, text) for text in map(str, ids)]
    return np.argsort(np.array(sorted(range(len(ids)), key=keys.__getitem__), np.int64))


def _by_pycocotools(objects: Objects, guesses: Guesses) -> _Arrays:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    images = [{"id": image} for image in np.union1d(objects.images, guesses.images).tolist()]

    def index(table: Objects | Guesses, **columns: NDArray[Any]) -> COCO:
        columns |= {"image_id": table.images, "category_id": table.labels, "bbox": table.boxes}
        columns["id"] = np.arange(1, len(table) + 1)  # From 1: pycocotools takes a match with id 0 for no match.
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        coco = COCO()
        coco.dataset = {
            "images": images,
            "categories": [{"id": int(objects.labels[0])}],
            "annotations": [dict(zip(columns, row, strict=True)) for row in rows],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            index(objects, area=objects.areas, iscrowd=objects.crowd),
            index(guesses, area=guesses.boxes[:, 2] * guesses.boxes[:, 3], score=guesses.scores),
            "bbox",
        )
        return _run(evaluation)


def _by_hotcoco(objects: Objects, guesses: Guesses, images: int, classes: int) -> _Arrays:
    from hotcoco import COCO, COCOeval

    real = COCO.from_arrays(
        [{"id": image, "width": 1, "height": 1} for image in range(images)],  # Only masks need the sizes.
        [{"id": label, "name": str(label)} for label in range(classes)],
        objects.images,
        objects.labels,
        objects.boxes,
        area=objects.areas,
        iscrowd=objects.crowd,
    )
    guessed = real.load_res(np.column_stack([guesses.images, guesses.boxes, guesses.scores, guesses.labels]))
    return _run(COCOeval(real, guessed, "bbox"))


def _run(evaluation: Any) -> _Arrays:
    evaluation.evaluate()
    evaluation.accumulate()
    accumulated = evaluation.eval
    return np.asarray(accumulated["precision"])[..., -1], np.asarray(accumulated["recall"])


def _mean(values: NDArray[np.float64]) -> float | None:
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else None
