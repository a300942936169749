"""From the parts that a reader found to one part each for train, val and test."""

import hashlib
import itertools
import math
from dataclasses import replace

from m2det.data.folder import Folder, refusal
from m2det.data.names import SPLITS, original
from m2det.data.stated import Part, Stated

HELD_OUT_SHARE = 0.2


def arrange(folder: Folder, stated: Stated, need_images: bool = True) -> dict[str, Part]:
    """Join the parts of each split, number what has no id, and hold out a validation split if there is none."""
    parts = _with_images(folder, stated.parts) if need_images else stated.parts
    if any(part.split == "train" for part in parts):
        _note_unsplit(folder, parts)
        parts = [part for part in parts if part.split]

    splits = {}
    for name in SPLITS:
        if group := [part for part in parts if (part.split or "train") == name]:
            splits[name] = joined = _join(folder, group, stated.classes)
            if not joined.labelled:
                folder.note("no labels", folder.root, "the test split has no labels, so it cannot be scored here")
            elif not joined.has_boxes:
                orphans = (each.file for each in folder.problems if each.kind == "label file without an image")
                example = next((f"; no image is named like {file}" for file in orphans), "")
                cause = f"the {name} split has no boxes; looked for labels in {joined.origin}{example}"
                raise refusal(folder.root, cause)
    if "train" in splits and "val" not in splits:
        splits |= _hold_out(folder, splits["train"])
    return {name: splits[name] for name in SPLITS if name in splits}


def _note_unsplit(folder: Folder, parts: list[Part]) -> None:
    used = {entry.path for part in parts if part.split for entry in part.entries}
    for part in (part for part in parts if part.split is None):
        left = [entry for entry in part.entries if entry.path not in used]
        if not left:
            folder.note("unused label file", part.origin, "the splits' own files label all of its images")
        for entry in left:
            cause = "it is in none of train, val and test; left out (if a `train` folder is only a class, rename it)"
            folder.note("image in no split", entry.source, cause)


def _with_images(folder: Folder, parts: list[Part]) -> list[Part]:
    """People often fetch all of COCO's labels but only one split's images."""
    if not any(part.has_images for part in parts):
        names = (f", such as {entry.name!r}" for part in parts for entry in part.entries)
        remedy = "put them in this folder, or give the one that holds both"
        raise refusal(folder.root, f"none of the labels' images is here{next(names, '')}; {remedy}")
    for part in parts:
        if not part.has_images:
            cause = f"none of the {len(part.entries):,} images labelled in {folder.short(part.origin)} was found"
            folder.note("split without images", folder.root, f"{cause}; left out")
    return [part for part in parts if part.has_images]


def _join(folder: Folder, group: list[Part], classes: dict[str, int]) -> Part:
    if any(part.labelled for part in group):
        for part in (part for part in group if not part.labelled):  # As VOC2012's test images, beside VOC2007's.
            folder.note("no labels", folder.root, f"{len(part.entries):,} test images have no labels; left out")
        group = [part for part in group if part.labelled]

    origins: dict[str, str] = {}
    for part in group:
        for entry in part.entries:
            if entry.path and (other := origins.setdefault(entry.path, part.origin)) != part.origin:
                raise refusal(part.origin, f"{folder.short(other)} labels {entry.name} too; give the one file to use")

    entries = [entry for part in group for entry in part.entries]
    if len({str(entry.id) for entry in entries if entry.id is not None}) < len(entries):
        entries = [replace(entry, id=number) for number, entry in enumerate(entries, start=1)]
    return replace(group[0], entries=entries, category_ids=_category_ids(group[0].category_ids, classes))


def _category_ids(own: dict[str, int], classes: dict[str, int]) -> dict[str, int]:
    """An id for every class: the split's own, else the data set's, else one that is free."""
    taken = set(own.values())
    spare = itertools.count(max([0, *taken, *classes.values()]) + 1)
    ids = {}
    for name, shared in classes.items():
        ids[name] = own[name] if name in own else next(spare) if shared in taken else shared
        taken.add(ids[name])
    return ids


def _hold_out(folder: Folder, part: Part) -> dict[str, Part]:
    """Split by a hash of each name, so that an image keeps its side when others are added, moved or converted."""
    draws = [_draw(entry.name) for entry in part.entries]
    with_boxes = sorted({draw for draw, entry in zip(draws, part.entries, strict=True) if entry.rows})
    if len(with_boxes) < 2:
        folder.note("no validation split", folder.root, "no validation split, and too few images to hold one out")
        return {}
    # The cut moves only where one side of a tiny set would have no boxes.
    cut = min(max(HELD_OUT_SHARE, math.nextafter(with_boxes[0], 1)), with_boxes[-1])
    train = [entry for draw, entry in zip(draws, part.entries, strict=True) if draw >= cut]
    val = [entry for draw, entry in zip(draws, part.entries, strict=True) if draw < cut]
    cause = f"no validation split; {len(val):,} of {len(draws):,} images are held out, chosen by their file names"
    folder.note("no validation split", folder.root, cause)
    return {"train": replace(part, entries=train), "val": replace(part, entries=val)}


def _draw(name: str) -> float:
    """A number from 0 to 1 that depends only on the name."""
    digest = hashlib.sha256(original(name).encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48
