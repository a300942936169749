"""PASCAL VOC: an XML file per image, and perhaps lists of each split's images in `ImageSets/Main`."""

import math
import os
import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from m2det.data import label_files
from m2det.data.folder import Folder, by_parent, parent, refusal
from m2det.data.names import fold, split_exactly, stem, words
from m2det.data.pairing import as_part, belonging, looked_in, pair
from m2det.data.stated import Entry, Row, Stated
from m2det.media.images import is_image

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find(folder: Folder) -> list[str]:
    """The XML files in each folder that holds VOC annotations."""
    groups = by_parent(folder.ending(".xml")).values()
    return [path for paths in groups if any(map(_is_annotation, paths[:20])) for path in paths]


def read(folder: Folder, files: list[str]) -> Stated:
    entries = _entries(folder, files)
    lists = _lists(folder, os.path.commonpath(files) + os.sep)
    listed = {home: _Index(entries, home) for home in {home for home, _ in lists}}
    groups = {(home, split): listed[home].named_in(folder, path) for (home, split), path in lists.items()}
    for (home, split), path in lists.items():
        if words(stem(path)) == ["trainval"]:
            val = set(map(id, groups.get((home, "val"), [])))
            groups[home, split] = [entry for entry in groups[home, split] if id(entry) not in val]

    taken = {id(entry) for group in groups.values() for entry in group}
    homes = tuple(listed)
    for entry in entries:
        if id(entry) not in taken:
            split = None if entry.source.startswith(homes) else folder.split_of(entry.path or entry.source)
            groups.setdefault(("", split), []).append(entry)

    parts = [
        as_part(folder, split, group, looked_in(folder, group, ".xml", "Annotations"))
        for (_, split), group in groups.items()
        if group
    ]
    names = sorted({row[0] for entry in entries for row in entry.rows})
    return Stated("voc", {name: id_ for id_, name in enumerate(names, start=1)}, parts)


def has_objects(path: str) -> bool:
    return any(_tag(child) == "object" for child in label_files.read_xml(path))


def _is_annotation(path: str) -> bool:
    start = label_files.read_start(path, label_files.MAX_LABEL_BYTES)
    return re.search(r"<(\w+:)?(annotation[\s>/]|bndbox)", start, re.IGNORECASE) is not None


def _entries(folder: Folder, files: list[str]) -> list[Entry]:
    """An entry per image, and one per XML file that has no image. The file's own name counts before `<filename>`."""
    stated = {path: entry for path in files if (entry := _parse(folder, path))}
    pairs = pair(folder, folder.images, list(stated))
    taken = set(pairs.values())
    spare = defaultdict(list)
    for image in folder.images:
        if image not in pairs:
            spare[stem(image)].append(image)

    entries = []
    for path, entry in stated.items():
        if path not in taken:
            if len(namesakes := spare.pop(stem(entry.name), [])) == 1:
                pairs[namesakes[0]] = path
            else:
                entries.append(entry)
    for image in belonging(folder, pairs):
        entry = stated[pairs[image]] if image in pairs else Entry(image, image, image)
        entries.append(Entry(folder.short(image), image, entry.source, entry.rows, entry.size))
    return sorted(entries, key=lambda entry: entry.source)


def _parse(folder: Folder, path: str) -> Entry | None:
    root = label_files.read_xml(path)
    objects = [child for child in root if _tag(child) == "object"]  # Only children: a <part> has a box too.
    if _tag(root) != "annotation" and not objects:
        folder.note("unused label file", path, "not a VOC annotation; left out")
        return None
    label_files.limit_boxes(path, len(objects))
    rows = []
    for count, element in enumerate(objects, start=1):
        try:
            rows.append(_row(_children(element)))
        except ValueError as error:
            raise refusal(path, f"object {count}: {error}") from error
    fields = _children(root)
    size = _children(fields.get("size"))
    stated = label_files.stated_size(_text(size, "width"), _text(size, "height"))
    return Entry(_text(fields, "filename") or Path(path).stem, None, path, rows, stated)


def _row(fields: dict[str, Element]) -> Row:
    name, box = _text(fields, "name"), _children(fields.get("bndbox"))
    corners = [_text(box, corner) for corner in _CORNERS]
    if not name or not all(corners):
        missing = "name" if not name else _CORNERS[corners.index("")] if box else "bndbox"
        raise ValueError(f"no <{missing}>; add it or remove the object")
    xmin, ymin, xmax, ymax = map(label_files.number, corners)
    (x, width), (y, height) = _span(xmin, xmax), _span(ymin, ymax)
    return label_files.class_name(name), x, y, width, height, math.nan, label_files.flag(_text(fields, "difficult"))


def _span(first: float, last: float) -> tuple[float, float]:
    """The start and length of the pixels from `first` to `last`, which count from 1 and are both inside."""
    if first == last:
        return first, 0
    return (first - 1, last - first + 1) if first < last else (first, last - first - 1)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _children(element: Element | None) -> dict[str, Element]:
    return {} if element is None else {_tag(child): child for child in element}


def _text(fields: dict[str, Element], tag: str) -> str:
    return (fields[tag].text or "").strip() if tag in fields else ""


def _lists(folder: Folder, shared: str) -> dict[tuple[str, str | None], str]:
    """The list for each split of each year's folder. `trainval.txt` serves only where there is no `train.txt`.

    Outside `ImageSets`, a list must lie above all the XML files, whose paths begin with `shared`.
    """
    lists: dict[tuple[str, str | None], str] = {}
    for path in sorted(folder.ending(".txt"), key=lambda path: ("trainval" in stem(path), -folder.depth(path))):
        match = re.fullmatch(r"(.*[/\\])imagesets([/\\]main)?", parent(path), re.IGNORECASE)
        home = match[1] if match else parent(path) + os.sep
        if (match or shared.startswith(home)) and (split := split_exactly(stem(path))):
            lists.setdefault((home, split), path)
    return dict(sorted(lists.items()))


class _Index:
    """The entries below one folder, under the names that a list may give them."""

    def __init__(self, entries: list[Entry], home: str) -> None:
        self._entries: dict[str, Entry] = {}
        for entry in entries:
            if entry.source.startswith(home):
                names = fold(entry.source[len(home) :]).rpartition(".")[0].split("/")
                for start in range(len(names)):
                    self._entries.setdefault("/".join(names[start:]), entry)

    def named_in(self, folder: Folder, path: str) -> list[Entry]:
        found = {}
        for line in filter(None, map(str.strip, label_files.read_text(path).splitlines())):
            # A line may go on after the name, with a flag or with the path of the XML file.
            entry = self._get(fold(line)) or self._get(fold(line.split()[0]))
            if entry:
                found[id(entry)] = entry
            else:
                cause = f"it lists {label_files.quote(line)}, which has no image and no label file; left out"
                folder.note("missing image", path, cause)
        return list(found.values())

    def _get(self, name: str) -> Entry | None:
        is_file = is_image(name) or name.endswith(".xml")
        return self._entries.get(name) or (self._entries.get(stem(name)) if is_file else None)
