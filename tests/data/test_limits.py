"""Files past a limit, and files damaged at random: one line, and never a traceback."""

import json
import os
import random
import re

import numpy as np
import pytest

from m2det.data.reading import read_dataset
from m2det.errors import InputError
from tests.data.sets import YOLO_ROW, annotation, coco, voc, voc_object, write

SETS = {
    "coco": {"val/a.jpg": ..., "val.json": json.dumps(coco("a.jpg", annotations=[annotation(area=9, iscrowd=0)] * 2))},
    "voc": {
        "a.jpg": ...,
        "a.xml": '<?xml version="1.0" encoding="ascii"?>' + voc(voc_object(), voc_object("dog")),
        "ImageSets/Main/val.txt": "a\n",
    },
    "yolo": {
        "images/a.jpg": ...,
        "labels/a.txt": YOLO_ROW + "1 0.1 0.1 0.5 0.1 0.3 0.6\n",
        "data.yaml": "path: .\nval: [val.txt]\nnc: 2\nnames:\n  0: cat\n  1: dog\n",
        "val.txt": "images/a.jpg\n",
    },
}
LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 9}">' for i in range(9))
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)) + "names: *a9"


@pytest.mark.parametrize(
    ("format_", "name", "content", "limit"),
    [
        ("coco", "val.json", coco("a.jpg", annotations=[annotation()] * 5001), "5,000 boxes an image"),
        ("voc", "a.xml", voc(*[voc_object()] * 5001), "5,000 boxes an image"),
        ("yolo", "labels/a.txt", YOLO_ROW * 5001, "5,000 boxes an image"),
        ("voc", "a.xml", f'<!DOCTYPE a [<!ENTITY e0 "x">{LAUGHS}]>{voc(voc_object("&e9;"))}', "XML entities"),
        ("voc", "a.xml", f'<!DOCTYPE a [<!ENTITY e SYSTEM "a.jpg">]>{voc()}'.encode("utf-16"), "XML entities"),
        ("yolo", "data.yaml", ALIASES, "YAML alias expansion"),
        ("yolo", "data.yaml", "names: " + "[" * 40 + "]" * 40, "32 levels"),
        ("coco", "val.json", '{"images": ' + "[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_content_past_a_limit_is_refused_by_its_name(tmp_path, format_, name, content, limit):
    with pytest.raises(InputError, match=f"{name}: .*{limit}"):
        read_dataset(write(tmp_path, SETS[format_] | {name: content}))


@pytest.mark.parametrize(
    ("format_", "name", "size", "limit"),
    [
        ("coco", "val.json", 4 << 30, "4 GB"),
        ("voc", "a.xml", 16 << 20, "16 MB"),
        ("yolo", "labels/a.txt", 16 << 20, "16 MB"),
        ("yolo", "data.yaml", 16 << 20, "16 MB"),
    ],
)
def test_a_file_past_its_size_is_refused_unread(tmp_path, format_, name, size, limit):
    with (write(tmp_path, SETS[format_]) / name).open("r+b") as file:
        file.truncate(size + 1)  # sparse: it takes no room
    with pytest.raises(InputError, match=f"{name}: .*limit of {limit}"):
        read_dataset(tmp_path)


def test_five_thousand_boxes_are_read(tmp_path):
    write(tmp_path, SETS["yolo"] | {"labels/a.txt": YOLO_ROW * 5000})
    assert len(read_dataset(tmp_path).split("val").boxes) == 5000


TOKENS = ["", "0", "-1", "1e999", "1e30", "NaN", "null", "true", "[]", "{}", '""', "[[1]]", '"x"', "9" * 30, "²", "é"]
TOKENS += ["\0", "\n", "\\u0000", "\\ud800", "../", "~", "*a", "&a", ",", "x" * 300, "hex", "/images"]


def mutated(text, chance):
    """Replace or swap a word or two, or damage the bytes."""
    if chance.random() < 0.2:
        at = chance.randrange(len(text))
        return text[:at].encode() + chance.randbytes(chance.randrange(3)) + text[at + chance.randrange(99) :].encode()
    pieces = re.split(r'("[^"]*"|[\w.]+)' if chance.random() < 0.5 else r"([\w.]+)", text)
    for _ in range(chance.randint(1, 2)):
        pieces[chance.randrange(1, len(pieces), 2)] = chance.choice(TOKENS + pieces[1::2][:8])
    return "".join(pieces)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format_", SETS)
def test_a_mutated_file_gives_sound_boxes_or_one_line(tmp_path, format_):
    chance, files = random.Random(format_), SETS[format_]
    outcomes = set()
    for _ in range(int(os.environ.get("M2DET_MUTATIONS", 150))):
        name = chance.choice([name for name in files if files[name] is not ...])
        write(tmp_path, files | {name: mutated(files[name], chance)})
        try:
            dataset = read_dataset(tmp_path, quiet=True)
        except InputError as error:
            assert len(str(error).splitlines()) == 1
            outcomes.add("refused")
            continue
        outcomes.add("read")
        for split in dataset.splits.values():
            assert (split.boxes[:, :2] >= 0).all() and (split.boxes[:, 2:] <= [100, 80]).all()
            assert (split.boxes[:, 2:] > split.boxes[:, :2]).all()
            assert np.isin(split.labels, range(len(dataset.classes))).all()
            json.dumps(split.truth(), allow_nan=False)
    assert outcomes == {"read", "refused"}
