"""The one record that every format is read into.

Everything about a split lies in a few flat arrays. Loader workers then share it with their parent, where a Python
object per image would be copied into each of them as its reference count is touched.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from m2det.data.names import split_called
from m2det.errors import InputError
from m2det.media.images import read_image


@dataclass(frozen=True)
class Problem:
    """Something wrong in a data set, and what was done or should be done about it."""

    file: str
    """Relative to the data set's folder."""
    cause: str
    kind: str
    """A short phrase that problems of one sort share, such as `empty box`."""


class Paths:
    """File paths, packed into one buffer."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        encoded = [str(path).encode(errors="surrogatepass") for path in paths]
        self._text = b"".join(encoded)
        self._offsets = np.cumsum([0, *map(len, encoded)])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        index = range(len(self))[index]
        return self._text[self._offsets[index] : self._offsets[index + 1]].decode(errors="surrogatepass")


@dataclass(frozen=True, eq=False)
class Truth:
    """What a split is scored against. It includes the images that cannot be read, so their boxes count as missed."""

    image_ids: NDArray[Any]
    """(n,): integers or strings, as in the label file."""
    names: Paths
    sizes: NDArray[np.int32]
    """(n, 2): width, height."""
    owners: NDArray[np.int64]
    """(m,): the image of each box, as an index into `image_ids`."""
    xywh: NDArray[np.float64]
    """(m, 4): COCO's `bbox`. Not corners, so that a COCO file's numbers come back to the last bit."""
    areas: NDArray[np.float64]
    labels: NDArray[np.int64]
    crowd: NDArray[np.bool_]

    def as_coco(self, classes: tuple[str, ...], category_ids: tuple[int, ...]) -> dict[str, Any]:
        ids = self.image_ids.tolist()
        columns = (column.tolist() for column in (self.owners, self.labels, self.xywh, self.areas, self.crowd))
        return {
            "info": {},
            "licenses": [],
            "categories": [{"id": id_, "name": name} for id_, name in zip(category_ids, classes, strict=True)],
            "images": [
                {"id": ids[i], "file_name": self.names[i], "width": width, "height": height}
                for i, (width, height) in enumerate(self.sizes.tolist())
            ],
            "annotations": [
                {
                    "id": number,
                    "image_id": ids[owner],
                    "category_id": category_ids[label],
                    "bbox": box,
                    "area": area,
                    "iscrowd": int(crowd),
                }
                for number, (owner, label, box, area, crowd) in enumerate(zip(*columns, strict=True), start=1)
            ],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The n usable images of `train`, `val` or `test`, and their m boxes after repairs."""

    name: str
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]
    """The id that this split's label file gives each class."""
    paths: Paths
    sizes: NDArray[np.int32]
    """(n, 2): upright width, height."""
    image_ids: NDArray[Any]
    """(n,): integers or strings, as in the label file; `.tolist()` gives JSON's types."""
    boxes: NDArray[np.float32]
    """(m, 4): x1, y1, x2, y2 in the upright image's pixels, inside it and not empty."""
    labels: NDArray[np.int64]
    """(m,): indices into `classes`."""
    crowd: NDArray[np.bool_]
    """(m,): crowd regions and difficult objects, which are neither rewarded nor punished."""
    offsets: NDArray[np.int64]
    """(n + 1,): image i owns the rows from `offsets[i]` up to `offsets[i + 1]`."""
    scored: Truth
    labelled: bool = True
    """False where the labels are withheld, as in COCO's test-dev."""

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"Split({self.name!r}, {len(self)} images, {len(self.boxes)} boxes)"

    def path(self, index: int) -> Path:
        return Path(self.paths[index])

    def image(self, index: int, at_least: int | None = None) -> NDArray[np.uint8]:
        """Upright RGB. With `at_least` it may be smaller than `sizes[index]`: see `read_image`."""
        return read_image(self.paths[index], at_least)

    def objects(self, index: int) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.bool_]]:
        """One image's boxes, labels and crowd flags, as views of the flat arrays."""
        index = range(len(self))[index]
        rows = slice(self.offsets[index], self.offsets[index + 1])
        return self.boxes[rows], self.labels[rows], self.crowd[rows]

    def truth(self) -> dict[str, Any]:
        """The ground truth in COCO's format, with annotation ids that are unique and count from 1."""
        return self.scored.as_coco(self.classes, self.category_ids)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set as it was found, with what had to be repaired."""

    root: Path
    format: str
    """`coco`, `voc` or `yolo`."""
    classes: tuple[str, ...]
    splits: dict[str, Split]
    problems: list[Problem] = field(default_factory=list, repr=False)

    @property
    def lack_of_train(self) -> str:
        return (
            f"no training split: the names of its folders, label files or YAML keys make it all "
            f"{' and '.join(self.splits)}; to train on it, put `train` for that word"
        )

    def split(self, name: str) -> Split:
        """The split of that name; `valid`, `val2017` and the like are `val`."""
        key = split_called(name)
        if key == "train" and key not in self.splits:
            raise InputError(f"{self.root}: {self.lack_of_train}")
        if key is None or key not in self.splits:
            raise InputError(f"{self.root}: no split named {name!r}; choose from {', '.join(self.splits)}")
        return self.splits[key]
