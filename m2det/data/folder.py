"""A data set's folder while it is read: its files, and the problems met in them.

Paths are plain strings here, because `Path` objects would take seconds at COCO's size.
"""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from m2det.data.dataset import Problem
from m2det.data.names import IMAGE_FOLDERS, fold, split_called, split_exactly
from m2det.errors import InputError
from m2det.media.images import is_image, walk

_NOT_DATA = re.compile(r"SegmentationClass|SegmentationObject|[/\\]runs[/\\](detect\b|(train|val)[/\\]exp)")
"""VOC's masks, and the pictures and predictions that Ultralytics leaves."""


def files_below(folder: str | Path) -> list[str]:
    """Every file in and below a folder, but for hidden ones and those that are never data."""
    found = ((place, names) for place, names in walk(folder) if not _NOT_DATA.search(place, len(str(folder))))
    return [place + os.sep + name for place, names in found for name in names]


def parent(path: str) -> str:
    return path.rpartition(os.sep)[0]


def by_parent(paths: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[parent(path)].append(path)
    return groups


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.problems: list[Problem] = []
        self._prefix = os.path.join(root, "")  # noqa: PTH118
        self._splits: dict[str, str | None] = {}

    @cached_property
    def files(self) -> list[str]:
        return files_below(self.root)

    @cached_property
    def images(self) -> list[str]:
        return list(filter(is_image, self.files))

    def ending(self, *suffixes: str) -> list[str]:
        """The files with one of these extensions in any case, nearest the top first."""
        return sorted((path for path in self.files if path.lower().endswith(suffixes)), key=self.depth)

    def depth(self, path: str) -> int:
        return path.count(os.sep) - self._prefix.count(os.sep)

    def short(self, path: str | Path) -> str:
        """A path as it is shown: relative to the data set, where it lies inside."""
        return "." if str(path) == str(self.root) else str(path).removeprefix(self._prefix).replace(os.sep, "/")

    def split_of(self, path: str) -> str | None:
        """The split that a file's folders name. The outermost decides: `val/train/1.jpg` shows a train."""
        folder = parent(path)
        if folder not in self._splits:
            names = self.short(folder).split("/")
            # People call any scratch folder `test`, so the top folder's own name counts only for validation.
            top = "val" if split_exactly(self.root.name) == "val" else None
            exact, loose = map(split_exactly, names), map(split_called, self._wrappers_last(names))
            self._splits[folder] = next(filter(None, itertools.chain(exact, loose)), top)
        return self._splits[folder]

    def is_for_images(self, place: str) -> bool:
        """Whether a folder is, or lies in, one with a name such as `images`."""
        return not IMAGE_FOLDERS.isdisjoint(fold(self.short(place)).split("/"))

    def note(self, kind: str, path: str | Path, cause: str) -> None:
        self.problems.append(Problem(self.short(path), cause, kind))

    def _wrappers_last(self, names: list[str]) -> list[str]:
        """A folder that holds every image, such as `Training Data`, says less than the folders in it."""
        if sum(map(bool, map(split_called, names))) < 2:
            return names
        shared = max(n for n in range(len(names) + 1) if names[:n] == self._wrappers[:n])
        return names[shared:] + names[:shared][::-1]

    @cached_property
    def _wrappers(self) -> list[str]:
        return self.short(os.path.commonpath([*by_parent(self.images)] or [str(self.root)])).split("/")


def refusal(path: str | Path, cause: str, line: int | None = None) -> InputError:
    """The error for a file that cannot be used, kept to one line whatever the file's own text holds."""
    place = f"{path} line {line}" if line else path
    return InputError(" ".join(f"{place}: {cause}".splitlines()))


def ambiguity(folder: Folder, labels: str, images: Sequence[str]) -> InputError:
    """The error for labels that fit several images, as when drawn copies are kept beside the photos."""
    both = " and ".join(map(folder.short, images[:2]))
    return refusal(labels, f"fits both {both}; move the wrong one out of the data set's folder")
