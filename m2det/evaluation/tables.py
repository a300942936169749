"""Truth and results as columns of numbers, which scoring and error analysis both read."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Result = dict[str, Any]
"""One detection: `image_id`, `category_id`, `bbox` as x, y, width, height, and `score`."""
Truth = dict[str, Any]
"""Ground truth in COCO's format."""


@dataclass(frozen=True, eq=False)
class _Table:
    images: NDArray[np.int64]
    """(n,): indices into the truth's images."""
    labels: NDArray[np.int64]
    """(n,): indices into the truth's categories."""
    boxes: NDArray[np.float64]
    """(n, 4): x, y, width, height, exactly as COCO's files have them."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))


@dataclass(frozen=True, eq=False)
class Objects(_Table):
    """The labelled boxes of a split."""

    areas: NDArray[np.float64]
    crowd: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Guesses(_Table):
    """The detections on a split."""

    scores: NDArray[np.float64]


def tabulate(truth: Truth, results: list[Result]) -> tuple[Objects, Guesses]:
    """Both as columns, in their own order. A row of an unknown image or category is left out, as COCO does."""
    images = {image["id"]: index for index, image in enumerate(truth["images"])}
    labels = {category["id"]: index for index, category in enumerate(truth["categories"])}

    def shared(rows: list[dict[str, Any]]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return (
            np.array([images.get(row["image_id"], -1) for row in rows], np.int64),
            np.array([labels.get(row["category_id"], -1) for row in rows], np.int64),
            np.array([row["bbox"] for row in rows], np.float64).reshape(-1, 4),
        )

    annotations = truth["annotations"]
    areas = np.array([row["area"] for row in annotations], np.float64)
    objects = Objects(*shared(annotations), areas, np.array([row["iscrowd"] for row in annotations], bool))
    guesses = Guesses(*shared(results), np.array([row["score"] for row in results], np.float64))
    return (
        objects[(objects.images >= 0) & (objects.labels >= 0)],
        guesses[(guesses.images >= 0) & (guesses.labels >= 0)],
    )


def groups(keys: NDArray[np.int64], count: int) -> Iterable[NDArray[np.int64]]:
    """For each key from 0 to `count` - 1, the rows that have it, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(1, count)))[:count]
