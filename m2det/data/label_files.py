"""Text, numbers, JSON, XML and YAML out of label files, within the limits that keep time and memory bounded."""

import json
import re
import reprlib
import unicodedata
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import yaml

from m2det.data.folder import refusal
from m2det.errors import explained

MAX_LABEL_BYTES = 16 << 20
MAX_JSON_BYTES = 4 << 30
MAX_BOXES = 5_000
MAX_YAML_DEPTH = 32
MAX_YAML_REPEATS = 10_000
MAX_YAML_VALUES = 500_000

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(?![1-9]\d{0,2},\d{3}\s*$)\d*,\d+(e[-+]?\d+)?\s*", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
# A base loader leaves every value as text, so that classes named `no` or `007` keep their names.
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

quote = reprlib.repr
"""A value from a file, shortened for a message."""


def read_bytes(path: str, limit: int = MAX_LABEL_BYTES, count: int = -1) -> bytes:
    """The file's bytes, or its first `count`."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            if file.seek(0, 2) > limit:
                named = "4 GB a COCO JSON" if limit == MAX_JSON_BYTES else "16 MB a label XML, TXT or YAML"
                raise refusal(path, f"the file is past the limit of {named}; split it or remove it")
            file.seek(0)
            return file.read(count)
    except OSError as error:
        raise refusal(path, explained(error)) from error


def read_text(path: str, limit: int = MAX_LABEL_BYTES) -> str:
    return _decode(path, read_bytes(path, limit))


def read_start(path: str, limit: int) -> str:
    """Enough of a file's text to tell what it is."""
    data = read_bytes(path, limit, count=1 << 20)
    return data.decode(json.detect_encoding(data), "replace")


def read_json(path: str, object_hook: Callable[[dict[str, Any]], Any]) -> Any:
    text = read_text(path, MAX_JSON_BYTES)
    try:
        return json.loads(text, object_hook=object_hook)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}); export it again"
        raise refusal(path, cause, error.lineno) from error
    except (ValueError, RecursionError) as error:
        raise refusal(path, "the JSON nests too deeply or holds an endless number; export it again") from error


def read_xml(path: str) -> ElementTree.Element:
    data = read_bytes(path)
    declared = _DECLARED_ENCODING.match(data)  # The XML parser itself cannot decode GBK or Shift JIS.
    text = _decode(path, data, declared[1].decode() if declared else None)
    if "<!ENTITY" in text or "<!ATTLIST" in text:
        raise refusal(path, "XML entities are refused, because they can expand without limit; remove the DOCTYPE")
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise refusal(path, f"not valid XML ({error}); correct it or export it again") from error


def read_yaml(path: str) -> Any:
    """The document as dictionaries, lists and strings."""
    text = read_text(path).replace("\xa0", " ").replace("\t", "  ")  # YAML forbids both, and editors hide them.
    try:
        _bound_yaml(path, text)
        return yaml.load(text, _YAML_LOADER)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "a control character")
        raise refusal(path, f"not valid YAML ({problem}); correct it", mark and mark.line + 1) from error


def check_syntax(path: str) -> None:
    """Refuse a JSON or XML file that does not parse, with the place of the fault."""
    if path.lower().endswith(".json"):
        read_json(path, object_hook=len)  # Nothing needs keeping.
    elif path.lower().endswith(".xml"):
        read_xml(path)


def number(value: Any) -> float:
    """A number however it is spelled. Raises ValueError for anything else, and for `1,234`, which is ambiguous."""
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
            return float(value.replace(",", "."))
        raise ValueError(f"{quote(value)} is not a plain number; write it like 1234.5") from None


def flag(value: Any) -> bool:
    """`iscrowd` or `difficult`. Tools write 1, "1", 1.0 or true, and for no also "Unspecified" or nothing."""
    return bool(value) and re.fullmatch(r"\+?0*1([.,]0*)?|true|yes", str(value).strip().lower()) is not None


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The size that a label file gives its image, if it gives one."""
    try:
        return number(width), number(height)
    except ValueError:
        return None


def class_name(value: Any) -> str:
    """One spelling for accents and for spaces, and nothing that cannot be printed."""
    name = str(value)
    if name.isascii() and name.isprintable():
        return name
    name = _CONTROL.sub("", re.sub(r"\s", " ", name))
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def limit_boxes(path: str, count: int, image: str = "one image") -> None:
    if count > MAX_BOXES:
        raise refusal(path, f"{image} has {count:,} boxes, past the limit of 5,000 boxes an image; cut it into tiles")


def _decode(path: str, data: bytes, encoding: str | None = None) -> str:
    try:
        return data.decode(encoding or json.detect_encoding(data))  # It knows the byte-order marks.
    except (ValueError, LookupError) as error:
        raise refusal(path, f"the text is not {encoding or 'UTF-8'}; save the file as UTF-8") from error


def _bound_yaml(path: str, text: str) -> None:
    """Refuse a document that would outgrow memory or the stack, from its events, before anything is built."""
    sizes: dict[str | None, int] = {}  # values under each anchor
    opened: list[tuple[str | None, int]] = []
    values = repeats = 0
    for event in yaml.parse(text, _YAML_LOADER):
        size = sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        values += size
        if isinstance(event, yaml.AliasEvent):
            repeats += size
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = values - start
        if repeats > MAX_YAML_REPEATS:
            raise refusal(path, "YAML alias expansion is past the limit of 10,000 values; write the values out")
        if values > MAX_YAML_VALUES:
            raise refusal(path, "the YAML is past the limit of 500,000 values; list the images in a text file")
        if len(opened) > MAX_YAML_DEPTH:
            raise refusal(path, "the YAML nests past the limit of 32 levels; flatten it")
