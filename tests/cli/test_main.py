import json
import re
import subprocess
import sys

import pytest

from m2det.cli.main import COMMANDS, main
from m2det.cli.parsing import OUR_NAMES
from m2det.model.weights import save_model
from m2det.presets import preset
from tests import tiny


def test_help_imports_nothing_heavy():
    script = (
        "import sys, contextlib; from m2det.cli.main import COMMANDS, main\n"
        "for name in COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): main([name, '--help'])\n"
        "print({'torch', 'numpy', 'cv2', 'matplotlib', 'pydantic'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert out.count("usage: m2det") == len(COMMANDS) and out.endswith("set()\n")
    assert all(f"--{name.replace('_', '-')}" in out for name in preset("small").settings())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "choose from train"),
        ("train", "missing"),
        ("train nowhere", "nowhere"),
        ("train x --epoch 3", "perhaps --epochs"),
        ("train x --epochs many", "--epochs"),
        ("train x --recipe slow", "'paper'"),
        ("train x --config nowhere.json", "nowhere.json"),
        ("info --preset huge", "no preset 'huge'"),
        ("info --preset small --weights a", "give one"),
        ("bench --weights nowhere.safetensors", "nowhere.safetensors: no such"),
        ("detect a --jsn rtsp://me:secret@host/x", "rtsp://host/x"),
        ("detect a --jsn=rtsp://me:secret@host/x", "host/x"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    out, error = capsys.readouterr()
    assert out == "" and error.count("\n") == 1 and message in error and "secret" not in error
    assert not list(tmp_path.iterdir())


def test_only_the_flags_that_are_typed_override(monkeypatch, shapes, tmp_path, capsys):
    assert main(["train", str(shapes), "--out", str(tmp_path), "--no-mirror", "--no-sfam", *tiny.flags(epochs=1)]) == 0
    assert capsys.readouterr().out == f"{tmp_path / 'best.safetensors'}\n"
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["recipe"]["mirror"], config["network"]["sfam"], config["network"]["shared_head"]) == (
        False,
        False,
        True,
    )


def test_info_and_bench_print_the_documented_json(tmp_path, capsys):
    model = tiny.model()
    save_model(tmp_path / "m.safetensors", model)
    assert main(["info", "--weights", str(tmp_path / "m.safetensors"), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures.pop("gflops") > 0
    parameters, priors = sum(each.numel() for each in model.network.parameters()), 6 * (16**2 + 8**2 + 4**2 + 2**2)
    assert figures == {"parameters": parameters, "priors": priors, "input_size": 64, "classes": 3}

    assert main(["bench", "--preset", "small", "--json", "--device", "cpu", "--precision", "fp32"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures == {
        "ms": figures["ms"],
        "images_per_second": pytest.approx(1000 / figures["ms"], rel=0.02),
        "device": "cpu",
        "precision": "fp32",
    }


def test_the_papers_networks_keep_its_batch_and_small_takes_its_own():
    assert [preset(name, "paper").recipe.batch for name in ("m2det320-vgg16", "medium", "small")] == [32, 32, 8]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("detect a.jpg --conf 0.5", "perhaps --threshold"),
        ("train data --batch_size=8", "perhaps --batch"),
        ("train data epochs=3", "written as --name value"),
        ("detect a.jpg --json b.jpg", "before the flags"),
        ("detect --classes person a.jpg", "before the flags"),
    ],
)
def test_another_tools_habits_get_our_way_of_writing_them(capsys, words, advice):
    assert main(words.split()) == 2
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_a_hint_names_only_a_flag_that_the_command_has(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = re.findall(r"--[\w-]+", capsys.readouterr().out)
    for theirs, ours in OUR_NAMES.items():
        assert main([command, *{"export": ["--out", "x"], "info": [], "bench": []}.get(command, ["x"]), theirs]) == 2
        assert (f"perhaps {ours})" in capsys.readouterr().err) == (ours in flags)
