"""Reading a data set, a split of it or its truth, whatever the format."""

import logging
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from m2det.data import coco, yolo
from m2det.data.dataset import Dataset, Problem, Split
from m2det.data.folder import Folder, by_parent, refusal
from m2det.data.formats import read_folder
from m2det.data.names import LABEL_FOLDERS, fold, split_called
from m2det.data.repairs import build_split
from m2det.data.splits import arrange
from m2det.data.stated import Part, Stated
from m2det.media.images import is_image

log = logging.getLogger(__name__)

_FILES_NAMED = 3


def read_dataset(path: str | Path, *, quiet: bool = False) -> Dataset:
    """Read a COCO, VOC or YOLO data set from its folder, its JSON or its YAML. Nothing there is changed.

    Each kind of repair is logged once, unless `quiet`; `problems` lists them all.
    """
    folder, stated = _read_labels(path)
    parts = arrange(folder, stated)
    if stated.format == "coco" and Path(path).is_dir():
        _note_unlisted(folder, stated.parts)
    return _build(folder, stated, parts, quiet=quiet)


def read_split(path: str | Path, name: str) -> Split:
    """The same split as `read_dataset(path).split(name)`, without the time that the others take."""
    folder, stated = _read_labels(path, only=split_called(name))
    return _build(folder, stated, _only(name, arrange(folder, stated))).split(name)


def read_truth(path: str | Path, split_name: str) -> dict[str, Any]:
    """A split's ground truth in COCO's format; or all of one COCO file's, whatever split it is.

    No image is opened, except for the sizes that YOLO's fractions need.
    """
    folder, stated = _read_labels(path, only=split_called(split_name), find_images=False)
    if stated.format == "coco" and Path(path).is_file():
        split_name = stated.parts[0].split = "val" if stated.parts[0].labelled else "test"
    parts = _only(split_name, arrange(folder, stated, need_images=False))
    return _build(folder, stated, parts, open_images=stated.fractions).split(split_name).truth()


def summarise(problems: list[Problem]) -> list[str]:
    """A line for each kind of problem, with its count and its first few files."""
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.kind].append(problem)
    lines = []
    for kind, (first, *rest) in kinds.items():
        line = first.cause if first.file == "." else f"{first.file}: {first.cause}"
        if rest:
            others = list(dict.fromkeys(problem.file for problem in rest if problem.file != first.file))
            named = ", ".join(others[: _FILES_NAMED - 1]) + (" and others" if len(others) >= _FILES_NAMED else "")
            line = f"{kind}, {len(rest) + 1:,} times. {line}" + (f". Also in {named}" if others else "")
        lines.append(line)
    return lines


def _read_labels(given: str | Path, only: str | None = None, find_images: bool = True) -> tuple[Folder, Stated]:
    path = Path(os.path.abspath(os.path.expanduser(given)))  # noqa: PTH100, PTH111 - links stay as the user sees them
    if not os.path.exists(path):  # noqa: PTH110
        raise refusal(given, "no such file or folder; give a data set's folder, its COCO JSON or its YOLO YAML")
    if path.is_dir():
        folder = Folder(path)
        return folder, read_folder(folder, only, find_images)
    if path.suffix.lower() == ".json":
        folder = Folder(_home(path))
        return folder, coco.read(folder, [str(path)], find_images)
    if path.suffix.lower() in (".yaml", ".yml"):
        folder = Folder(path.parent)
        return folder, yolo.read(folder, str(path))
    remedy = "unpack it and give the folder" if path.suffix.lower() in (".zip", ".tar", ".gz") else "give its folder"
    raise refusal(given, f"not a COCO JSON or a YOLO YAML; {remedy}")


def _home(json: Path) -> Path:
    """The folder of a COCO file's data set: the one above, where the file has a folder of labels to itself."""
    has_images = any(map(is_image, json.parent.iterdir())) or (json.parent / "images").is_dir()
    is_for_labels = any(word in fold(json.parent.name) for word in (*LABEL_FOLDERS, "json"))
    return json.parent.parent if is_for_labels and not has_images else json.parent


def _note_unlisted(folder: Folder, parts: list[Part]) -> None:
    listed = {entry.path for part in parts for entry in part.entries}
    for place, images in by_parent(folder.images).items():
        unlisted = [image for image in images if image not in listed]
        if 0 < len(unlisted) < len(images) and split_called(folder.short(place)) != "test":  # test-dev is a subset
            for image in unlisted:
                folder.note("unlisted image", image, "no COCO file lists it; left out")


def _only(name: str, parts: dict[str, Part]) -> dict[str, Part]:
    """That part alone. If there is none, all of them, so that the error can name the choices."""
    return {key: part for key, part in parts.items() if key == split_called(name)} or parts


def _build(
    folder: Folder, stated: Stated, parts: dict[str, Part], open_images: bool = True, quiet: bool = False
) -> Dataset:
    splits = {name: build_split(folder, stated, name, part, open_images) for name, part in parts.items()}
    problems = folder.problems
    for name, split in splits.items():
        if open_images and (len(split) == 0 or (split.labelled and len(split.boxes) == 0)):
            files = {folder.short(path) for entry in parts[name].entries for path in (entry.source, entry.path or "")}
            why = "".join(summarise([problem for problem in problems if problem.file in files])[-1:])
            raise refusal(folder.root, f"nothing in the {name} split can be used: {why}")
    for line in [] if quiet else summarise(problems):
        log.warning(line)
    return Dataset(folder.root, stated.format, tuple(stated.classes), splits, problems)
