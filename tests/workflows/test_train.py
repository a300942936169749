import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

import m2det
from m2det import Detector, InputError
from m2det.data.reading import read_dataset
from m2det.data.shapes import draw_shapes
from m2det.model.weights import load_model, save_model, shipped_weights
from m2det.training.run_folder import RunFolder
from m2det.training.stepper import Stepper
from m2det.workflows.planning import Request, detection_cap, has_sides, suitable_epochs
from tests import tiny

EPOCHS = 3
WAIT = {"backbone_wait": 6}  # so that runs are stopped and resumed before, at and after its end


def train(data, out, **settings):
    length = {"epochs": None if "minutes" in settings else EPOCHS}
    return m2det.train(data, out=out, **tiny.TRAINING | length | WAIT | settings)


def command(data, out, **settings):
    return [
        sys.executable,
        "-m",
        "m2det",
        "train",
        str(data),
        "--out",
        str(out),
        *tiny.flags(**{"epochs": EPOCHS} | WAIT | settings),
    ]


def rows(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def assert_same_run(folder, other):
    for name in ("last.safetensors", "best.safetensors"):
        torch.testing.assert_close(load_file(folder / name), load_file(other / name), rtol=0, atol=0)
    assert [row | {"minutes": 0} for row in rows(folder)] == [row | {"minutes": 0} for row in rows(other)]


def before_step(monkeypatch, number, action):
    """Do `action` just before the given step of what follows, counted from 0."""
    step, calls = Stepper.step, []

    def stepping(self, *arguments):
        if len(calls) == number:
            action(self)
        calls.append(1)
        return step(self, *arguments)

    monkeypatch.setattr(Stepper, "step", stepping)


@pytest.fixture(scope="module")
def unbroken(shapes, tmp_path_factory):
    return train(shapes, tmp_path_factory.mktemp("run")).folder


@pytest.mark.parametrize(("recipe", "settings"), [("fast", {}), ("paper", {"augmentation": "light", "rate": 0.02})])
def test_each_recipe_learns_shapes_and_eval_agrees_with_its_figures(tmp_path, recipe, settings):
    data = draw_shapes(tmp_path / "shapes", images=80, side=64)
    run = train(
        data,
        tmp_path / "run",
        recipe=recipe,
        epochs=16,
        channels=32,
        base_channels=32,
        backbone_rate=1,
        backbone_wait=0,
        **settings,
    )
    assert run.metrics["AP50"] > 0.4
    assert m2det.evaluate(data, weights=run.weights, device="cpu", precision="fp32")["AP"] == pytest.approx(
        run.metrics["AP"]
    )
    assert Detector.load(run)(next(data.rglob("*.jpg"))).names


def test_a_run_folder_holds_the_documented_files_with_its_choices(unbroken):
    names = {"best.safetensors", "last.safetensors", "resume.pt", "config.json", "metrics.csv", "report.html"}
    assert {path.name for path in unbroken.glob("[!.]*")} == names
    assert [row["epoch"] for row in rows(unbroken)] == ["1", "2", "3"]
    config = json.loads((unbroken / "config.json").read_text())
    assert (config["recipe"]["mirror"], config["machine"]["micro_batch"], config["versions"]["torch"]) == (
        True,
        4,
        torch.__version__,
    )


@pytest.mark.parametrize(("number", "step"), [(signal.SIGTERM, 6), (signal.SIGINT, 4), (signal.SIGTERM, 14)])
def test_a_signal_saves_and_a_moved_run_resumes_to_the_same_end(shapes, unbroken, tmp_path, monkeypatch, number, step):
    before_step(monkeypatch, step, lambda _: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        train(shapes, tmp_path / "run", resume=True)
    assert RunFolder(tmp_path / "run").read_checkpoint()["state"]["step"] == step + 1
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    m2det.train(
        shutil.copytree(shapes, tmp_path / "data"), out=moved, resume=True, device="cpu", precision="fp32", workers=1
    )
    assert_same_run(moved, unbroken)


@pytest.mark.parametrize("writes", range(1, 20, 3))
def test_a_full_disk_at_any_write_leaves_a_run_that_resumes_to_the_same_end(
    shapes, unbroken, tmp_path, monkeypatch, writes
):
    left = iter(range(writes))

    def fsync(descriptor):
        if next(left, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("m2det.training.pace.Pace.wants_save", lambda pace, _: pace.state.step % 2)
        patch.setattr(os, "fsync", fsync)
        train(shapes, tmp_path)
    assert_same_run(train(shapes, tmp_path, resume=True).folder, unbroken)


def test_a_killed_process_frees_its_folder_and_resumes_to_the_same_end(shapes, unbroken, tmp_path):
    saving = "import sys, m2det.training.pace as p, m2det.cli.main as m; p.MOST_SECONDS_UNSAVED = 0; m.main()"
    with subprocess.Popen([sys.executable, "-c", saving, *command(shapes, tmp_path)[3:]]) as child:
        while not (tmp_path / "metrics.csv").exists() and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(InputError, match="a live run is writing"):
                train(shapes, tmp_path, resume=True)
        finally:
            child.kill()
    assert_same_run(train(shapes, tmp_path, resume=True).folder, unbroken)


def test_a_config_replays_its_run(shapes, unbroken, tmp_path):
    run = m2det.train(shapes, config=unbroken / "config.json", out=tmp_path, device="cpu", precision="fp32")
    assert_same_run(run.folder, unbroken)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "add --resume"),
        ({"resume": True, "epochs": 9}, "--epochs was 3, now 9"),
        ({"resume": True, "recipe": "paper"}, "--recipe was fast, now paper"),
        ({"resume": True, "preset": "medium", "seed": 1}, "--seed was 0, now 1; --preset was small, now medium"),
    ],
)
def test_a_run_is_never_overwritten_or_resumed_with_other_settings(shapes, unbroken, settings, message):
    before = {path: path.stat().st_mtime_ns for path in unbroken.glob("[!.]*")}
    with pytest.raises(InputError, match=message):
        train(shapes, unbroken, **settings)
    assert {path: path.stat().st_mtime_ns for path in unbroken.glob("[!.]*")} == before


