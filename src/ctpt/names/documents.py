"""Lists and label maps in JSON, YAML, Python or TensorFlow's text format, as records of cells."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import yaml

from ctpt.delimited import Record, content_lines
from ctpt.errors import InputError
from ctpt.names.columns import with_id_header

_LITERAL = re.compile(r"(?:\w+\s*=\s*)?(\[.*]|\{.*}|\(\s*['\"].*\));?", re.DOTALL)
_ITEM = re.compile(r"^\s*item\s*:?\s*\{(.*?)}", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"""(\w+)\s*:\s*("[^"]*"|'[^']*'|\w+)""")
# The keys under which transformers, YOLO, COCO and torchvision keep their classes.
_HOLDERS = (
    *("id2label", "label2id", "names", "categories", "classes", "class_names", "classnames"),
    *("labels", "label_map", "class_to_idx", "idx_to_class"),
)


def from_document(text: str, source: str, suffix: str) -> list[Record] | None:
    """The records of a structured document, or `None` if `text` is not one."""
    lines = [line for _, line in content_lines(text, source) if not line.startswith(("#", "//"))]
    code = "\n".join(lines).strip()
    if items := _ITEM.findall(code):
        fields = ({key: value.strip("'\"") for key, value in _FIELD.findall(x)} for x in items)
        return _records(list(fields), source)
    if suffix in (".yaml", ".yml"):
        return _records(_parse_yaml(code, source), source)
    if literal := _LITERAL.fullmatch(code):
        return _records(_parse_literal(literal[1], source), source)
    if suffix == ".json" or re.match(r"""\{\s*['"\d]""", code):
        raise _unreadable(source)
    return None


def _parse_literal(code: str, source: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(content := dict(pairs)) < len(pairs):
            raise InputError(f"{source} gives one key twice. Keep one entry for each.")
        return content

    with suppress(json.JSONDecodeError):
        return json.loads(code, object_pairs_hook=without_repeats)
    if re.search(r"""['"]\s+['"]\w""", code) and "," not in code:
        code = re.sub(r"""(['"])\s+(?=['"])""", r"\1,", code)  # NumPy prints no commas.
    with suppress(SyntaxError, TypeError, ValueError):
        return ast.literal_eval(code)
    return _parse_yaml(code, source)  # A shell takes the quotation marks out of ["cat","dog"].


def _parse_yaml(code: str, source: str) -> Any:
    try:
        return yaml.load(code, yaml.BaseLoader)  # It keeps `no` and `007` as they are written.
    except yaml.YAMLError:
        raise _unreadable(source) from None


def _unreadable(source: str) -> InputError:
    return InputError(
        f'{source} is not a list or map like ["cat", "dog"] or {{"0": "cat", "1": "dog"}}. '
        "Check its brackets, commas and quotation marks."
    )


def _records(content: Any, source: str) -> list[Record]:
    if isinstance(content, dict):
        held = (content[key] for key in _HOLDERS if isinstance(content.get(key), dict | list))
        if (inner := next(held, None)) is not None:
            return _records(inner, source)
        items = [(f"{source}, key {key}", [key], value) for key, value in content.items()]
    elif isinstance(content, list | tuple):
        items = [(f"{source}, item {n}", [], value) for n, value in enumerate(content, start=1)]
    else:
        raise _unreadable(source)
    if items and all(isinstance(value, dict) for _, _, value in items):
        return _from_objects(items, source)
    records = [Record(where, _cells([*key, *_values(value)], where)) for where, key, value in items]
    is_map = isinstance(content, dict) and all(len(record.cells) == 2 for record in records)
    return with_id_header(records, source) if is_map else records


def _from_objects(items: list[tuple[str, list[Any], Any]], source: str) -> list[Record]:
    """A table, whose header is the objects' keys."""
    _, key, first = items[0]
    fields = [name for name, value in first.items() if not isinstance(value, dict | list)]
    header = Record(source, ["key" for _ in key] + list(map(str, fields)))
    rows = [Record(at, _cells([*key, *map(value.get, fields)], at)) for at, key, value in items]
    return [header, *rows]


def _values(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _cells(values: list[Any], where: str) -> list[str]:
    if any(isinstance(value, dict | list | tuple | set) for value in values):
        raise InputError(f"{where} is nested too deeply. Give a list of names, or a map from ids.")
    return ["" if value is None else str(value).strip() for value in values]
