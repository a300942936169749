"""Finding the images that a COCO file names. The format does not say what `file_name` is relative to."""

import os
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from m2det.data.folder import Folder, ambiguity, parent
from m2det.data.names import IMAGE_FOLDERS, fold, split_called, stem
from m2det.data.stated import Part

_LONGEST_TAIL = 4


class ImageFinder:
    """Matches a name with the image whose path ends most like it, anywhere in the data set's folder."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._tails: dict[int, dict[str, list[str]]] = {}

    def locate(self, part: Part) -> None:
        """Set each entry's path, where its image is found."""
        folder, home = self._folder, parent(part.origin)
        has_own_folder = part.split is not None and any(folder.split_of(path) == part.split for path in folder.images)

        @cache
        def rank(place: str) -> tuple[int, ...]:
            """The best folder is the file's own, its split's, the nearest, or one that is named for images."""
            own = folder.split_of(place + os.sep) == part.split
            named = fold(place).rpartition("/")[2] in stem(part.origin)
            plain = all(name in IMAGE_FOLDERS or split_called(name) for name in fold(folder.short(place)).split("/"))
            return place == home, own, _shared_depth(place, home), named, folder.is_for_images(place), plain

        def choose(name: str, paths: list[str]) -> str:
            """Equally good images must be copies of one another."""
            tail = os.sep + name.replace("\\", "/").replace("/", os.sep)
            ranks = {
                path: (path == home + tail, rank(parent(path)), path == f"{folder.root}{tail}", path.endswith(tail))
                for path in paths
            }
            best = max(ranks.values())
            first, *rivals = (path for path in paths if ranks[path] == best)
            for rival in rivals:
                if Path(rival).stat().st_size != Path(first).stat().st_size:
                    raise ambiguity(folder, f"{part.origin}, image {name!r}", [first, rival])
            return first

        lengths = []
        for entry in part.entries:
            length, paths = self._matches(entry.name)
            if length == 1 and has_own_folder:  # `train/1.jpg` cannot stand in for a missing `val/1.jpg`.
                paths = [path for path in paths if folder.split_of(path) in (part.split, None)]
            paths = [choose(entry.name, paths)] if len(paths) > 1 else paths
            entry.path = paths[0] if paths else _as_written(home, entry.name)
            lengths.append(length)

        # Nor can `clip1/1.jpg` stand in for `clip2/1.jpg`: an image goes to the name that matches it best.
        best: Counter[str | None] = Counter()
        for entry, length in zip(part.entries, lengths, strict=True):
            best[entry.path] = max(best[entry.path], length)
        for entry, length in zip(part.entries, lengths, strict=True):
            entry.path = entry.path if length == best[entry.path] else None
            entry.source = entry.path or entry.name

    def _matches(self, name: str) -> tuple[int, list[str]]:
        """The images that share the most trailing names with this path, and how many names they share."""
        for spelling in (name, unquote(name).rpartition("?d=")[2]):  # Label Studio writes the URLs that it serves.
            names = fold(spelling).strip().split("/")
            for length in range(min(len(names), _LONGEST_TAIL), 0, -1):
                if paths := self._by_tail(length).get("/".join(names[-length:])):
                    return length, paths
        return 0, []

    def _by_tail(self, length: int) -> dict[str, list[str]]:
        if length not in self._tails:
            self._tails[length] = defaultdict(list)
            for path in self._folder.images:
                self._tails[length]["/".join(fold(path).split("/")[-length:])].append(path)
        return self._tails[length]


def _shared_depth(one: str, other: str) -> int:
    return len(os.path.commonpath([one or os.sep, other or os.sep]))


def _as_written(home: str, name: str) -> str | None:
    """A path that leads out of the data set's folder, or to a file without an image's extension."""
    path = os.path.normpath(os.path.join(home, name.replace("\\", "/")))  # noqa: PTH118
    return path if os.path.isfile(path) else None  # noqa: PTH113 - it takes names too long for the system
