"""A data set of drawn shapes, for trying things out with no download."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from m2det.boxes.detections import Detections
from m2det.data.writing import label_writer

CLASSES = ("circle", "square", "triangle")


def draw_shapes(folder: Path, images: int = 100, side: int = 320, seed: int = 0) -> Path:
    """Write `images` pictures with YOLO labels into the new `folder`, and return it. Only its outline tells a class."""
    random = np.random.default_rng(seed)
    with label_writer("yolo", folder, CLASSES) as writer:
        for number in range(images):
            picture, truth = shapes_picture(side, random)
            writer.add(f"{number:05}.jpg", np.asarray(picture), (side, side), truth)
    return folder


def sample_picture(width: int = 640, height: int = 480) -> NDArray[np.uint8]:
    """Always the same RGB picture, for timing a model or checking an export."""
    return np.array(shapes_picture(max(width, height), np.random.default_rng(0))[0].resize((width, height)))


def shapes_picture(side: int, random: np.random.Generator) -> tuple[Image.Image, Detections]:
    """One to four shapes on a dark blur, each in a quarter of its own."""
    blotches = random.integers(0, 110, (4, 4, 3), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize((side, side), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    quarters = random.permutation(4)[: random.integers(1, 5)]
    labels, boxes = random.integers(len(CLASSES), size=len(quarters)), []
    for quarter, label in zip(quarters, labels, strict=True):
        size = int(random.integers(side // 6, side // 2))
        left, top = (np.array(divmod(quarter, 2)) * (side // 2) + random.integers(side // 2 - size, size=2)).tolist()
        right, bottom = left + size - 1, top + size - 1  # Pillow's corners include their last pixel
        colour = tuple(random.integers(130, 256, 3).tolist())
        if CLASSES[label] == "triangle":
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], colour)
        else:
            (pen.ellipse if CLASSES[label] == "circle" else pen.rectangle)((left, top, right, bottom), colour)
        boxes.append((left, top, left + size, top + size))
    return picture, Detections(np.array(boxes, np.float32), np.ones(len(boxes), np.float32), labels, CLASSES)
