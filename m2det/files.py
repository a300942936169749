"""Writing files so that neither a crash nor a clash of names loses anything."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from m2det.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and move it to `path` once it is written whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    try:
        with blaming(path):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put `path` in the errors of writing it. The system's error for a full disk names no file."""
    try:
        yield
    except OSError as error:
        if error.strerror:
            error.filename = os.fspath(path)
        raise


def write_text(path: Path, text: str) -> None:
    """Replace `path` with `text` in UTF-8, atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def unused(path: Path) -> Path:
    """Return `path` if nothing is there, else the first free one of `name-2.ext`, `name-3.ext` and so on."""
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not os.path.lexists(candidate))


def writable(out: str | os.PathLike[str]) -> Path:
    """`--out`, once it is proved to take files, before any long work is done for it. Nothing is left behind."""
    out = Path(out)
    nearest = next(folder for folder in (out, *out.parents) if os.path.lexists(folder))
    if nearest.is_file():
        raise InputError(f"{nearest}: is a file; give --out a folder that you can write in")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}); give --out another folder") from None
    return out
