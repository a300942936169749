"""Where a YOLO data set keeps its class names, its images and its label files."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from m2det.data import label_files
from m2det.data.folder import Folder, files_below, parent, refusal
from m2det.data.image_lists import images_in, listed_splits
from m2det.data.label_files import class_name, quote
from m2det.data.moved_paths import Resolver
from m2det.data.names import IMAGE_FOLDERS, LABEL_FOLDERS, fold, split_exactly, stem
from m2det.data.pairing import belonging, pair
from m2det.media.images import is_image

_NAME_FILES = ("classes.txt", ".names", ".labels", "predefined_classes.txt", "labels.txt", "names.txt")
_NOTHING = ("", "null", "~", "none")


@dataclass(frozen=True)
class Names:
    path: str
    by_id: dict[int, str]


@dataclass(frozen=True)
class Layout:
    names: list[Names]
    images: dict[str | None, list[str]]
    """By split."""
    texts: list[str]
    """Every file that could be an image's labels."""
    pairs: dict[str, str]
    keypoints: bool

    def names_for(self, label: str) -> Names | None:
        """The names nearest to a label file: labelImg gives each folder a `classes.txt` in its own order."""
        if len(self.names) < 2:
            return self.names[0] if self.names else None
        above = (names for names in reversed(self.names) if label.startswith(parent(names.path) + os.sep))
        return next(above, self.names[0])


def find_config(folder: Folder) -> list[str]:
    """The YAML file that describes the data set, if one does."""
    paths = [path for path in folder.ending(".yaml", ".yml") if _is_config(path)]
    rivals = [path for path in paths if folder.depth(path) == folder.depth(paths[0])]
    chosen = [path for path in rivals if stem(path) in ("data", "dataset")] or rivals
    if len(chosen) > 1:
        raise refusal(
            folder.root, f"both {' and '.join(map(folder.short, chosen[:2]))} describe data; give one of them"
        )
    return chosen


def has_labels(folder: Folder) -> bool:
    """Whether text files lie about as YOLO's do, for a data set without a YAML."""
    return bool(named_like_images(folder)) or any(map(_is_name_file, folder.ending(".txt", ".names")))


def named_like_images(folder: Folder) -> list[str]:
    stems = set(map(stem, folder.images))
    return [path for path in folder.ending(".txt") if stem(path) in stems]


def read(folder: Folder, config: str | None) -> Layout:
    settings = _settings(config) if config else {}
    names = _configured_names(folder, config, settings) if config else []
    images = _configured_images(folder, config, settings) if config else {}
    if images:
        everything = _joined(images)
        texts = _texts_near(everything)
        pairs = pair(folder, everything, texts)
    elif images := listed_splits(folder):
        listed, with_lists = dict.fromkeys(_joined(images)), {None, *images}
        texts = list(dict.fromkeys([*folder.ending(".txt"), *_texts_near([*listed])]))
        pairs = pair(folder, [*(listed | dict.fromkeys(folder.images))], texts)
        for image in (image for image in pairs if image not in listed):
            if folder.split_of(image) in with_lists:
                folder.note("unlisted image", image, "it has labels, but no split's list names it; left out")
            else:
                images.setdefault(folder.split_of(image), []).append(image)
    else:
        texts = folder.ending(".txt")
        pairs = pair(folder, folder.images, texts)
        for image in belonging(folder, pairs):
            images.setdefault(folder.split_of(image), []).append(image)
    if not names:
        labels = set(pairs.values())
        files = [path for path in folder.ending(*_NAME_FILES) if _is_name_file(path) and path not in labels]
        names = [found for path in files if (found := _listed_names(path)).by_id]
    return Layout(names, images, texts, pairs, keypoints="kpt_shape" in settings)


def _joined(images: dict[str | None, list[str]]) -> list[str]:
    return list(dict.fromkeys(image for found in images.values() for image in found))


def _is_config(path: str) -> bool:
    start = label_files.read_start(path, label_files.MAX_LABEL_BYTES)
    return stem(path) == "data" or re.search(r"""(?im)(^|[\r{,] *)["']?names["']? *:""", start) is not None


