"""A full disk, a closed pipe, a locked folder and Ctrl-C: one line, and nothing left that only looks whole."""

import errno
import os
import signal
import subprocess
import sys
import time
import types
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from m2det.cli.main import main, plainly
from m2det.media.recording import Recorder
from m2det.model.weights import save_model
from tests import tiny
from tests.data.sets import YOLO_ROW, write

resource = pytest.importorskip("resource")
DATA = {"train/a.jpg": ..., "train/a.txt": YOLO_ROW, "val/a.jpg": ..., "val/a.txt": YOLO_ROW}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "data", DATA)
    save_model(tmp_path / "m.safetensors", tiny.model())
    recorder = Recorder(tmp_path / "clip.mp4")
    for number, frame in enumerate(np.random.default_rng(0).integers(256, size=(3, 96, 96, 3), dtype=np.uint8)):
        recorder.write(frame, number / 25, 1 / 25)
    recorder.close()


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", new=True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("words", "room"),
    [
        ("check data", 100),
        ("detect data/val/a.jpg", 100),
        ("detect clip.mp4", 0),
        ("detect clip.mp4 --save-labels coco", 2000),
        ("detect data/val/a.jpg --save-labels yolo", 100),
    ],
)
def test_a_full_disk_is_named_and_leaves_nothing_in_the_way(capsys, words, room):
    arguments = [*words.split(), *["--weights", "m.safetensors"] * words.startswith("detect"), "--out"]
    assert main([*arguments, "first"]) == 0  # or the limit would also cut the caches that imports write
    capsys.readouterr()
    with room_for(room):
        status = main([*arguments, "out"])
    out, error = capsys.readouterr()
    assert (status, out) == (2, "") and error.startswith("m2det: out/") and "make room" in error
    assert not list(Path("out").iterdir())
    assert main([*arguments, "out"]) == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("words", ["--help", "check --help", "check data"])
def test_an_output_that_takes_nothing_is_met_before_python_exits(words):
    def run(output):
        command, env = [sys.executable, "-m", "m2det", *words.split()], os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, env=env, check=False)
        return done.returncode, done.stderr.partition(";")[0]

    with Path("/dev/full").open("w") as full:
        assert run(full) == (2, "m2det: standard output: no space left on device")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert run(pipe) == (141, "")


@pytest.mark.parametrize("command", ["check", "eval", "detect", "train"])
def test_a_locked_folder_is_not_taken_for_an_empty_one(monkeypatch, capsys, command):
    def scandir(path, unlocked=os.scandir):
        if str(path).endswith("val"):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return unlocked(path)

    monkeypatch.setattr(os, "scandir", scandir)  # no mode keeps root out
    assert main([command, "data"]) == 2
    assert "data/val: permission denied" in capsys.readouterr().err


def test_ctrl_c_waits_for_a_compiled_module_to_start():
    done = []

    def start(_):
        signal.raise_signal(signal.SIGINT)
        done.append("started")

    def work():
        # The loader's own method, around a module that stands in for a compiled one.
        method = ExtensionFileLoader.exec_module
        scope = method.__globals__ | {"_imp": types.SimpleNamespace(exec_dynamic=start)}
        types.FunctionType(method.__code__, scope)(ExtensionFileLoader("slow", "slow.so"), ModuleSpec("slow", None))
        for _ in range(1000):
            time.sleep(0.01)
        done.append("worked")

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert (plainly(work), done) == (130, ["started"])
    finally:
        signal.signal(signal.SIGINT, before)
