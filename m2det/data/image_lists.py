"""Text files that list a split's images, as Darknet's `train.txt` does."""

import re
import sys
from collections import defaultdict

from m2det.data import label_files
from m2det.data.folder import Folder, parent
from m2det.data.moved_paths import Resolver
from m2det.data.names import split_called, split_exactly, stem
from m2det.media.images import is_image


def listed_splits(folder: Folder) -> dict[str | None, list[str]]:
    """The images in every folder's lists, by split. Without training images there are none."""
    stems, roles = set(map(stem, folder.images)), _darknet_roles(folder)
    lists: dict[tuple[str, str], str] = {}
    for path in sorted(folder.ending(".txt"), key=lambda path: not split_exactly(stem(path))):
        split = None if stem(path) in stems else roles.get(stem(path)) or split_called(stem(path))
        if not split or not any(is_image(line.strip()) for line in _first_lines(path)):
            continue
        if (used := lists.setdefault((parent(path), split), path)) != path:
            folder.note("unused label file", path, f"the {split} split is read from {folder.short(used)}")
    if len(lists) == 1 and not any(stem(path) in roles or split_exactly(stem(path)) for path in lists.values()):
        return {}  # alone, `blurred_train_images.txt` is only somebody's notes
    images: dict[str | None, list[str]] = defaultdict(list)
    resolver = Resolver(str(folder.root))
    for (_, split), path in lists.items():
        images[split] += images_in(folder, resolver, path)
    return {split: list(dict.fromkeys(found)) for split, found in images.items() if found} if images["train"] else {}


def images_in(folder: Folder, resolver: Resolver, path: str) -> list[str]:
    """The images that one list names: beside it, or else where `resolver` finds them."""
    lines, beside = filter(None, map(str.strip, label_files.read_text(path).splitlines())), Resolver(parent(path))
    found = {line: beside.find_file(line) or resolver.find_file(line) if is_image(line) else None for line in lines}
    if not any(found.values()):  # CVAT lists images that it does not export, and their owner adds them in their own way
        namesakes = defaultdict(list)
        for image in folder.images:
            if folder.split_of(image) in (None, split_called(stem(path))):
                namesakes[stem(image)].append(image)
        found = {line: namesakes[stem(line)][0] if len(namesakes[stem(line)]) == 1 else None for line in found}
    for line in (line for line, image in found.items() if not image):
        folder.note("missing image", path, f"it lists {label_files.quote(line)}, which was not found; left out")
    return list(dict.fromkeys(filter(None, found.values())))


def _darknet_roles(folder: Folder) -> dict[str, str | None]:
    """The split of each list that an `obj.data` names. Darknet's own guides validate on `test.txt`."""
    lines = (line for path in folder.ending(".data") for line in _first_lines(path))
    named = [match.groups() for line in lines if (match := re.match(r"\s*(train|valid)\s*=([^#]+)", line))]
    return {stem(path.strip()): split_called(key) for key, path in sorted(named, reverse=True)}  # `train` wins a tie


def _first_lines(path: str) -> list[str]:
    """Of a file that may be anything, such as a long log, and so is refused for neither its size nor its encoding."""
    return label_files.read_start(path, sys.maxsize).strip().splitlines()[:20]
