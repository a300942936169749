"""The `m2det` program: picks the command, and turns a user's mistake into one line."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from m2det.cli.interrupts import sparing_imports
from m2det.errors import InputError, explained
from m2det.version import VERSION

COMMANDS = {
    "train": "train a detector on a data set",
    "eval": "score weights, or a results file, with COCO's metrics",
    "detect": "find objects in images, videos, cameras and streams",
    "check": "list a data set's splits, classes and problems",
    "export": "write a model for ONNX Runtime or OpenVINO",
    "info": "count a network's parameters, operations and priors",
    "bench": "time a model on this machine",
}
USAGE = "\n".join(
    [
        "usage: m2det COMMAND [options]\n",
        *(f"  {name:8}{summary}" for name, summary in COMMANDS.items()),
        "\n`m2det COMMAND --help` lists a command's options.",
    ]
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return the exit status."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    return plainly(lambda: _run(name, arguments))


def _run(name: str, arguments: Sequence[str]) -> int | None:
    if name in ("-h", "--help", "--version"):
        print(f"m2det {VERSION}" if name == "--version" else USAGE)
        return 0
    if name not in COMMANDS:
        raise InputError(f"no command {name!r}; choose from {', '.join(COMMANDS)}")
    from m2det.cli.parsing import parse

    return parse(import_module(f"m2det.cli.{name}").command, name, arguments)()


def plainly(work: Callable[[], int | None]) -> int:
    """Do `work` as a program does: notices on standard error, a mistake in one line, and an exit status."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("m2det").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may hold what the terminal's encoding does not
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with sparing_imports(), _flushing():
            return work() or 0
    except BrokenPipeError:  # the reader of our output has left, as `head` does
        return 141
    except OSError as error:
        message, status = f"{error.filename}: {explained(error)}" if error.filename else explained(error), 2
    except InputError as error:
        message, status = str(error), 2
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    print(f"m2det: {' '.join(message.splitlines())}", file=sys.stderr)
    return status


@contextmanager
def _flushing() -> Iterator[None]:
    """Meet a fault of standard output here, and not as Python exits."""
    try:
        yield
    finally:
        try:
            print(end="", flush=True)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more on exit
            error.filename = "standard output"
            raise
