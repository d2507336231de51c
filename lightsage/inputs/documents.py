"""YAML and JSON, within limits. Every scalar but null is text, so `1.10` and `no` stay as typed."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy import yaml

from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line
from lightsage.inputs.files import read_text
from lightsage.inputs.origin import Origin, Place
from lightsage.models.request import MAX_ATTEMPTS, MAX_DEPTH, MAX_REQUEST_BYTES

_NULLS = ("", "~", "null", "Null", "NULL")
_LINES_TO_DEPTH = 4
# What a value costs against the limit beyond its text: its separator, at the least.
_NODE_SIZE = 8


def read_document(path: Path, label: str) -> tuple[Any, Origin]:
    text, origin = read_text(path, label), Origin(label, path.absolute())
    if path.suffix.lower() == ".json":
        return parse_json(text, label), origin
    return parse_yaml(text, origin), origin


def parse_yaml(text: str, origin: Origin) -> Any:
    return _YamlReader(origin).read(text)


def parse_json(text: str, label: str) -> Any:
    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise _twice(label, key)
            found[key] = value
        return found

    numbers: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), str)
    try:
        return _as_text(json.loads(text, object_pairs_hook=members, **numbers), 0, label)
    except RecursionError:
        raise _too_deep(label) from None
    except ValueError as error:
        remedy = "Write JSON, without comments or trailing commas."
        raise LightsageError("syntax", f"{label} is not JSON: {error}.", remedy) from None


def _as_text(value: Any, depth: int, label: str) -> Any:
    if isinstance(value, dict | list) and depth >= MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {key: _as_text(item, depth + 1, label) for key, item in value.items()}
    if isinstance(value, list):
        _check_length(value, label)
        return [_as_text(item, depth + 1, label) for item in value]
    return str(value).lower() if isinstance(value, bool) else value


def _check_length(items: list[Any], label: str) -> None:
    """At once: millions of short prompts fit in 64 MB, and take gigabytes to validate."""
    if len(items) > MAX_ATTEMPTS:
        message = f"{label} holds a list that is over the limit of {MAX_ATTEMPTS:,} items."
        raise LightsageError("limit", message, "Split it over several runs.")


def _too_deep(label: str) -> LightsageError:
    message = f"{label} is over the limit of {MAX_DEPTH} levels deep."
    return LightsageError("limit", message, "Flatten it.")


def _twice(label: str, key: str) -> LightsageError:
    return LightsageError("syntax", f"{label}: {one_line(key, 60)} is given twice.", "Keep one.")


@dataclass
class _Node:
    """A value, with the size and depth that it has once its aliases are expanded."""

    value: Any
    size: int = _NODE_SIZE
    depth: int = 0
    place: Place = ()
    anchor: str | None = None
    key: str | None = None
    merged: dict[str, Any] = field(default_factory=dict)


class _YamlReader:
    """Built from the parser's events: its own loader hides repeated keys, and has no limits."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._open = [_Node([])]
        self._anchors: dict[str | None, _Node] = {}
        self._size = 0
        self._line = 1
        self._text_lines: list[str] = []

    def read(self, text: str) -> Any:
        self._text_lines = re.split("\r\n|[\r\n\x85\u2028\u2029]", text) if " #" in text else []
        try:
            for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
                self._line = event.start_mark.line + 1 if event.start_mark else self._line
                self._take(type(event).__name__, event)
        except yaml.YAMLError as error:
            # Not the error's own text, which quotes the line, and that may hold a secret.
            mark = getattr(error, "problem_mark", None)
            self._line = mark.line + 1 if mark else self._line
            cause = getattr(error, "problem", None) or getattr(error, "reason", "")
            if "nesting depth" in str(cause):  # Its parser looks ahead, and has a limit too.
                raise _too_deep(self._origin.label) from None
            remedy = "Indent with spaces, and quote text that holds `: ` or starts with a symbol."
            raise self._fault(f"it is not YAML: {cause}", remedy) from None
        documents = [document for document in self._open[0].value if document is not None]
        if len(documents) > 1:
            raise self._fault("it holds more than one document", "Remove the `---` between them.")
        return documents[0] if documents else None

    def _take(self, kind: str, event: Any) -> None:
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise self._fault("a value starts with !, which YAML takes for a tag", "Quote it.")
        if kind == "ScalarEvent":
            self._check_not_cut(event)
            is_null = not event.style and event.value in _NULLS
            value = None if is_null else event.value
            self._add(_Node(value, _NODE_SIZE + len(event.value), anchor=event.anchor))
        elif kind == "AliasEvent":
            if not (node := self._anchors.get(event.anchor)):
                raise self._fault(
                    "an alias names no finished anchor", "Quote text that starts with *."
                )
            self._add(node)
        elif kind in ("SequenceStartEvent", "MappingStartEvent"):
            if len(self._open) > MAX_DEPTH:
                raise _too_deep(self._origin.label)
            value = [] if kind == "SequenceStartEvent" else {}
            self._open.append(_Node(value, depth=1, place=self._place(), anchor=event.anchor))
        elif kind in ("SequenceEndEvent", "MappingEndEvent"):
            node = self._open.pop()
            self._size -= node.size - _NODE_SIZE
            node.value = node.merged | node.value if node.merged else node.value
            self._add(node, noted=True)

    def _check_not_cut(self, event: Any) -> None:
        """`Close issue #12` is `Close issue` to YAML, and the agent would be blamed."""
        if self._text_lines and not event.style and " " in event.value:
            rest = self._text_lines[event.end_mark.line][event.end_mark.column :]
            if re.match(r" #\S", rest) or (rest.startswith(" #") and event.value.count('"') % 2):
                remedy = "Put quotes around the text, or a space after the # of a comment."
                raise self._fault("YAML would drop all from the # on", remedy)

    def _place(self) -> Place:
        """Where the next value goes. An item of a list is on this line; a key has its own."""
        parent = self._open[-1]
        if len(self._open) == 1:
            return ()
        if isinstance(parent.value, dict):
            return (*parent.place, parent.key or "")
        return self._noted((*parent.place, len(parent.value)))

    def _noted(self, place: Place) -> Place:
        if len(place) <= _LINES_TO_DEPTH:
            self._origin.lines[place] = self._line
        return place

    def _add(self, node: _Node, *, noted: bool = False) -> None:
        parent = self._open[-1]
        if node.anchor:
            self._anchors[node.anchor] = node
        parent.size, parent.depth = parent.size + node.size, max(parent.depth, node.depth + 1)
        self._size += node.size
        if len(self._open) - 1 + node.depth > MAX_DEPTH:
            raise _too_deep(self._origin.label)
        if self._size > MAX_REQUEST_BYTES:
            raise self._fault(
                "with its aliases expanded, it is over the limit of 64 MB", "Split it."
            )
        if isinstance(parent.value, list):
            if not noted:
                self._place()
            parent.value.append(node.value)
            _check_length(parent.value, self._origin.label)
        elif parent.key is None:
            self._add_key(parent, node.value)
        else:
            self._add_member(parent, parent.key, node.value)

    def _add_key(self, parent: _Node, key: Any) -> None:
        if not isinstance(key, str):
            raise self._fault("a key is not text", "Quote a value that starts with { or [.")
        if key in parent.value:
            raise _twice(f"{self._origin.label}, line {self._line}", key)
        parent.key = key
        self._noted((*parent.place, key))

    def _add_member(self, parent: _Node, key: str, value: Any) -> None:
        parent.key = None
        sources = value if isinstance(value, list) else [value]
        if key == "<<" and all(isinstance(source, dict) for source in sources):
            for source in sources:
                parent.merged = source | parent.merged
        else:
            parent.value[key] = value

    def _fault(self, cause: str, remedy: str) -> LightsageError:
        return LightsageError(
            "syntax", f"{self._origin.label}, line {self._line}: {cause}.", remedy
        )
