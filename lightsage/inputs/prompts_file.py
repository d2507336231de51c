"""A list of prompts in CSV, JSONL, YAML or JSON."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.text import one_line
from lightsage.inputs.documents import parse_json, read_document
from lightsage.inputs.files import read_lines
from lightsage.models.request import MAX_ATTEMPTS, MAX_REQUEST_BYTES

Entry = tuple[Any, str]
"""A prompt, and where it stands."""
_KEYS = {
    **dict.fromkeys(("prompt", "prompts", "text", "task"), "text"),
    **dict.fromkeys(("id", "prompt id"), "id"),
    **dict.fromkeys(("judge", "judges", "criterion", "criteria"), "judges"),
    **dict.fromkeys(("check", "checks"), "checks"),
    **dict.fromkeys(("note", "notes", "comment", "comments"), "note"),
}
_SEPARATORS = ",;\t|"
# A file of one column has no separator: its commas and semicolons are text.
_NO_SEPARATOR = "\x1f"
_TITLE_LINES = 30


def read_prompts(path: Path, label: str) -> list[Entry]:
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        remedy = "Name it .csv, .tsv, .jsonl, .yaml or .json. For one prompt, use --prompt @FILE."
        raise LightsageError("file", f"The format of {label} is not known.", remedy)
    entries = list(islice(reader(path, label), MAX_ATTEMPTS + 1))
    if len(entries) > MAX_ATTEMPTS:
        message = f"{label} is over the limit of {MAX_ATTEMPTS:,} attempts."
        raise LightsageError("limit", message, "Split it over several runs.")
    if not entries:
        raise LightsageError("file", f"{label} holds no prompt.", "Add one.")
    return entries


def tidy(prompt: Any) -> Any:
    """With its keys as `Prompt` has them, and a list wherever one criterion stands alone."""
    if not isinstance(prompt, dict):
        return prompt
    found: dict[str, Any] = {}
    for given, value in prompt.items():
        key = _key(given) or given
        if key in ("judges", "checks") and value is not None:
            found[key] = [*found.get(key, []), *(value if isinstance(value, list) else [value])]
        elif key != "note" and value is not None:
            # A second text or id keeps its own key, and so is refused.
            found[given + " " if key in found else key] = value
    return found


@lru_cache
def _key(heading: str) -> str | None:
    words = " ".join(heading.lower().replace("_", " ").replace("-", " ").split())
    numbered = _KEYS.get(words.rstrip("0123456789 .#"))
    return _KEYS.get(words) or (numbered if numbered in ("judges", "checks") else None)


def _from_document(path: Path, label: str) -> Iterator[Entry]:
    data, origin = read_document(path, label)
    inside: tuple[str, ...] = ()
    if isinstance(data, dict) and [key.lower() for key in data] == ["prompts"]:
        inside, (data,) = tuple(data), data.values()
    if not isinstance(data, list | None):
        remedy = "Write one prompt an item. For a whole eval, use --file."
        raise LightsageError("file", f"{label} is not a list of prompts.", remedy)
    for index, prompt in enumerate(data or []):
        line = origin.lines.get((*inside, index))
        if prompt is not None:
            yield prompt, f"{label}, line {line}" if line else f"{label}, prompt {index + 1}"


def _from_lines(path: Path, label: str) -> Iterator[Entry]:
    for number, line in enumerate(io.StringIO(read_lines(path, label)), 1):
        if line.strip():
            place = f"{label}, line {number}"
            yield parse_json(line.strip(), place), place


def _from_table(path: Path, label: str) -> Iterator[Entry]:
    csv.field_size_limit(MAX_REQUEST_BYTES)
    file = io.StringIO(read_lines(path, label))
    above, separator, headings = _header(list(islice(file, _TITLE_LINES)), label)
    file.seek(0)
    rows = csv.reader(
        islice(file, above, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    keys = [_key(heading) for heading in headings]
    line = above + 1
    try:
        for row in rows:
            cells, place = [cell.strip() for cell in row], f"{label}, line {line}"
            line = above + rows.line_num + 1
            if any(cells) and cells != headings:
                yield _prompt(keys, cells, place), place
    except csv.Error:
        remedy = 'Put quotes around the whole cell, and double those inside it: "say ""hi""".'
        message = f"{label}, line {line}: a cell starts with a quote and does not end with one."
        raise LightsageError("syntax", message, remedy) from None


def _header(lines: list[str], label: str) -> tuple[int, str, list[str]]:
    """The line that names the most columns: its number, its separator and its headings."""
    candidates = []
    for number, line in enumerate(lines, 1):
        for separator in _NO_SEPARATOR + _SEPARATORS:
            row = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            cells = [cell.strip() for cell in row]
            keys = [_key(cell) for cell in cells]
            if "text" in keys:
                named = {cell.lower() for cell in cells}  # A title may say "Prompts" too.
                known = len(set(keys) - {None}), "prompt" in named, "prompts" not in named, -number
                candidates.append((known, number, separator, cells))
    if not candidates:
        remedy = "Its header names the columns: prompt, and if you like id, judge and check."
        raise LightsageError("file", f"{label} has no column named prompt.", remedy)
    _, number, separator, cells = max(candidates, key=lambda candidate: candidate[0])
    keys = [_key(cell) for cell in cells]
    for cell, key in zip(cells, keys, strict=True):
        where = f"{label}, line {number}: the column {one_line(cell, 60)!r}"
        if cell and key is None:
            remedy = suggest(cell, ("prompt", "id", "judge", "check", "notes"))
            raise LightsageError("file", f"{where} is not known.", remedy)
        if key in ("text", "id") and keys.count(key) > 1:
            raise LightsageError("file", f"{where} has a twin.", "Keep one of them.")
    return number, separator, cells


def _prompt(keys: list[str | None], cells: list[str], place: str) -> dict[str, Any]:
    prompt: dict[str, Any] = {}
    for index, cell in enumerate(cells):
        key = keys[index] if index < len(keys) else None
        if cell and key is None:
            remedy = "Put quotes around a cell that holds the separator."
            raise LightsageError("syntax", f"{place}: cell {index + 1} has no heading.", remedy)
        if cell and key in ("judges", "checks"):
            prompt.setdefault(key, []).extend(_items(cell))
        elif cell and key:
            prompt[key] = cell
    if "text" not in prompt:
        raise LightsageError("file", f"{place} has no prompt.", "Fill it in, or remove the row.")
    return prompt


def _items(cell: str) -> list[Any]:
    """A cell is one criterion or check, or a JSON list of them."""
    if re.match(r'\[\s*["\]]', cell):
        with suppress(ValueError, RecursionError):
            items = list(json.loads(cell))
            if len(items) != 1 or not cell.startswith("[ "):  # `[ "$(cat f)" ]` is a shell's test.
                return items
    return [cell]


_READERS = {
    **dict.fromkeys((".csv", ".tsv"), _from_table),
    **dict.fromkeys((".jsonl", ".ndjson"), _from_lines),
    **dict.fromkeys((".yaml", ".yml", ".json"), _from_document),
}
