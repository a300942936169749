"""Each layout holds the same boxes, in the folders that its tool writes."""

import pytest

from m2det.data.reading import read_dataset, read_split, read_truth
from m2det.errors import InputError
from tests.data.sets import BOX, YOLO_ROW, coco, everything, jpeg, kinds, objects, voc, write

ROW, XML, NAMES = YOLO_ROW, voc(), "names: [cat]\n"
NO_BOXES = {"images": [{"id": 9, "file_name": "c.jpg"}], "categories": [{"id": 1, "name": "cat"}]}
BY_KIND = {"images/train/a.jpg": ..., "images/val/b.jpg": ..., "labels/train/a.txt": ROW, "labels/val/b.txt": ROW}
BY_SPLIT = {"train/images/a.jpg": ..., "valid/images/b.jpg": ..., "train/labels/a.txt": ROW, "valid/labels/b.txt": ROW}
DEVKIT = {"JPEGImages/a.jpg": ..., "JPEGImages/b.jpg": ..., "Annotations/a.xml": XML, "Annotations/b.xml": XML}
DARKNET = {"obj/a.jpg": ..., "obj/b.jpg": ..., "obj/a.txt": ROW, "obj/b.txt": ROW, "obj.names": "cat"}


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


WITH_SPLITS = {
    "coco 2017 with other tasks and 2014": {
        "annotations/instances_train2017.json": coco("a.jpg"),
        "annotations/instances_val2017.json": coco("b.jpg"),
        "annotations/instances_val2014.json": coco("a.jpg"),
        "annotations/captions_val2017.json": coco("b.jpg", annotations=[{"image_id": 1, "caption": "a cat"}]),
        "annotations/person_keypoints_val2017.json": coco("b.jpg"),
        "train2017/a.jpg": ...,
        "val2017/b.jpg": ...,
    },
    "coco 2014 with minival": {
        "annotations/instances_train2014.json": coco("a.jpg"),
        "annotations/instances_val2014.json": coco("b.jpg"),
        "annotations/instances_minival2014.json": coco("b.jpg"),
        "images/train2014/a.jpg": ...,
        "images/val2014/b.jpg": ...,
    },
    "coco roboflow": {
        "train/_annotations.coco.json": coco("a.jpg"),
        "valid/_annotations.coco.json": coco("b.jpg"),
        "train/a.jpg": ...,
        "valid/b.jpg": ...,
        "README.roboflow.txt": "hello",
    },
    "coco cvat": {
        "annotations/instances_Train.json": coco("a.jpg"),
        "annotations/instances_Validation.json": coco("b.jpg"),
        "images/Train/a.jpg": ...,
        "images/Validation/b.jpg": ...,
    },
    "coco split again from one folder": {
        "train.json": coco("a.jpg"),
        "val.json": coco("b.jpg"),
        "trainval.json": coco("a.jpg", "b.jpg"),
        "results.json": [{"image_id": 1}],
        "train2017/a.jpg": ...,
        "train2017/b.jpg": ...,
    },
    "voc devkit": inside(
        "VOCdevkit/VOC2007",
        {
            **DEVKIT,
            "SegmentationClass/a.png": ...,
            **inside("ImageSets/Main", {"train.txt": "a", "val.txt": "b", "trainval.txt": "a\nb"}),
            **inside("ImageSets/Main", {"train_val.txt": "a 1", "cat_train.txt": "b -1"}),
            "ImageSets/Layout/train.txt": "b 1",
        },
    ),
    "voc trainval and val": {**DEVKIT, "ImageSets/Main/trainval.txt": "a\r\nb\r\n", "ImageSets/Main/val.txt": "b.jpg"},
    "voc cvat": {**DEVKIT, "ImageSets/Main/default.txt": "a", "ImageSets/Main/Validation.txt": "b", "labelmap.txt": ""},
    "voc roboflow": {"train/a.jpg": ..., "train/a.xml": XML, "validation/b.JPG": ..., "validation/b.XML": XML},
    "yolo ultralytics": {
        **BY_KIND,
        "pets.yaml": "path: ../datasets/pets\ntrain: images/train\nval: images/val\n" + NAMES,
    },
    "yolo yaml above": {
        **inside("pets", BY_KIND),
        "d.yml": "path: pets\ntrain: images/train\nval: images/val\n" + NAMES,
    },
    "yolo roboflow": {**BY_SPLIT, "data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 1\n" + NAMES},
    "yolo from windows": {
        **BY_SPLIT,
        "data.yaml": "train: C:\\me\\Train\\Images\nval: C:\\me\\valid\\images\n" + NAMES,
    },
    "yolo dead paths": {**BY_SPLIT, "data.yaml": "train: /gone/x\nval: /gone/y\ntest: null\nnames:\n  0: cat\n"},
    "yolo lists of folders": {**BY_KIND, "data.yaml": "train: [images/train]\nval:\n- images/val/\n" + NAMES},
    "yolo split folders": {**BY_SPLIT, "data.yaml": "train: train\nvalid: valid\n" + NAMES},
    "yolo cvat ultralytics": {
        **BY_KIND,
        "data.yaml": "path: ./\ntrain: train.txt\nval: val.txt\n" + NAMES,
        "train.txt": "data/images/train/a.jpg\n",
        "val.txt": "./images/val/b.jpg\n",
    },
    "yolo cvat darknet": {
        "obj.data": "classes = 1\nnames = data/obj.names\n",
        "obj.names": "cat\n",
        "train.txt": "data/obj_train_data/a.jpg\n",
        "valid.txt": "data/obj_valid_data/b.jpg\n",
        **inside("obj_train_data", {"a.jpg": ..., "a.txt": ROW}),
        **inside("obj_valid_data", {"b.jpg": ..., "b.txt": ROW}),
    },
    "yolo only classes": {**BY_KIND, "classes.txt": "\ufeffcat\r\n\r\n"},
    "yolo darknet one folder down": inside("data", DARKNET | {"train.txt": "data/obj/a.jpg", "valid.txt": "obj/b.jpg"}),
    "yolo darknet with named lists": DARKNET | {"pets_train.txt": "obj/a.jpg", "pets_val.txt": "obj/b.jpg"},
    "yolo darknet that validates on test.txt": DARKNET
    | {
        "train.txt": "obj/a.jpg",
        "test.txt": "obj/b.jpg",
        "obj.data": "train = train.txt\rvalid=data/test.txt\r",
    },
    "yolo lists of images that were added later": DARKNET | {"train.txt": "old/a.PNG", "val.txt": "old/b.PNG"},
    "yolo with a list for train alone": BY_SPLIT | {"train/train.txt": "images/a.jpg", "classes.txt": "cat"},
    "voc loose lists one folder down": inside("archive", DEVKIT | {"train.txt": "a", "val.txt": "b"}),
    **{
        f"voc in a folder called {wrapper}": inside(f"{wrapper}/set_train", {"a.jpg": ..., "a.xml": XML})
        | inside(f"{wrapper}/set_val/freight_train", {"b.jpg": ..., "b.xml": XML})
        for wrapper in ("Training Data", "pets_train_val", "covid-test-strips")
    },
}

