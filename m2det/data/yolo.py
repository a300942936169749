"""YOLO: a text file per image, with a row `class x y width height` per object, in fractions of the image."""

import math
import re
from pathlib import Path

from m2det.data import label_files, yolo_layout
from m2det.data.folder import Folder, parent, refusal
from m2det.data.label_files import number, quote
from m2det.data.names import LABEL_FOLDERS, fold, split_exactly, stem
from m2det.data.pairing import as_part, looked_in
from m2det.data.stated import Entry, Row, Stated
from m2det.data.yolo_layout import Layout, Names

_LARGEST_FRACTION = 2.0
"""A box may stick out of its image. One that reaches this far was written in pixels."""
_MOST_UNNAMED_CLASSES = 10_000


def read(folder: Folder, config: str | None) -> Stated:
    layout = yolo_layout.read(folder, config)
    used = (layout.pairs[image] for images in layout.images.values() for image in images if image in layout.pairs)
    rows = {path: _read_rows(path, layout.names_for(path), layout.keypoints) for path in dict.fromkeys(used)}
    _note_orphans(folder, layout)

    parts = []
    for split, images in layout.images.items():
        entries = []
        for image in images:
            label = layout.pairs.get(image)
            entries.append(Entry(folder.short(image), image, label or image, rows[label] if label else []))
        parts.append(as_part(folder, split, entries, looked_in(folder, entries, ".txt", "labels")))
    return Stated("yolo", _classes(folder, layout.names, rows), parts, fractions=True)


def _classes(folder: Folder, files: list[Names], rows: dict[str, list[Row]]) -> dict[str, int]:
    if not files:
        folder.note("no class names", folder.root, "no data.yaml or classes.txt; the classes are named by number")
        last = max((int(row[0]) for found in rows.values() for row in found), default=-1)
        return {str(id_): id_ for id_ in range(last + 1)}
    classes: dict[str, int] = {}
    for names in files:
        if len(set(names.by_id.values())) < len(names.by_id):
            folder.note("repeated class", names.path, "a name is given to several class numbers; read as one class")
        for id_, name in sorted(names.by_id.items()):
            classes.setdefault(name, id_)
    return classes


def _note_orphans(folder: Folder, layout: Layout) -> None:
    used = {*layout.pairs.values(), *(names.path for names in layout.names)}
    places = set(map(parent, layout.pairs.values()))
    for path in layout.texts:
        if path in used or split_exactly(stem(path)) or stem(path).startswith(("readme", "classes", "license")):
            continue
        if parent(path) in places or LABEL_FOLDERS.intersection(fold(folder.short(parent(path))).split("/")):
            folder.note("label file without an image", path, "no image in any split has its name; left out")


def _read_rows(path: str, names: Names | None, keypoints: bool) -> list[Row]:
    lines = label_files.read_text(path).splitlines()
    numbered = [(count, text) for count, line in enumerate(lines, start=1) if (text := line.partition("#")[0].strip())]
    label_files.limit_boxes(path, len(numbered))
    rows = []
    for count, line in numbered:
        try:
            rows.append(_row(line, names, keypoints))
        except ValueError as error:
            raise refusal(path, str(error), count) from error
    return rows


def _row(line: str, names: Names | None, keypoints: bool) -> Row:
    try:
        label, *values = map(float, line.split())
    except ValueError:  # Commas: between the numbers, or within them.
        fields = re.split(r"\s*[,;]\s+|[\s;]+" if len(re.split(r"[\s;]+", line)) >= 5 else r"\s*,\s*|\s+", line)
        label, *values = map(number, fields)

    if len(values) in (4, 5) or (keypoints and len(values) > 4):  # A fifth is a score or a track's number.
        values = values[:4]
        x, y, width, height = values[0] - values[2] / 2, values[1] - values[3] / 2, values[2], values[3]
    elif len(values) >= 6 and len(values) % 2 == 0:
        x, y = min(values[0::2]), min(values[1::2])
        width, height = max(values[0::2]) - x, math.nan if math.isnan(sum(values)) else max(values[1::2]) - y
    else:
        raise ValueError(f"{len(values) + 1} numbers; write `class x y width height`, or a class and a polygon")
    if _LARGEST_FRACTION < max(values) < math.inf:
        raise ValueError(f"{max(values):g} looks like pixels; divide by the image's width and height to get 0 to 1")
    return _class(label, names), x, y, width, height, math.nan, False


def _class(label: float, names: Names | None) -> str:
    if not label.is_integer() or label < 0:
        raise ValueError(f"the class is {quote(label)}; write a whole number from 0")
    if names is None:
        if label >= _MOST_UNNAMED_CLASSES:
            raise ValueError(f"class {label:g}, but nothing names the classes; add a classes.txt with a name a line")
        return str(int(label))
    if label not in names.by_id:
        known = f"{len(names.by_id)} classes ({min(names.by_id)} to {max(names.by_id)})"
        raise ValueError(f"class {label:g}, but {Path(names.path).name} names {known}; correct the row or add the name")
    return names.by_id[int(label)]
