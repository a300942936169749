import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from m2det.data.checks import audit
from m2det.data.reading import read_dataset
from tests.data.sets import kinds, voc, voc_object, write


def scene(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), np.uint8)
    return Image.fromarray(noise).resize((200, 160), Image.Resampling.BICUBIC)


def labelled(name, image, *objects, quality=90):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return {f"{name}.jpg": file.getvalue(), f"{name}.xml": voc(*objects, size=image.size)}


def leaks(root):
    return {found.file: found.cause for found in audit(read_dataset(root)) if found.kind == "image also in train"}


def test_copies_of_training_images_are_found_and_other_images_are_not(tmp_path):
    for seed in range(150):
        write(tmp_path, labelled(f"train/{seed}", scene(seed)))
    for seed in range(200, 230):
        write(tmp_path, labelled(f"val/{seed}", scene(seed)))
    write(tmp_path, labelled("val/same", scene(1)) | labelled("val/rough", scene(2), quality=25))
    write(tmp_path, labelled("val/large", scene(3).resize((700, 560))))
    write(tmp_path, labelled("test/dark", ImageEnhance.Brightness(scene(4)).enhance(0.8)))
    twins = {file: cause.split(" in train")[0].split()[-1] for file, cause in leaks(tmp_path).items()}
    expected = {"val/same": 1, "val/rough": 2, "val/large": 3, "test/dark": 4}
    assert twins == {f"{name}.jpg": f"train/{seed}.jpg" for name, seed in expected.items()}


def test_a_fixed_cameras_pictures_differ_by_their_objects(tmp_path):
    def shot(name, x, **options):
        image = scene(0)
        ImageDraw.Draw(image).rectangle((x, 70, x + 4, 74), "white")
        write(tmp_path, labelled(name, image, voc_object(corners=(x, 70, x + 4, 74)), **options))

    for x in range(10, 190, 30):
        shot(f"train/{x}", x)
    shot("val/new", 25)
    shot("val/old", 70, quality=80)
    assert list(leaks(tmp_path)) == ["val/old.jpg"]


def test_roboflows_copies_and_frames_are_known_by_name(tmp_path):
    train, val = (
        ["a_jpg.rf.1f", "dive_MOV-3_jpg.rf.2f"],
        ["a_jpg.rf.3f", "dive_MOV-9_jpg.rf.4f", "reef_MOV-3_jpg.rf.5f"],
    )
    for seed, name in enumerate([f"train/{name}" for name in train] + [f"val/{name}" for name in val]):
        write(tmp_path, labelled(name, scene(seed)))
    assert list(leaks(tmp_path)) == [f"val/{name}.jpg" for name in val[:2]]


def test_faults_in_classes_and_boxes_are_reported(tmp_path):
    train = [voc_object(name) for name in ("red fox", "Red  Fox", "owl", "owl")]
    val = [voc_object(name) for name in ("red fox", "Red  Fox", "bat")]
    write(tmp_path, labelled("train/a", scene(0), *train) | labelled("val/b", scene(1), *val))
    causes = {problem.kind: problem.cause for problem in audit(read_dataset(tmp_path))}
    assert sorted(causes) == ["class not in train", "class not in val", "repeated box", "similar class names"]
    assert "'bat'" in causes["class not in train"] and "'owl'" in causes["class not in val"]
    assert "'Red  Fox' and 'red fox'" in causes["similar class names"]


def test_damage_that_only_decoding_shows_is_reported(tmp_path):
    write(tmp_path, labelled("val/a", scene(0)) | {"val/b.xml": voc(size=(200, 160))})
    scene(1).save(tmp_path / "val/b.bmp")
    write(tmp_path, {"val/b.bmp": (tmp_path / "val/b.bmp").read_bytes()[:5000]})
    assert kinds(audit(read_dataset(tmp_path))) == ["no training split", "unreadable image"]


def test_aquariums_shared_clips_are_reported(real_data):
    assert any("same video" in cause for cause in leaks(real_data / "aquarium").values())
