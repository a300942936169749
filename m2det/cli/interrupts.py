"""Ctrl-C during the seconds that a command spends importing."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from types import FrameType


@contextmanager
def sparing_imports() -> Iterator[None]:
    """Hold Ctrl-C back while a compiled module starts up: it would swallow the interrupt, or abort the process."""
    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _interrupt(number: int, frame: FrameType | None) -> None:
    starting = ExtensionFileLoader.create_module.__code__, ExtensionFileLoader.exec_module.__code__
    if not any(each.f_code in starting for each, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt
    threading.Timer(0.05, signal.raise_signal, [number]).start()