WITHOUT_SPLITS = {
    "yolo label studio with the original images": {
        **inside("images", {"a.jpg": ..., "b.jpg": ...}),
        **inside("labels", {"1a2b3c4d-a.txt": ROW, "00ff00ff__b.txt": ROW}),
        "classes.txt": "cat",
    },
    "yolo with somebody's notes": DARKNET
    | {"blurred_train_images.txt": "obj/a.jpg", "notes/test run.txt": b"\xe9t\xe9"},
    "yolo with ultralytics' output": DARKNET
    | inside("runs/detect", {"train/batch.jpg": ..., "predict/a.jpg": ..., "predict/labels/a.txt": ROW * 2}),
    "voc with captions": DEVKIT | {"JPEGImages/a.txt": "1 cat", "JPEGImages/b.txt": "A cat."},
    "voc also converted to yolo": DEVKIT | {"labels/a.txt": ROW, "labels/b.txt": ROW},
    "coco label studio": {
        "result.json": coco("images\\a.jpg", "/data/upload/1/b.jpg"),
        "images/a.jpg": ...,
        "images/b.jpg": ...,
    },
    "coco cvat": {
        "annotations/instances_default.json": coco("a.jpg", "b.jpg"),
        **inside("images/default", {"a.jpg": ..., "b.jpg": ...}),
    },
    "coco beside": {"labels.json": coco("old/a.jpg", "B.JPG"), "a.jpg": ..., "b.jpg": ...},
    "voc no lists": DEVKIT,
    "voc labelimg": {"a.jpg": ..., "a.xml": XML, "b.jpg": ..., "b.xml": XML, "classes.txt": "cat"},
    "voc label studio": {"images/a.jpg": ..., "images/b.jpg": ..., "annotations/a.xml": XML, "annotations/b.xml": XML},
    "voc any folders": {
        "photos/a.jpg": ...,
        "photos/b.jpg": ...,
        "done/a.jpg.xml": XML,
        "done/7.xml": voc(filename="b.jpg"),
    },
    "yolo labelimg": {"a.jpg": ..., "a.txt": ROW, "b.jpg": ..., "b.txt": ROW, "classes.txt": "cat"},
    "yolo label studio": {
        **inside("images", {"a.jpg": ..., "b.jpg": ...}),
        **inside("labels", {"a.txt": ROW, "b.txt": ROW}),
        "classes.txt": "cat\n",
        "notes.json": {"categories": [{"id": 0, "name": "cat"}], "info": {}},
    },
}

