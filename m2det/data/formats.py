"""Which of a folder's files are its labels, and in what format."""

import re

from m2det.data import coco, label_files, voc, yolo, yolo_layout
from m2det.data.folder import Folder, refusal
from m2det.data.pairing import pair
from m2det.data.stated import Stated

_YOLO_ROW = re.compile(r"\s*\d[\d.]*([\s,;]+[-\d.e]+){4}")


def read_folder(folder: Folder, only: str | None, find_images: bool) -> Stated:
    """Of several formats in one folder, the one nearest the top is read; at a tie, YOLO's YAML, then COCO."""
    found = {"YOLO": yolo_layout.find_config(folder), "COCO": coco.find(folder), "VOC": voc.find(folder)}
    formats = sorted((name for name in found if found[name]), key=lambda name: folder.depth(found[name][0]))
    for other in formats[1:]:
        folder.note("unused label file", found[other][0], f"the {formats[0]} labels are read, not these {other} ones")
    match formats[:1]:
        case ["YOLO"]:
            return yolo.read(folder, found["YOLO"][0])
        case ["COCO"]:
            wanted = [
                path for path in found["COCO"] if only not in (None, "train") and coco.split_of(folder, path) == only
            ]
            return coco.read(folder, wanted or found["COCO"], find_images)
        case ["VOC"] if not _yolo_labels_more(folder, found["VOC"]):
            return voc.read(folder, found["VOC"])
    if yolo_layout.has_labels(folder):
        return yolo.read(folder, None)
    if others := folder.ending(".json", ".xml", ".csv"):
        label_files.check_syntax(others[0])
        raise refusal(others[0], "not COCO, VOC or YOLO labels; export the labels in one of those formats")
    raise refusal(folder.root, "no COCO JSON, VOC XML or YOLO TXT labels here; give a data set's folder")


def _yolo_labels_more(folder: Folder, xmls: list[str]) -> bool:
    """Whether YOLO's files label every image that VOC's do, and others. Where each has images of its own, refuse."""
    texts = [
        path
        for path in yolo_layout.named_like_images(folder)
        if _YOLO_ROW.match(label_files.read_start(path, label_files.MAX_LABEL_BYTES))
    ]
    if not texts:
        return False
    unheard = Folder(folder.root)  # the reader that is chosen makes the notes
    by_text, by_xml = pair(unheard, folder.images, texts), pair(unheard, folder.images, xmls)
    if not (only_text := sorted(by_text.keys() - by_xml.keys())):
        return False
    # An image with no objects has an XML file, but need have no text file.
    if only_xml := [image for image, xml in by_xml.items() if image not in by_text and voc.has_objects(xml)]:
        raise refusal(
            folder.root,
            f"{len(only_text):,} images have only YOLO labels, such as {folder.short(by_text[only_text[0]])}, and "
            f"{len(only_xml):,} only VOC labels, such as {folder.short(by_xml[only_xml[0]])}; convert or move one kind",
        )
    folder.note("unused label file", xmls[0], "the YOLO labels cover more images, and are read in place of VOC's")
    return True
