"""A split's detections scored the quick way, for the middle of a run: by hotcoco, with no record for each box."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from m2det.boxes.detections import Detections
from m2det.data.dataset import Split
from m2det.evaluation.analysis import sweep
from m2det.evaluation.matching import match
from m2det.evaluation.metrics import accumulate
from m2det.evaluation.results import to_guesses
from m2det.evaluation.tables import tabulate


class Verdict(NamedTuple):
    figures: dict[str, Any]
    """Equal to those of `m2det eval`."""
    threshold: float | None
    """The score with the best F1 at IoU 0.5, or None if no detection is correct."""


def judge(split: Split, found: Sequence[Detections], indices: Sequence[int] | None = None) -> Verdict:
    """`found` is for the images at `indices`, and only those count. By default it is for all."""
    truth = split.truth()
    objects, _ = tabulate(truth, [])
    # The truth also lists the images that cannot be read, so it counts them in its own way.
    places = {image["id"]: place for place, image in enumerate(truth["images"])}
    seen = np.array([places[each] for each in split.image_ids.tolist()])
    if indices is not None and len(indices) < len(split):
        objects = objects[np.isin(objects.images, seen[indices])]
    guesses = to_guesses(split, found, indices)
    guesses = replace(guesses, images=seen[guesses.images])
    return Verdict(accumulate(truth, objects, guesses, fast=True).figures(), sweep(match(objects, guesses)).best())
