"""Unified diffs in bounded time."""

from difflib import SequenceMatcher

_CONTEXT = 3
# difflib is quadratic at worst. Past this many lines, the changed stretch is shown as replaced.
_MAX_LINES = 1500


def unified_diff(old: str, new: str) -> str:
    """The hunks, with no file header."""
    before, after = _lines(old), _lines(new)
    shorter = min(len(before), len(after))
    head = next((i for i in range(shorter) if before[i] != after[i]), shorter)
    tail = next((i for i in range(shorter - head) if before[~i] != after[~i]), shorter - head)
    head, tail = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    groups: list[list[tuple[str, int, int, int, int]]]
    if max(len(before), len(after)) > _MAX_LINES:
        groups = [[("replace", 0, len(before), 0, len(after))]]
    else:
        groups = list(SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT))
    lines = []
    for group in groups:
        first, last = group[0], group[-1]
        was, now = _range(first[1], last[2], head), _range(first[3], last[4], head)
        lines.append(f"@@ -{was} +{now} @@")
        for tag, i1, i2, j1, j2 in group:
            lines += [(" " if tag == "equal" else "-") + line for line in before[i1:i2]]
            lines += [] if tag == "equal" else ["+" + line for line in after[j1:j2]]
    return "\n".join(lines)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _range(start: int, end: int, offset: int) -> str:
    return f"{offset + start + (end > start)},{end - start}"
