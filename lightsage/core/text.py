"""Making text fit to show, without hiding that it was changed."""

import re

# Escapes that would drive a terminal, marks that would reorder text, and what XML cannot hold.
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")


def plain(text: str) -> str:
    """Text from users and agents, with its control characters spelled out."""
    text = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def safe_path(path: str) -> str:
    """One that stays inside its folder, and makes no .git there whose hooks git would run."""
    names = (f"_{n}" if n.lower() in ("", ".", "..", ".git") else n for n in path.split("/"))
    short = (name.replace("\0", "_").encode(errors="replace")[:255] for name in names)
    return "/".join(name.decode(errors="ignore") for name in short)


def cut_mark(count: int, unit: str = "characters") -> str:
    return f"\n[lightsage: {count:,} {unit} cut]\n"


def excerpt(text: str, limit: int) -> str:
    """The start and the end, `limit` characters in all."""
    ends = Ends(limit)
    ends.add(text)
    return ends.text()


def one_line(text: str, limit: int = 100) -> str:
    line = " ".join(text[: limit * 20].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def gist(output: str) -> str:
    """The line of a failed command's output that best says why: its first error, or its last."""
    lines = output[-4000:].rstrip().split("\n")[-30:]
    errors = (line for line in lines if re.search(r"(?i)\berror\b", line))
    return one_line(next(errors, lines[-1]), 200)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Ends:
    """Keeps the start and the end of a text that arrives in pieces."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head: list[str] = []
        self._head_left = limit - self._half
        self._tail: list[str] = []
        self._tail_size = 0
        self._cut = 0

    def add(self, text: str) -> None:
        if self._head_left:
            self._head.append(text[: self._head_left])
            text = text[self._head_left :]
            self._head_left -= len(self._head[-1])
        self._tail.append(text)
        self._tail_size += len(text)
        if self._tail_size > 2 * self._half:
            self._trim()

    def _trim(self) -> None:
        excess = max(self._tail_size - self._half, 0)
        self._tail = ["".join(self._tail)[excess:]]
        self._tail_size -= excess
        self._cut += excess

    def text(self) -> str:
        self._trim()
        return "".join([*self._head, cut_mark(self._cut) if self._cut else "", *self._tail])
