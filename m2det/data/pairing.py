"""Matching images with their label files, for the formats that keep one file per image."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from m2det.data.folder import Folder, ambiguity, by_parent, parent
from m2det.data.names import IMAGE_FOLDERS, LABEL_FOLDERS, fold, split_exactly, stem
from m2det.data.stated import Entry, Part
from m2det.media.images import is_image


def pair(folder: Folder, images: list[str], labels: list[str]) -> dict[str, str]:
    """Give each image its label file, where it has one.

    They pair when their paths are equal but for folders such as `images`, `labels` and `Annotations`. Those left
    over pair by name alone, if their folders do not name different splits. A choice of images is refused.
    """
    places = {(_place(parent(label)), stem(label)): label for label in labels}
    pairs = {image: label for image in images if (label := places.get((_place(parent(image)), stem(image))))}

    taken, stems = set(pairs.values()), set(map(stem, images))
    spare: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for label in labels:
        if label not in taken:
            spare[stem(label) if stem(label) in stems else _label_stem(label)][1].append(label)
    for image in images:
        if image not in pairs and stem(image) in spare:
            spare[stem(image)][0].append(image)
    settled = set(map(parent, taken))
    for namesakes, its_labels in spare.values():
        pairs |= (found := _pair_namesakes(folder, namesakes, its_labels))
        if label := min(set(its_labels) - set(found.values()), default=""):
            rivals = [image for image in namesakes if image not in found and _may_pair(folder, image, label)]
            if len(rivals) > 1 and parent(label) not in settled:
                raise ambiguity(folder, label, rivals)

    first: dict[str, str] = {}
    for image, label in pairs.items():
        if first.setdefault(label, image) != image:
            cause = f"{folder.short(label)} also labels {folder.short(first[label])}; rename or remove one of the two"
            folder.note("shared label file", image, cause)
    return pairs


def belonging(folder: Folder, pairs: dict[str, str]) -> list[str]:
    """The images of a data set that lists none: those in folders that hold labelled images, or are named for it."""
    labelled = set(map(parent, pairs))
    images = []
    for place, files in by_parent(folder.images).items():
        if place in labelled or folder.is_for_images(place) or any(map(split_exactly, folder.short(place).split("/"))):
            images += files
        else:
            folder.note("unlabelled folder", place, f"none of its {len(files):,} images has labels; left out")
    return images


def as_part(folder: Folder, split: str | None, entries: list[Entry], origin: str) -> Part:
    """Gather entries, and count those that have no label file, whose source is their own image."""
    bare = [entry for entry in entries if entry.source == entry.path]
    if split == "test" and len(bare) == len(entries):
        return Part(split, origin, entries, labelled=False)
    for entry in bare:
        folder.note("image without a label file", entry.source, "no label file; used as a background image")
    return Part(split, origin, entries)


def looked_in(folder: Folder, entries: Iterable[Entry], suffix: str, label_folder: str) -> str:
    """Say where a split's label files are or should be."""
    places = [folder.short(place) for place in by_parent(entry.source for entry in entries)]
    return f"{suffix} files named like the images, in {', '.join(places[:3])} or a matching {label_folder} folder"


def _pair_namesakes(folder: Folder, images: list[str], labels: list[str]) -> dict[str, str]:
    """Of files with one name, pair those that are alone: in folders of one name, else in a split, else at all."""
    pairs: dict[str, str] = {}
    for clues in (2, 1, 0):
        groups: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (paths, taken) in enumerate([(images, pairs), (labels, set(pairs.values()))]):
            for path in (path for path in paths if path not in taken):
                key = folder.split_of(path), _place(parent(path)).rpartition("/")[2]
                groups[key[:clues]][side].append(path)
        for ours, theirs in groups.values():
            ours = [image for image in ours if folder.is_for_images(parent(image))] or ours
            if len(ours) == len(theirs) == 1 and _may_pair(folder, ours[0], theirs[0]):
                pairs[ours[0]] = theirs[0]
    return pairs


def _may_pair(folder: Folder, image: str, label: str) -> bool:
    splits = folder.split_of(image), folder.split_of(label)
    return None in splits or splits[0] == splits[1]


@lru_cache
def _place(folder: str) -> str:
    return "/".join(name for name in fold(folder).split("/") if name not in IMAGE_FOLDERS | LABEL_FOLDERS)


def _label_stem(label: str) -> str:
    """`cat` for the `cat.jpg.xml` that some tools write, and for Label Studio's `1a2b3c4d-cat.txt`."""
    name = re.sub(r"^[0-9a-f]{8}(-|__)", "", stem(label))
    return stem(name) if is_image(name) else name
