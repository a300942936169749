"""Still images in: whatever the file holds, the result is upright RGB uint8."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from m2det.errors import InputError, explained
from m2det.media import jpeg

MAX_PIXELS = 250_000_000
SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".ppm"})
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")

TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
"""What sets each EXIF orientation upright, in this order: swap the axes, mirror x, mirror y."""

# With a colour flag beside them, these three only set the scale.
_SCALES = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2}
_COLOUR = getattr(cv2, "IMREAD_COLOR_RGB", cv2.IMREAD_COLOR)  # Before OpenCV 4.11 there is only BGR.
_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "System Volume Information", "$RECYCLE.BIN")
_PILLOW_LIMIT = threading.Lock()
_PNG_END = b"IEND\xaeB`\x82"


class UnreadableImage(InputError):
    """An image file that is missing, cut short, too large or not an image."""

    def __init__(self, path: str | Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = Path(path), cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Header(NamedTuple):
    """What a file says before its pixels: the upright size, and the EXIF orientation (a key of TURNS)."""

    width: int
    height: int
    orientation: int


def read_image(path: str | Path, at_least: int | None = None) -> NDArray[np.uint8]:
    """Decode a file to upright RGB, (height, width, 3). Its content decides the format, not its extension.

    With `at_least`, a large JPEG is decoded at 1/2, 1/4 or 1/8 scale, which is several times faster, as long as
    both sides keep that many pixels. Compare the result's shape with `image_size` to scale boxes.
    """
    with _naming(path), open(path, "rb") as file:  # noqa: PTH123 - a Path for each of 118,000 files costs a second
        if frame := jpeg.ordinary_frame(file):
            _limit(path, frame.width, frame.height)
            scales = (flag for n, flag in _SCALES.items() if at_least and min(frame[:2]) >= n * at_least)
            pixels = _decode_with_opencv(file, next(scales, 0) | cv2.IMREAD_IGNORE_ORIENTATION)
            return _upright(pixels, _orientation(frame.exif))
        image = _open(file, path)
        if image.format == "TIFF" and image.width * image.height > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS):
            return _decode_with_opencv(file, 0)  # Pillow would apply its own limit again.
        orientation = _orientation(_exif(image))
        return _upright(_rgb(image), orientation)


def from_pil(image: Image.Image) -> NDArray[np.uint8]:
    """Turn a Pillow image of any mode into upright RGB, (height, width, 3)."""
    with _naming(getattr(image, "filename", "") or "the PIL image"):
        orientation = _orientation(_exif(image))
        return _upright(_rgb(image), orientation)


def read_header(path: str | Path) -> Header:
    """Read a file's size and orientation. It is decoded only if it seems cut short, to make sure."""
    with _naming(path), open(path, "rb") as file:  # noqa: PTH123
        if frame := jpeg.ordinary_frame(file):
            _limit(path, frame.width, frame.height)
        else:
            image = _open(file, path)
            frame = jpeg.Frame(image.width, image.height, _exif(image))
            if _may_be_cut(image, file):
                image.draft(None, (1, 1))
                image.load()
        width, height, orientation = frame.width, frame.height, _orientation(frame.exif)
    return Header(height, width, orientation) if TURNS[orientation][0] else Header(width, height, orientation)


def image_size(path: str | Path) -> tuple[int, int]:
    """The upright width and height, without decoding."""
    return read_header(path)[:2]


def is_image(path: str | Path) -> bool:
    """Whether the name is an image's. Hidden files, such as macOS's `._x.jpg`, are not."""
    name = os.path.basename(path)  # noqa: PTH119
    return not name.startswith(".") and name[name.rfind(".") :].lower() in SUFFIXES


def find_images(folder: str | Path) -> list[Path]:
    """Every image in and below a folder, sorted."""
    return sorted(Path(parent, name) for parent, names in walk(folder) for name in names if is_image(name))


def walk(folder: str | Path, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder and its files' names, sorted. Links are followed, but not in circles; hidden names are not."""
    real = os.path.realpath(folder)
    if real in above:
        return
    _, folders, files = next(os.walk(folder, onerror=_refuse))
    yield os.fspath(folder), sorted(name for name in files if not name.startswith("."))
    for name in sorted(folders):
        if not name.startswith(".") and name not in _SYSTEM_FOLDERS:
            yield from walk(Path(folder, name), above | {real})


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {explained(error)}")


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    """Report whatever a decoder raises as one line about the file."""
    try:
        yield
    except UnreadableImage:
        raise
    except Exception as error:  # On damaged data, Pillow's plugins raise nearly every built-in type.
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableImage(path, explained(error)) from error
        raise UnreadableImage(path, "the image is cut short or damaged; replace or remove it") from error


def _open(file: IO[bytes], path: str | Path) -> Image.Image:
    """`Image.open` with our limit on pixels. Pillow's is lower, and a global, so it is lifted for the header alone."""
    with _PILLOW_LIMIT:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            image = Image.open(file, formats=FORMATS)
        except UnidentifiedImageError as error:
            cause = (
                "not a JPEG, PNG, WebP, BMP, TIFF or AVIF image" if file.seek(0, os.SEEK_END) else "the file is empty"
            )
            raise UnreadableImage(path, f"{cause}; replace or remove it") from error
        finally:
            Image.MAX_IMAGE_PIXELS = theirs
    _limit(path, *image.size)
    return image


def _limit(path: str | Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        cause = f"{width} x {height} is past the limit of 250 megapixels an image; cut it into tiles"
        raise UnreadableImage(path, cause)


def _exif(image: Image.Image) -> bytes:
    # Not `getexif()`, which decodes a whole PNG to look for it. Pillow turns a TIFF by itself.
    return b"" if image.format == "TIFF" else image.info.get("exif", b"")


def _orientation(data: bytes) -> int:
    if not data:
        return 1
    exif = Image.Exif()
    try:
        exif.load(data)
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, OSError, struct.error):  # Broken EXIF does not spoil the pixels.
        return 1
    return int(orientation) if orientation in TURNS else 1


def _may_be_cut(image: Image.Image, file: IO[bytes]) -> bool:
    """An unusual JPEG, or a PNG without its end. Other formats give no quick sign, and show damage when decoded."""
    file.seek(-len(_PNG_END), os.SEEK_END)
    return image.format in ("JPEG", "MPO") or (image.format == "PNG" and file.read() != _PNG_END)


def _decode_with_opencv(file: IO[bytes], flags: int) -> NDArray[np.uint8]:
    """OpenCV decodes straight into the array, where Pillow pads to four bytes a pixel and copies twice."""
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags | _COLOUR)
    if pixels is None:
        raise ValueError("OpenCV could not decode it")
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if _COLOUR == cv2.IMREAD_COLOR else pixels, np.uint8)


def _rgb(image: Image.Image) -> NDArray[np.uint8]:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion clips these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else max(255, values.max())
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:  # Show it on white, as viewers do: the colour under clear pixels is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _upright(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    swap, mirror_x, mirror_y = TURNS[orientation]
    if swap:
        pixels = np.asarray(cv2.transpose(pixels), np.uint8)
    if mirror_x or mirror_y:
        pixels = np.asarray(cv2.flip(pixels, -1 if mirror_x and mirror_y else int(mirror_x)), np.uint8)
    return pixels