A, B = {"a.jpg": [("cat", BOX)]}, {"b.jpg": [("cat", BOX)]}


def lower(found):
    return {name.lower(): rows for name, rows in found.items()}


@pytest.mark.parametrize("layout", WITH_SPLITS)
def test_a_layout_with_splits_is_read_without_complaint(tmp_path, layout):
    dataset = read_dataset(write(tmp_path, WITH_SPLITS[layout]))
    assert dataset.format == layout.split()[0]
    assert {name: lower(objects(split)) for name, split in dataset.splits.items()} == {"train": A, "val": B}
    assert dataset.problems == []
    assert read_truth(tmp_path, "val") == read_split(tmp_path, "valid").truth() == dataset.split("val").truth()


@pytest.mark.parametrize("layout", WITHOUT_SPLITS)
def test_a_layout_without_splits_has_one_held_out(tmp_path, layout):
    dataset = read_dataset(write(tmp_path, WITHOUT_SPLITS[layout]))
    assert dataset.format == layout.split()[0]
    assert everything(dataset) == A | B
    assert [problem.kind for problem in dataset.problems] == ["no validation split"]
    assert read_truth(tmp_path, "val") == dataset.split("val").truth()


@pytest.mark.parametrize("layout", ["coco roboflow", "voc roboflow", "yolo roboflow"])
def test_system_files_are_ignored_and_nothing_is_written(tmp_path, layout):
    files = WITH_SPLITS[layout]
    junk = {name.replace("/a.", "/._a."): b"\0\5\26" for name in files if "/a." in name}
    junk |= {"train/.DS_Store": b"\0", "train/Thumbs.db": b"\0", "__MACOSX/train/a.jpg": b"\0"}
    root = write(tmp_path / "mes données 猫", files | junk)
    before = {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}
    assert read_dataset(root).problems == []
    assert {path: path.is_file() and path.read_bytes() for path in root.rglob("*")} == before


def test_a_json_or_a_yaml_stands_for_its_data_set(tmp_path):
    write(tmp_path / "c", WITH_SPLITS["coco cvat"])
    write(tmp_path / "y", WITH_SPLITS["yolo roboflow"])
    assert everything(read_dataset(tmp_path / "c/annotations/instances_Validation.json")) == B
    assert everything(read_dataset(tmp_path / "y/data.yaml")) == A | B


def test_a_yaml_may_lie_apart_from_its_data(tmp_path):
    write(tmp_path / "pets", BY_KIND)
    write(tmp_path, {"configs/pets.yaml": f"path: {tmp_path / 'pets'}\ntrain: images/train\nval: images/val\n{NAMES}"})
    assert everything(read_dataset(tmp_path / "configs/pets.yaml")) == A | B


def test_roboflows_dots_do_not_lead_to_a_neighbouring_data_set(tmp_path):
    write(tmp_path, {"train/images/other.jpg": ..., **inside("pets", WITH_SPLITS["yolo roboflow"])})
    assert everything(read_dataset(tmp_path / "pets")) == A | B