def _is_name_file(path: str) -> bool:
    name = fold(path).rpartition("/")[2]
    return name in _NAME_FILES or name.endswith((".names", ".labels"))


def _settings(config: str) -> dict[str, Any]:
    document = label_files.read_yaml(config)
    if not isinstance(document, dict):
        raise refusal(config, "not a YOLO data set's YAML, which has `names:` and `train:`; correct it")
    given = {key: value for key, value in document.items() if not isinstance(value, str) or fold(value) not in _NOTHING}
    return {key.strip().lower(): value for key, value in given.items()}


def _listed_names(path: str) -> Names:
    lines = label_files.read_text(path).strip().splitlines()
    return Names(path, {id_: class_name(line.strip()) for id_, line in enumerate(lines) if line.strip()})


def _configured_names(folder: Folder, config: str, settings: dict[str, Any]) -> list[Names]:
    names = settings.get("names")
    if not names:
        return []
    if isinstance(names, str) and (file := Resolver(parent(config)).find(names)) and _is_name_file(file):
        return [found] if (found := _listed_names(file)).by_id else []
    items = list(names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else [])
    by_id = {}
    for id_, name in items or [(None, None)]:
        if not (name and isinstance(name, str)) or not (whole := re.fullmatch(r"\+?(\d{1,9})(\.0*)?", str(id_))):
            raise refusal(config, f"`names` is {quote(names)}; write a list, [cat, dog], or a map, {{0: cat, 1: dog}}")
        by_id[int(whole[1])] = class_name(name)
    if isinstance(count := settings.get("nc"), str) and count.isdecimal() and count.lstrip("0") != str(len(by_id)):
        folder.note("class count", config, f"`nc` is {quote(count)}, but there are {len(by_id)} names; the names count")
    return [Names(config, by_id)]


def _configured_images(folder: Folder, config: str, settings: dict[str, Any]) -> dict[str | None, list[str]]:
    """The images that `train:`, `val:` and `test:` lead to. Where one leads nowhere, a folder of its name stands in."""
    base = settings.get("path", "")
    resolver = Resolver(parent(config), base if isinstance(base, str) else "")
    images: dict[str | None, list[str]] = defaultdict(list)
    lost = {}
    for key, value in settings.items():
        if not (split := split_exactly(key)) or (key in ("minival", "trainval") and split in settings):
            continue
        for place in value if isinstance(value, list) else [value]:
            if not isinstance(place, str):
                raise refusal(config, f"`{key}` is {quote(value)}; write a path, or a list of paths")
            if found := _images_at(folder, resolver, resolver.find(place)):
                images[split] += found
            else:
                lost[place] = split
    replaced = set()
    for split in set(lost.values()) - set(images):
        if found := [image for image in folder.images if folder.split_of(image) == split]:
            images[split] = found
            replaced.add(split)
    for place, split in lost.items():
        if images and split not in replaced:
            folder.note("missing folder", config, f"no images at {place!r}, for the {split} split; left out")
    return {split: list(dict.fromkeys(found)) for split, found in images.items()}


def _images_at(folder: Folder, resolver: Resolver, place: str | None) -> list[str]:
    """The images in a folder, or named in a text file."""
    if place is None or is_image(place):
        return [place] if place else []
    if Path(place).is_dir():
        return list(filter(is_image, files_below(place)))
    return images_in(folder, resolver, place)


def _texts_near(images: list[str]) -> list[str]:
    """The text files beside these images, and in the `labels` folders that are siblings of theirs."""
    places = [Path(place) for place in dict.fromkeys(map(parent, images))]
    homes = {place.parent for place in places} | set(places)
    for place in places:
        homes.update([above.parent for above in place.parents if fold(above.name) in IMAGE_FOLDERS][:1])
    listing = {home: next(os.walk(home), ("", [], [])) for home in sorted(homes)}
    files = [f"{place}{os.sep}{name}" for place in places for name in sorted(listing[place][2]) if name[0] != "."]
    for home, (_, folders, _) in listing.items():
        files += [path for name in sorted(folders) if fold(name) in LABEL_FOLDERS for path in files_below(home / name)]
    return [path for path in dict.fromkeys(files) if path.lower().endswith(".txt")]
