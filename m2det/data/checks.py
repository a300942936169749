"""What is wrong with a data set beyond what reading repairs: faults that only its owner can put right."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from m2det.data.dataset import Dataset, Problem, Split
from m2det.data.duplicates import thumbnails, twins
from m2det.data.folder import Folder
from m2det.data.names import clip, original


def audit(dataset: Dataset) -> list[Problem]:
    """Every problem: those met in reading, then those that take a look at the whole and at each image's pixels."""
    folder = Folder(dataset.root)
    if "train" not in dataset.splits:
        folder.note("no training split", dataset.root, dataset.lack_of_train)
    found = itertools.chain(_similar_names(dataset.classes), _rare_classes(dataset), _images(dataset, folder))
    for kind, path, cause in itertools.chain(found, *map(_repeated_boxes, dataset.splits.values())):
        folder.note(kind, path or dataset.root, cause)
    return dataset.problems + folder.problems


Finding = tuple[str, str | None, str]
"""The kind, the file if it is about one, and the cause."""


def _similar_names(classes: tuple[str, ...]) -> Iterator[Finding]:
    groups = defaultdict(list)
    for name in classes:
        groups[re.sub(r"[\s_-]", "", name).casefold()].append(repr(name))
    for names in (group for group in groups.values() if len(group) > 1):
        yield "similar class names", None, f"the classes {' and '.join(names)} differ only in case or spaces; use one"


def _rare_classes(dataset: Dataset) -> Iterator[Finding]:
    counts = {
        name: np.bincount(split.labels[~split.crowd], minlength=len(dataset.classes))
        for name, split in dataset.splits.items()
    }
    for label, name in enumerate(dataset.classes):
        absent = {split for split in counts if counts[split][label] == 0}
        if len(absent) == len(counts):
            if any(split.labelled for split in dataset.splits.values()):
                yield "class without boxes", None, f"the class {name!r} has no training or validation boxes"
        elif "train" in absent:
            yield "class not in train", None, f"the class {name!r} has no training boxes, so it cannot be learned"
        elif "val" in absent:
            yield "class not in val", None, f"the class {name!r} has no validation boxes, so its AP is unknown"


def _repeated_boxes(split: Split) -> Iterator[Finding]:
    owners = np.repeat(np.arange(len(split)), np.diff(split.offsets))
    rows = np.column_stack([owners, split.labels, split.boxes.view(np.int32)])
    _, first, counts = np.unique(rows.view(f"V{rows.itemsize * 6}"), return_index=True, return_counts=True)
    for row, count in sorted(zip(first[counts > 1], counts[counts > 1], strict=True)):
        box = f"{split.classes[split.labels[row]]!r} box ({', '.join(f'{side:.5g}' for side in split.boxes[row])})"
        yield "repeated box", split.paths[owners[row]], f"the {box} is there {count} times; keep one"


def _images(dataset: Dataset, folder: Folder) -> Iterator[Finding]:
    """Damaged images, and those of val and test that the model would already have seen in training."""
    small = {name: thumbnails(split) for name, split in dataset.splits.items() if split.labelled}
    for name in small:
        for index, error in sorted(small[name].failures.items()):
            yield "unreadable image", dataset.splits[name].paths[index], error.cause
    if "train" not in small:
        return
    train = dataset.splits["train"]
    paths = [train.paths[index] for index in range(len(train))]
    copies = {original(path): path for path in paths if ".rf." in path}
    clips = {clip(path): path for path in paths}
    for name in (name for name in small if name != "train"):
        split, alike = dataset.splits[name], dict(twins(small[name], small["train"]))
        for index in range(len(split)):
            path = split.paths[index]
            if index in alike:
                how = f"the same as or nearly identical to {folder.short(paths[alike[index]])}"
            elif ".rf." in path and original(path) in copies:
                how = f"by its name a copy of the same original as {folder.short(copies[original(path)])}"
            elif clip(path) and clip(path) in clips:
                how = f"by its name a frame of the same video as {folder.short(clips[clip(path)])}"
            else:
                continue
            yield (
                "image also in train",
                path,
                f"{how} in train, which flatters the {name} score; keep both in one split",
            )
