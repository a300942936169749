"""From a command's signature to its flags."""

import functools
import io
import re
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from typing import Annotated, Any, get_origin

import tyro

from m2det.errors import InputError

Command = Callable[..., int | None]

# What other detection tools call our flags. These are too unlike for tyro to guess.
OUR_NAMES = {
    "--batch-size": "--batch",
    "--conf": "--threshold",
    "--imgsz": "--input-size",
    "--lr": "--rate",
    "--lr0": "--rate",
    "--max-det": "--max-detections",
    "--model": "--weights",
    "--output": "--out",
}


def parse(command: Command, name: str, arguments: Sequence[str]) -> Callable[[], int | None]:
    """`command`, bound to its arguments. Its docstring is the help, and a wrong flag is an InputError."""
    try:
        return _bind(command, name, arguments)
    except InputError:
        # The complaint quotes the arguments, so have it made again from ones that hold no password.
        from m2det.media.sources import URL, without_secrets

        _bind(
            command, name, [re.sub(f"{URL.pattern}.*", lambda url: without_secrets(url[0]), each) for each in arguments]
        )
        raise InputError(f"the arguments are not understood; see `m2det {name} --help`") from None


def _bind(command: Command, name: str, arguments: Sequence[str]) -> Callable[[], int | None]:
    @functools.wraps(command)
    def bind(*positional: Any, **named: Any) -> Callable[[], int | None]:
        return functools.partial(command, *positional, **named)

    # A plain switch needs no --no-switch. One that may be left unset does.
    switch = tyro.conf.FlagCreatePairsOff[bool]
    command.__annotations__.update({key: switch for key, kind in command.__annotations__.items() if kind is bool})
    try:
        with redirect_stderr(io.StringIO()) as panel:
            return tyro.cli(bind, prog=f"m2det {name}", args=arguments, config=(tyro.conf.DisallowNone,))
    except SystemExit as stop:
        if not stop.code:  # --help
            raise
    raise InputError(f"{_one_line(panel.getvalue(), _flags(command))}; see `m2det {name} --help`")


def _flags(command: Command) -> set[str]:
    """One for each parameter, or for each field of a parameter that is a section of the config."""
    names = set(command.__annotations__)
    for kind in command.__annotations__.values():
        names.update(getattr(kind.__origin__, "__dataclass_fields__", ()) if get_origin(kind) is Annotated else ())
    return {f"--{name.replace('_', '-')}" for name in names}


def _one_line(panel: str, flags: set[str]) -> str:
    """The complaint in tyro's error panel, with a guess at what was meant."""
    _title, *lines = re.sub(r"\x1b\[[\d;]*m", "", panel).splitlines()
    text = " ".join(word for line in lines for word in line.strip("│| ").split())
    complaint = re.split(r"─{3}|-{3}|Got errors:", text.lstrip("- "))[0].replace("'None', ", "").strip(" .")
    advice = _advice(text, flags)
    return complaint[:1].lower() + complaint[1:] + (f" ({advice})" if advice else "")


def _advice(complaint: str, flags: set[str]) -> str | None:
    unknown = re.search(r"Unrecognized options: ([^\s,]+)", complaint)
    word = unknown[1] if unknown else "-"
    if not word.startswith("-"):
        return "a flag is written as --name value" if re.match(r"\w+=", word) else "files go before the flags"
    guess = re.search(r"Perhaps you meant: (--[\w-]+)", complaint)
    ours = OUR_NAMES.get(word.partition("=")[0].replace("_", "-"))
    flag = ours if ours in flags else guess and guess[1]
    return flag and f"perhaps {flag}"
