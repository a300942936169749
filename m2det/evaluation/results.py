"""Detections in COCO's results format."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from m2det.boxes.detections import Detections
from m2det.data.dataset import Split
from m2det.evaluation.tables import Guesses, Result


def match_classes(given: Sequence[str], wanted: Sequence[str]) -> NDArray[np.int64]:
    """For each name in `given`, its index in `wanted`, or -1. Case and spaces count only where they tell two apart."""

    def plain(name: str) -> str:
        return "".join(unicodedata.normalize("NFC", name).casefold().split())

    exact = {name: index for index, name in enumerate(wanted)}
    close = {plain(name): index for index, name in enumerate(wanted)}
    return np.array([exact.get(name, close.get(plain(name), -1)) for name in given], np.int64)


def to_guesses(split: Split, found: Sequence[Detections], indices: Sequence[int] | None = None) -> Guesses:
    """The detections of the images at `indices`, by default all: rounded as written, less classes that it lacks."""
    to_split = cache(lambda classes: match_classes(classes, split.classes))
    images = np.repeat(np.arange(len(split.image_ids)) if indices is None else indices, [len(each) for each in found])
    labels = np.concatenate([to_split(tuple(each.classes))[each.labels] for each in found])
    boxes = np.concatenate([each.boxes for each in found], dtype=np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    scores = np.concatenate([each.scores for each in found], dtype=np.float64)
    return Guesses(images, labels, boxes.round(2), scores.round(5))[labels >= 0]


def to_results(split: Split, found: Sequence[Detections]) -> list[Result]:
    """The same as records, with the split's own ids."""
    guesses = to_guesses(split, found)
    # As objects, ids stay the numbers or strings that they are, and JSON can write them.
    image_ids, category_ids = np.array(split.image_ids, object), np.array(split.category_ids, object)
    columns = image_ids[guesses.images], category_ids[guesses.labels], guesses.boxes.tolist(), guesses.scores.tolist()
    return [
        {"image_id": image_id, "category_id": category_id, "bbox": box, "score": score}
        for image_id, category_id, box, score in zip(*columns, strict=True)
    ]
