"""Replaces write-only values with `[secret:NAME]`."""

import codecs
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import SecretStr

from lightsage.core.secret_forms import Form, forms_of, on_one_line
from lightsage.core.text import cut_mark

Span = tuple[int, int, str]
_MARKER = re.compile(r"\[secret:\w{1,200}\]")
# What a pattern may look at on either side of its match.
_CONTEXT = 8
_MAX_DEPTH = 32
# A line that ends like base64: in a long word, or one with its capitals out of place.
_ENCODED = re.compile(r"(?:[\w+/-]{16}|(?:[a-z\d][A-Z]|[A-Z]{2}[a-z\d])[\w+/-]*)\r?\n\Z")
# Any other line ends with fewer characters of a secret's base64 by chance, and must not wait.
_NO_CHANCE = 3
# However short the secrets, a stream must keep enough to know a marker.
_LEAST_REACH = 34


class Masker:
    def __init__(
        self, secrets: Iterable[tuple[str, SecretStr]] = (), base: Masker | None = None
    ) -> None:
        self._forms: dict[Form, str] = dict(base._forms) if base else {}
        for name, value in secrets:
            for form in forms_of(name, value.get_secret_value()):
                self._forms.setdefault(form, name)
        reaches = (max(form.reach + _CONTEXT, _LEAST_REACH) for form in self._forms)
        self.reach = max(reaches, default=0)
        hints = (hint.partition("\n") for form in self._forms for hint in form.hints)
        self._first_lines = {line + newline for line, newline, _ in hints if newline}
        self._encoded = [form.encoded for form in self._forms if form.encoded]

    @property
    def forms(self) -> list[Form]:
        return list(self._forms)

    def text(self, text: str) -> str:
        """Masked, and safe to store: JSON from a sandbox can hold half a surrogate pair."""
        masked = replace_spans(text, self.spans(text))
        return masked if masked.isascii() else masked.encode(errors="replace").decode()

    def data(self, value: Any, depth: int = 0) -> Any:
        """Masks every string in decoded JSON, so that its structure stays whole."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict | list) and depth >= _MAX_DEPTH:
            return "[lightsage: nested too deeply]"
        if isinstance(value, dict):
            return {self.text(key): self._member(key, item, depth) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, depth + 1) for item in value]
        if isinstance(value, int | float) and (masked := self.text(str(value))) != str(value):
            return masked
        # Python reads NaN and 1e999, but what it would write for them is not JSON.
        return None if isinstance(value, float) and not math.isfinite(value) else value

    def _member(self, key: str, value: Any, depth: int) -> Any:
        if isinstance(value, str | int) and len(str(value)) <= 5:
            # A short value is a secret only after its name, which here is the key.
            pair = f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for start, end, name in self.spans(pair):
                if (start, end) == (len(key) + 1, len(pair)):
                    return f"[secret:{name}]"
        return self.data(value, depth + 1)

    def spans(self, text: str) -> list[Span]:
        """Where the secrets are, in order. Those that overlap become one."""
        joined = on_one_line(text) if self._encoded else ""
        found = [
            (start, end, name)
            for form, name in self._forms.items()
            if any(hint in (joined if form.encoded else text) for hint in form.hints)
            for start, end in _matches(form, text)
        ]
        if not found:
            return found
        # A marker swallows what lies inside it, so masking twice changes nothing.
        markers = {(*match.span(), match[0][8:-1]) for match in _MARKER.finditer(text)}
        found += markers
        merged: list[Span] = []
        for start, end, name in sorted(found, key=lambda span: (span[0], -span[1], span[2])):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, end, name))
        return [span for span in merged if span not in markers]

    def may_go_on(self, lines: str) -> bool:
        """Whether a secret may have begun in these lines, to end in a later one."""
        least = 1 if _ENCODED.search(lines[-20:]) else _NO_CHANCE
        joined = "".join(lines.splitlines())
        return any(line in lines for line in self._first_lines) or any(
            len(joined) - start < len(encoded) and encoded.startswith(joined[start:])
            for encoded in self._encoded
            for start in _places(encoded[:least], joined)
        )


def _matches(form: Form, text: str) -> Iterator[tuple[int, int]]:
    if form.pattern:
        return (match.span(1) for match in re.finditer(form.pattern, text))
    return ((start, start + form.reach) for start in _places(form.hints[0], text))


def _places(part: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start


def replace_spans(text: str, spans: list[Span], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` with a marker for each span that begins there."""
    end = len(text) if end is None else end
    pieces = []
    position = start
    for first, last, name in spans:
        if first >= end:
            break
        if first >= start:
            pieces += [text[position:first], f"[secret:{name}]"]
        position = max(position, last)
    return "".join([*pieces, text[position:end]])


class MaskedStream:
    """Decodes and masks bytes that arrive in pieces, holding back what may begin a secret."""

    def __init__(self, masker: Masker, errors: str = "replace") -> None:
        self._masker = masker
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors)
        self._buffer = ""
        # The buffer's start was already returned, and stays as context for the patterns.
        self._done = 0

    def feed(self, data: bytes) -> str:
        self._buffer += self._decoder.decode(data)
        end = len(self._buffer) - self._masker.reach
        # Each release searches twice the reach again, which tiny writes must not pay for.
        return self._release(end) if end - self._done > self._masker.reach // 32 else ""

    def cut(self, count: int) -> str:
        """Bytes are missing here. Both edges go too, since half a secret cannot be recognised."""
        self._decoder.reset()
        self._buffer, self._done = "", self._masker.reach
        return cut_mark(count, "bytes")

    def whole_lines(self) -> str:
        """What was held back up to its last line break, unless a secret may go on past that."""
        end = self._buffer.rfind("\n") + 1
        tail = self._buffer[max(end - self._masker.reach, 0) : end]
        return "" if end <= self._done or self._masker.may_go_on(tail) else self._release(end)

    def flush(self) -> str:
        """All that was held back, for a reader who cannot wait for what comes next."""
        return self._release(len(self._buffer))

    def close(self) -> str:
        self._buffer += self._decoder.decode(b"", final=True)
        return self.flush()

    def _release(self, end: int) -> str:
        if end <= self._done:
            return ""
        text = replace_spans(self._buffer, self._masker.spans(self._buffer), self._done, end)
        context = min(end, self._masker.reach)
        self._buffer, self._done = self._buffer[end - context :], context
        return text