def test_test_dev_is_the_test_split_and_has_no_labels(tmp_path):
    whole = NO_BOXES | {"images": [{"id": 9, "file_name": "c.jpg"}, {"id": 10, "file_name": "d.jpg"}]}
    files = {"annotations/image_info_test-dev2017.json": NO_BOXES, "annotations/image_info_test2017.json": whole}
    write(tmp_path, WITH_SPLITS["coco cvat"] | files | {"test2017/c.jpg": ..., "test2017/d.jpg": ...})
    test = read_dataset(tmp_path).split("test-dev")
    assert (test.labelled, test.image_ids.tolist(), objects(test)) == (False, [9], {"c.jpg": []})


def test_coco_labels_for_images_that_were_not_fetched_are_left_out(tmp_path):
    files = dict(WITH_SPLITS["coco cvat"])
    del files["images/Train/a.jpg"]
    dataset = read_dataset(write(tmp_path, files))
    assert (list(dataset.splits), kinds(dataset.problems)) == (["val"], ["split without images"])


def test_two_voc_years_are_joined(tmp_path):
    lists = {"train.txt": "a", "val.txt": "b", "test.txt": "c"}
    year = {**DEVKIT, "JPEGImages/c.jpg": ..., **inside("ImageSets/Main", lists)}
    write(tmp_path, inside("VOC2007", year | {"Annotations/c.xml": XML}) | inside("VOC2012", year))
    dataset = read_dataset(tmp_path)
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": 2, "val": 2, "test": 1}
    assert dataset.split("val").image_ids.tolist() == [1, 2]
    assert kinds(dataset.problems) == ["no labels"]


def test_namesakes_in_other_folders_do_not_stand_in_for_what_is_missing(tmp_path):
    write(tmp_path / "y", BY_SPLIT | {"classes.txt": "cat", "train/images/c.jpg": ..., "valid/labels/c.txt": ROW})
    assert objects(read_dataset(tmp_path / "y").split("train"))["c.jpg"] == []
    write(tmp_path / "c", WITH_SPLITS["coco cvat"] | {"annotations/instances_Validation.json": coco("b.jpg", "a.jpg")})
    assert objects(read_dataset(tmp_path / "c").split("val")) == B
    write(tmp_path / "d", {"val.json": coco("one/a.jpg", "two/a.jpg"), "one/a.jpg": ...})
    assert read_dataset(tmp_path / "d").split("val").image_ids.tolist() == [1]


@pytest.mark.parametrize("labels", [{"val.json": coco("a.jpg")}, {"done/a.xml": XML}, {"done/a.txt": ROW}])
def test_a_drawn_copy_never_stands_in_for_its_photo(tmp_path, labels):
    files = labels | {"drawn/a.jpg": jpeg() + b"boxes"}
    (split,) = read_dataset(write(tmp_path / "plain", files | {"images/a.jpg": ...})).splits.values()
    assert split.path(0).parent.name == "images" and len(split) == len(split.boxes) == 1
    with pytest.raises(InputError, match=r"fits both drawn/a\.jpg and photos/a\.jpg"):
        read_dataset(write(tmp_path / "unclear", files | {"photos/a.jpg": ...}))


def test_coco_takes_the_image_that_is_spelled_as_written(tmp_path):
    files = {"val.json": coco("images/a.jpg"), "images/a.jpg": ..., "drawn/images/a.jpg": jpeg() + b"boxes"}
    assert read_dataset(write(tmp_path, files)).split("val").path(0) == tmp_path / "images/a.jpg"


def test_frames_of_one_name_get_their_own_clips_labels(tmp_path):
    labels = {"labels/one/0.txt": ROW, "labels/two/0.txt": ROW * 2, "classes.txt": "cat"}
    train = read_dataset(write(tmp_path, labels | {"frames/one/0.jpg": ..., "frames/two/0.jpg": ...})).split("train")
    assert {train.path(n).parent.name: len(train.objects(n)[0]) for n in range(2)} == {"one": 1, "two": 2}


