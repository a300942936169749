"""Made-up inputs of any size, cut from scikit-image's public-domain photos so that the shipped model finds things."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from m2det.extras import require
from m2det.media.recording import Recorder

DISTINCT_FILES = 256
BOXES_AN_IMAGE = 860 / 118


def pictures(width: int, height: int, seed: int = 0) -> Iterator[NDArray[np.uint8]]:
    """Endless random crops under grain. At 640 x 480 their JPEGs are as large and as slow to decode as COCO's."""
    require("demo", "skimage")
    from skimage import data

    random, sources = np.random.default_rng(seed), [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    grain = np.tile(random.integers(40, size=(height, width, 1), dtype=np.uint8), 3)
    while True:
        source = sources[random.integers(len(sources))]
        top, left, bottom, right = random.integers(1, 60, 4)
        yield np.asarray(cv2.add(cv2.resize(source[top:-bottom, left:-right], (width, height)), grain))


def write_photos(folder: Path, count: int, width: int = 640, height: int = 480, seed: int = 0) -> list[Path]:
    """JPEGs. Past the first few hundred they are hard links, so that COCO's number takes no disk."""
    folder.mkdir(parents=True)
    paths = [folder / f"{number:06}.jpg" for number in range(count)]
    for path, picture in zip(paths[:DISTINCT_FILES], pictures(width, height, seed), strict=False):
        Image.fromarray(picture).save(path, quality=90)
    for number in range(DISTINCT_FILES, count):
        paths[number].hardlink_to(paths[number % DISTINCT_FILES])
    return paths


def write_video(path: Path, frames: int) -> Path:
    """A pan across one photo, in 1080p at 30 frames a second."""
    wide, recorder = next(pictures(1920 + frames, 1080)), Recorder(path)
    for number in range(frames):
        recorder.write(wide[:, number : number + 1920].copy(), number / 30, 1 / 30)
    recorder.close()
    return path


def write_coco(
    folder: Path, counts: dict[str, int], classes: Sequence[str], width: int = 640, height: int = 480
) -> Path:
    """A data set in COCO's layout with `counts` images by split, and as many random boxes an image as COCO has."""
    (folder / "annotations").mkdir(parents=True)
    for seed, (split, count) in enumerate(counts.items()):
        random, boxes = np.random.default_rng(seed), round(count * BOXES_AN_IMAGE)
        paths = write_photos(folder / f"{split}2017", count, width, height, seed)
        xywh = (random.uniform(0.03, 0.5, (boxes, 4)) * [width, height, width, height]).round(2).tolist()
        rows = zip(random.integers(count, size=boxes), random.integers(len(classes), size=boxes), xywh, strict=True)
        labels = {
            "images": [{"id": n, "file_name": p.name, "width": width, "height": height} for n, p in enumerate(paths)],
            "categories": [{"id": n, "name": name} for n, name in enumerate(classes)],
            "annotations": [
                {"id": n, "image_id": int(image), "category_id": int(label), "bbox": box, "iscrowd": 0}
                for n, (image, label, box) in enumerate(rows, start=1)
            ],
        }
        (folder / "annotations" / f"instances_{split}2017.json").write_text(json.dumps(labels))
    return folder
