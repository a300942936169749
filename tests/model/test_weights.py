import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from m2det import Detector, InputError
from m2det.media.images import read_image
from m2det.model.transfer import transfer
from m2det.model.weights import Model, load_model, save_model
from tests import tiny


@pytest.fixture
def saved(tmp_path):
    save_model(tmp_path / "model.safetensors", tiny.model())
    return tmp_path / "model.safetensors"


def test_a_file_gives_back_the_whole_model(tmp_path):
    network, description = tiny.model(("größe", "<b>", "犬"))
    description = replace(description, category_ids=(7, 0, 90), threshold=0.42, max_detections=300, mirror=False)
    save_model(tmp_path / "ä b.safetensors", Model(network, description))
    opened, images = load_model(tmp_path / "ä b.safetensors"), tiny.batch((0,)).images
    assert opened.description == description
    torch.testing.assert_close(opened.network(images), network(images), rtol=0, atol=0)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
@pytest.mark.parametrize("name", ["cut.safetensors", "cut.pth", "old.pth"])
def test_truncated_weights_are_refused(saved, name, kept):
    path = saved.with_name(name)
    if path.suffix == ".pth":
        torch.save({"a": torch.ones(9999)}, saved, _use_new_zipfile_serialization=name == "cut.pth")
    path.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
    with pytest.raises(InputError, match=rf"{name}: .*(truncated|damaged)"):
        load_model(path)


@pytest.mark.parametrize("zipped", [False, True])
def test_pickled_code_is_refused_and_not_run(tmp_path, zipped):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"a": Touches()}, tmp_path / "bad.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="pickled code"):
        load_model(tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (None, "not an m2det model"),
        ({"format": 2}, "newer m2det"),
        ({"classes": ["a"]}, "do not fit"),
        ({"network": {"tums": 0}}, "tums"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_with_the_cause(saved, edit, message):
    metadata = edit and {"m2det": json.dumps(json.loads(tiny.model().description.to_json()) | edit)}
    saved.write_bytes(safetensors.torch.save(safetensors.torch.load(saved.read_bytes()), metadata))
    with pytest.raises(InputError, match=message):
        load_model(saved)


def test_fine_tuning_keeps_the_scores_of_classes_with_the_same_name():
    source, target = tiny.model(("cat", "dog", "cow")), tiny.model(("cow", "eel", "cat", "fox"), seed=1)
    assert transfer(source, target) == 1
    images = tiny.batch((0,)).images
    (boxes, scores), (new_boxes, new_scores) = source.network(images), target.network(images)
    torch.testing.assert_close(new_boxes, boxes)
    torch.testing.assert_close(new_scores[..., [2, 0]], scores[..., [0, 2]])


def test_a_start_from_the_other_objective_keeps_all_but_the_class_layer():
    source, target = tiny.model(recipe="fast"), tiny.model(recipe="paper", seed=1)
    logit_biases = target.network.head.convs[0].bias.view(6, -1)[:, 4:]
    before, images = logit_biases.clone(), tiny.batch((0,)).images
    transfer(source, target)
    torch.testing.assert_close(target.network(images)[0], source.network(images)[0])
    assert torch.equal(logit_biases, before)


@pytest.mark.parametrize("neck", ["ssd", "fpn", "pan", "reconfig"])
def test_a_start_from_another_neck_takes_the_backbone_alone(neck):
    source, target = tiny.model(), tiny.model(seed=1, neck=neck)
    before = {key: tensor.clone() for key, tensor in target.network.state_dict().items()}
    transfer(source, target)
    expected = before | source.network.backbone.state_dict(prefix="backbone.")
    torch.testing.assert_close(dict(target.network.state_dict()), expected)


def test_the_released_checkpoint_gives_the_authors_outputs(real_data, tmp_path):
    folder, path = real_data / "reference", tmp_path / "m2det512_vgg.pth"
    weights = runpy.run_path(str(folder / "formula.py"))["state_dict"]()
    torch.save(
        {f"module.{key}": torch.from_numpy(value) for key, value in weights.items()},
        path,
        _use_new_zipfile_serialization=False,
    )
    reference, image = np.load(folder / "network.npz"), read_image(folder / "input.png")

    detector = Detector.load(path, device="cpu", precision="fp32", threshold=float(reference["best_score"]) / 2)
    path.unlink()  # half a gigabyte
    network, seen = detector.runtime.network, {}
    network.head.register_forward_hook(lambda _, __, outputs: seen.update(offsets=outputs[0], logits=outputs[1]))
    seen["boxes"], _ = detector.runtime(torch.from_numpy(image)[None])
    for name, tolerance in [("offsets", 1e-3), ("logits", 1e-3), ("boxes", 0.05)]:
        assert np.abs(seen[name][0, reference["rows"]].numpy() - reference[name]).max() < tolerance, name

    best = detector(image)[0]
    assert best.scores[0] == pytest.approx(reference["best_score"], abs=1e-4)
    assert best.labels[0] == reference["best_class"] - 1
    assert best.boxes[0] == pytest.approx(reference["best_box"].clip(0, 512), abs=0.05)
    categories = json.loads((real_data / "coco-mini/annotations/instances_val2017.json").read_text())["categories"]
    description = detector.runtime.description
    assert list(zip(description.category_ids, description.classes, strict=True)) == [
        (c["id"], c["name"]) for c in categories
    ]