def test_a_few_old_xml_files_do_not_hide_yolos_labels(tmp_path):
    dataset = read_dataset(write(tmp_path, DARKNET | {"old/a.xml": XML}))
    assert (dataset.format, everything(dataset), kinds(dataset.problems)) == ("yolo", A | B, ["unused label file"])


def test_what_the_splits_leave_out_is_named_for_what_it_is(tmp_path):
    listed = DARKNET | {"train.txt": "obj/a.jpg"}
    assert kinds(read_dataset(write(tmp_path / "y", listed)).problems) == ["unlisted image"]
    whole = {"train.json": coco("a.jpg"), "val.json": coco("b.jpg"), "all.json": coco("a.jpg", "b.jpg")}
    dataset = read_dataset(write(tmp_path / "c", whole | {"a.jpg": ..., "b.jpg": ...}))
    assert [(problem.kind, problem.file) for problem in dataset.problems] == [("unused label file", "all.json")]


def test_a_data_set_with_no_training_split_says_why(tmp_path):
    with pytest.raises(InputError, match="make it all test; to train on it"):
        read_dataset(write(tmp_path, {"covid-test-strips.json": coco("a.jpg"), "a.jpg": ...})).split("train")


def test_each_labelimg_folder_keeps_its_own_class_order(tmp_path):
    train = {"a.jpg": ..., "a.txt": ROW, "classes.txt": "cat\ndog"}
    write(tmp_path, inside("train", train) | inside("val", {"b.jpg": ..., "b.txt": ROW, "classes.txt": "dog\ncat"}))
    assert everything(read_dataset(tmp_path)) == A | {"b.jpg": [("dog", BOX)]}


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    write(tmp_path, {"disk/a.jpg": ..., "set/val.json": coco("a.jpg")})
    (tmp_path / "set/images").symlink_to(tmp_path / "disk")
    (tmp_path / "set/loop").symlink_to(tmp_path / "set")
    assert everything(read_dataset(tmp_path / "set")) == A


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ({}, "absent", "no such file or folder"),
        ({"a.jpg": ...}, "", "no COCO JSON, VOC XML or YOLO TXT labels"),
        ({"set.zip": b"PK"}, "set.zip", "unpack it"),
        ({"a.jpg": ..., "annotations.xml": "<annotations><image/></annotations>"}, "", "not COCO, VOC or YOLO"),
        ({"a.jpg": ..., "labels.json": "// mine\n{}"}, "", "labels.json line 1: not valid JSON"),
        ({**WITH_SPLITS["coco roboflow"], "valid/_annotations.coco.json": '{"info"'}, "", "not valid JSON"),
        ({"results.json": [{"image_id": 1}]}, "results.json", "not COCO labels"),
        ({"val.json": coco("a.jpg")}, "", "none of the labels' images is here, such as 'a.jpg'"),
        ({"new.json": coco("a.jpg"), "old.json": coco("a.jpg"), "a.jpg": ...}, "", "give the one file to use"),
        (DEVKIT | {"JPEGImages/c.jpg": ..., "JPEGImages/c.txt": ROW}, "", "only YOLO labels, such as JPEGImages/c.txt"),
        ({"images/a.jpg": ..., "labels/x.txt": ROW, "classes.txt": "cat"}, "", "no image is named like labels/x.txt"),
        ({"one.yaml": NAMES, "two.yaml": NAMES}, "", "one.yaml and two.yaml"),
    ],
)
def test_what_is_not_a_data_set_gets_one_line(tmp_path, files, given, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(tmp_path, files) / given)


@pytest.mark.parametrize(
    ("name", "format_", "train", "val", "classes"),
    [
        ("voc2007", "voc", 3961, 600, 20),
        ("bccd", "voc", 205, 87, 3),
        ("aquarium", "yolo", 448, 127, 7),
        ("chess", "coco", 202, 58, 13),
        ("coco-mini", "coco", 80, 80, 80),
    ],
)
def test_real_data_sets_have_their_published_counts(real_data, name, format_, train, val, classes):
    dataset = read_dataset(real_data / name)
    counts = {name: len(split) for name, split in dataset.splits.items()}
    assert (dataset.format, counts, len(dataset.classes)) == (format_, {"train": train, "val": val}, classes)
    assert kinds(dataset.problems).count("empty box") == (2 if name == "bccd" else 0)
