"""Fits many texts into one budget without losing the lines that decide a verdict."""

import re
from collections.abc import Iterator
from itertools import islice

from lightsage.core.text import cut_mark

# However long the trace, each text keeps this much.
_SHORTEST = 120
# The surest signs first, so that a flood of weak ones cannot hide them.
_SIGNS_OF_FAILURE = [
    re.compile(r"FAIL|not ok |AssertionError|Traceback|panic|✗|✘|[1-9]\d{0,9} (?:failed|failing)"),
    re.compile(r"ERROR|Error|error|[Ff]ail|[Ff]atal|Exception|denied"),
]


def fair_share(texts: list[tuple[int, int]], room: int) -> int:
    """For (length, weight) pairs: the most a unit of weight may have, if short texts stay whole."""
    weight_left = sum(weight for _, weight in texts)
    left = room
    for length, weight in sorted(texts, key=lambda text: text[0] / text[1]):
        if length * weight_left > left * weight:
            return max(left // weight_left, _SHORTEST)
        left -= length
        weight_left -= weight
    return room


def shorten(text: str, limit: int) -> str:
    """The start, the end, and the lines between that look like failures."""
    if len(text) <= limit:
        return text
    third = limit // 3
    kept: list[tuple[int, int]] = []
    spare = limit - 2 * third
    for start, end in _failing_lines(text, third, len(text) - third):
        if spare > 0 and not any(start < last and first < end for first, last in kept):
            kept.append((start, end))
            spare -= end - start + len(cut_mark(0))
    pieces, position = [], 0
    edge = third + max(spare, 0) // 2
    for start, end in sorted([(0, edge), *kept, (len(text) - edge, len(text))]):
        if start > position:
            pieces.append(cut_mark(start - position))
        pieces.append(text[max(start, position) : end])
        position = max(position, end)
    return "".join(pieces)


def _failing_lines(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for sign in _SIGNS_OF_FAILURE:
        for match in islice(sign.finditer(text, start, end), 200):
            first, last = max(match.start() - 100, 0), match.end() + 100
            line_start = text.rfind("\n", first, match.start()) + 1 or first
            line_end = text.find("\n", match.end(), last)
            yield line_start, last if line_end < 0 else line_end