def test_weights_whose_state_was_deleted_are_not_trained_over(shapes, unbroken, tmp_path):
    (shutil.copytree(unbroken, tmp_path / "run") / "resume.pt").unlink()
    with pytest.raises(InputError, match=r"no resume\.pt"):
        train(shapes, tmp_path / "run", resume=True)
    assert_same_run(tmp_path / "run", unbroken)


def test_a_larger_input_keeps_the_fast_recipes_priors_in_pixels():
    for recipe, pixels in [("fast", 16), ("paper", 32)]:
        network = Request(None, recipe, None, None, {"input_size": 640}).resolve().network
        assert network.prior_sizes[0] * 640 == pytest.approx(pixels)


def test_an_error_in_a_worker_leaves_no_worker_behind(shapes, tmp_path, monkeypatch):
    others = set(psutil.Process().children())
    monkeypatch.setattr("m2det.data.loading.Batches.sample", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError) as kept:
        train(shapes, tmp_path, workers=1)
    assert kept.traceback and set(psutil.Process().children()) <= others


def test_other_data_is_refused_on_resume(unbroken, tmp_path):
    with pytest.raises(InputError, match="other data: its labels changed"):
        train(draw_shapes(tmp_path / "other", images=24, side=64, seed=1), unbroken, resume=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "huge"}, "choose from small"),
        ({"epoch": 3}, "no setting 'epoch'"),
        ({"epochs": 0}, "epochs: input should be greater"),
        ({"epochs": 1, "minutes": 1}, "give one"),
        ({"rate": float("nan")}, "rate"),
        ({"weights": "missing.safetensors"}, "no such weights"),
        ({"backbone_weights": "missing.pth"}, "no such weights"),
        ({"gpus": 3}, "--batch 6"),
    ],
)
def test_a_wrong_setting_is_refused_and_leaves_the_folder_free(shapes, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(shapes, tmp_path, **settings)
    assert not RunFolder(tmp_path).taken()


def test_default_folders_are_numbered_and_resume_takes_the_last(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [train(shapes, None, epochs=1, resume=resume).folder for resume in (True, True, False, True)]
    assert folders == [Path("runs/shapes")] * 2 + [Path("runs/shapes-2")] * 2


def test_a_loss_that_stays_nan_stops_the_run_and_spares_the_checkpoint(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("m2det.training.pace.Pace.wants_save", lambda _, epoch_ended: epoch_ended)
    before_step(monkeypatch, 7, lambda stepper: stepper.parameters[0].data.fill_(float("nan")))
    with pytest.raises(InputError, match=r"NaN.*lower --rate"):
        train(shapes, tmp_path)
    assert all(each.isfinite().all() for each in RunFolder(tmp_path).read_checkpoint()["network"].values())
    assert all(each.isfinite().all() for each in load_file(tmp_path / "last.safetensors").values())


def test_a_killed_worker_gives_the_remedy(shapes, tmp_path, monkeypatch):
    others = set(psutil.Process().children())
    before_step(monkeypatch, 1, lambda _: [child.kill() for child in set(psutil.Process().children()) - others])
    with pytest.raises(InputError, match="--workers 0"):
        train(shapes, tmp_path, workers=1)


def test_no_gpu_memory_left_gives_the_remedy(shapes, tmp_path, monkeypatch):
    def exhaust(_):
        raise torch.OutOfMemoryError

    before_step(monkeypatch, 0, exhaust)
    with pytest.raises(InputError, match="smaller --micro-batch"):
        train(shapes, tmp_path)


def test_fewer_images_than_a_batch_train_down_to_a_one_cell_map(tmp_path):
    run = train(
        draw_shapes(tmp_path / "data", images=2, side=64), tmp_path / "run", levels=6, minutes=0.02, tensorboard=True
    )
    assert float(rows(run.folder)[-1]["loss"]) > 0 and list((run.folder / "tensorboard").iterdir())


def test_fine_tuning_takes_the_network_from_the_weights(shapes, unbroken, tmp_path):
    start = unbroken / "last.safetensors"
    run = m2det.train(shapes, weights=start, out=tmp_path, epochs=1, mirror=False, device="cpu")
    tuned, source = load_model(run.weights), load_model(start)
    assert tuned.description.network == source.description.network and not tuned.description.mirror
    torch.testing.assert_close(
        tuned.network.backbone.stages[0].state_dict(), source.network.backbone.stages[0].state_dict()
    )


def test_the_input_rises_for_small_boxes_and_the_cap_for_dense_images(tmp_path, caplog):
    data = draw_shapes(tmp_path / "data", images=3, side=128)
    for labels in data.rglob("0*.txt"):
        labels.write_text("".join(f"0 {(n % 12 + 0.5) / 12} {(n // 12 + 0.5) / 12} 0.025 0.025\n" for n in range(144)))
    split, request = read_dataset(data).split("train"), Request(None, None, None, None, {})
    network = request.fitted(request.resolve().override(tiny.NETWORK), split).network
    assert (network.input_size, network.prior_sizes[0] * 96) == (96, pytest.approx(0.05 * 64))
    assert "the input is 96 pixels" in caplog.text and detection_cap(split) == 300


@pytest.mark.parametrize(
    "classes",
    [
        ("Left hand", "right hand"),
        ("turnLeft", "stop"),
        ("eye_L", "eye_R"),
        ("lefthand", "righthand"),
        ("NO_RIGHT_TURN",),
    ],
)
def test_classes_with_sides_are_recognised(classes):
    assert has_sides(classes)


@pytest.mark.parametrize("classes", [("bright", "cleft"), ("copyright", "leftovers"), ("size L", "size M"), ("犬",)])
def test_other_classes_are_mirrored(classes):
    assert not has_sides(classes)


def test_larger_sets_get_fewer_epochs_but_more_steps():
    sizes = (8, 200, 1000, 118_000)
    assert [suitable_epochs(images, 8) for images in sizes] == [300, 31, 19, 12]


def test_two_processes_resume_what_one_began_and_score_each_image_once(shapes, tmp_path, monkeypatch):
    settings = {"epochs": 12, "backbone_rate": 1, "backbone_wait": 50}
    before_step(monkeypatch, 45, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        train(shapes, tmp_path, **settings)
    run = train(shapes, tmp_path, resume=True, gpus=2, **settings)
    assert [row["epoch"] for row in rows(tmp_path)] == [str(n) for n in range(1, 13)]
    figures = m2det.evaluate(shapes, weights=run.weights, device="cpu", precision="fp32")
    assert figures["AR100"] > 0 and (figures["AP"], figures["AR100"]) == pytest.approx(
        (run.metrics["AP"], run.metrics["AR100"]), abs=1e-4
    )


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_several_processes_end_without_a_traceback_when_one_dies_or_all_are_interrupted(shapes, tmp_path, ending):
    words = command(shapes, tmp_path, epochs=10_000, gpus=2)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, process_group=0) as run:
        while not (tmp_path / "metrics.csv").exists():
            assert run.poll() is None
            time.sleep(0.1)
        if ending == signal.SIGINT:
            os.killpg(run.pid, ending)
        else:
            next(
                each for each in psutil.Process(run.pid).children(recursive=True) if each.environ().get("RANK") == "0"
            ).kill()
        said = run.communicate()[1]
    assert run.returncode == (130 if ending == signal.SIGINT else 2)
    assert "Traceback" not in said and "--resume" in said
    assert ("SIGKILL" in said) == (ending == signal.SIGKILL)


def test_an_export_or_a_runs_folder_is_refused_as_a_start_by_name(shapes, tmp_path, unbroken):
    (tmp_path / "model.onnx").touch()
    for weights, message in ((tmp_path / "model.onnx", "an export"), (unbroken, "use best.safetensors")):
        for preset in (None, "small"):
            with pytest.raises(InputError, match=message):
                train(shapes, tmp_path / "run", weights=weights, preset=preset)


def test_small_keeps_its_batch_under_the_papers_recipe_however_it_is_named():
    by_weights, by_name = (None, "paper", shipped_weights()), ("small", "paper", None)
    asked = [Request(*each, None, {}) for each in (by_weights, by_name, ("medium", "paper", None))]
    assert [each.resolve().recipe.batch for each in asked] == [8, 8, 32]


def test_a_pretrained_backbone_waits_its_steps_and_a_random_one_does_not(shapes, tmp_path):
    save_model(start := tmp_path / "start.safetensors", tiny.model())
    first, name = load_file(start), "backbone.stages.2.0.conv1.weight"
    for wait, learns in ((5, False), (4, True)):  # an epoch is five steps
        run = train(shapes, tmp_path / str(wait), weights=start, epochs=1, backbone_wait=wait)
        assert load_file(run.weights)[name].equal(first[name]) != learns
        assert all(
            each.equal(first[key])
            for key, each in load_file(run.weights).items()
            if "backbone" in key and "running" in key
        )
    split = read_dataset(shapes).split("train")
    requests = [Request(None, None, None, None, {"backbone_weights": each}) for each in ("imagenet", "random")]
    assert [each.fitted(each.resolve(), split).recipe.backbone_wait for each in requests] == [500, 0]


def test_a_run_saved_before_a_setting_existed_resumes_as_it_began(shapes, tmp_path, monkeypatch):
    whole = train(shapes, tmp_path / "whole", backbone_wait=0).folder
    before_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        train(shapes, tmp_path / "old", backbone_wait=0)
    config = json.loads((tmp_path / "old" / "config.json").read_text())
    del config["recipe"]["backbone_wait"]
    (tmp_path / "old" / "config.json").write_text(json.dumps(config))
    assert_same_run(
        m2det.train(shapes, out=tmp_path / "old", resume=True, device="cpu", precision="fp32").folder, whole
    )


@pytest.mark.parametrize("fault", [ConnectionResetError, EOFError, FileNotFoundError])
def test_a_worker_that_dies_while_handing_over_a_batch_gives_the_remedy(shapes, tmp_path, monkeypatch, fault):
    def detach(_):
        raise fault

    monkeypatch.setattr("multiprocessing.resource_sharer.DupFd.detach", detach)
    with pytest.raises(InputError, match="--workers 0"):
        train(shapes, tmp_path, workers=1)
