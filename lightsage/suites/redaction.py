"""Hides what looks like a credential in an application's JSON."""

import re
from functools import lru_cache
from typing import Any, TypeVar, cast

from lightsage.core.masking import Masker

T = TypeVar("T")
REDACTED = "[REDACTED]"
_MAX_DEPTH = 100
_NAMES = (
    "password|secret|authorization|cookie|api[_-]?key|credential"
    "|(?:resume|access|refresh|bearer|session|auth)[_-]?token"
)
_MAY_BE_ONE = re.compile(_NAMES)
_IS_ONE = re.compile(f"(?:{_NAMES}|credentials|secrets|tokens|secretkey|secretaccesskey)$")
_PROSE = "tokens?|auth(?:entication|orization)?|scheme|headers?|keys?|credentials?|of|bonds?"
_IN_TEXT = re.compile(
    r"\b(?:ktyx_(?:test|live)_[\w.-]+|lsk_[0-9a-f]{16,}|sk-[\w-]{20,})"
    rf"|(?i:(\bbearer\s{{1,8}})(?!(?:{_PROSE})(?![\w~+/=-]|\.\w))[\w.~+/=-]+"
    rf"|((?:{_NAMES})\\?[\"']\s?:\s?\\?[\"'])[^\"'\\]+|((?:{_NAMES})=)[^\s&\"']+)"
)


def redacted(value: T, masker: Masker | None = None, *, for_judge: bool = False) -> T:
    """Safe to store and show.

    A judge must still see a field that only mentions a credential, like `passwordWasReset`.
    """
    known = masker or Masker()

    def walk(item: Any, depth: int) -> Any:
        if isinstance(item, str):
            return text(item)
        if isinstance(item, dict | list) and depth >= _MAX_DEPTH:
            return "[lightsage: nested too deeply]"
        if isinstance(item, dict):
            return {
                text(key): REDACTED if _named(key[-200:], for_judge) else walk(member, depth + 1)
                for key, member in item.items()
            }
        return [walk(member, depth + 1) for member in item] if isinstance(item, list) else item

    def text(given: str) -> str:
        if len(given) < 8 and given.isascii():
            return given
        masked = known.text(given)
        return _IN_TEXT.sub(lambda m: (m[1] or m[2] or m[3] or "") + REDACTED, masked)

    return cast(T, walk(value, 0))


@lru_cache(4096)
def _named(key: str, for_judge: bool) -> bool:
    return bool((_IS_ONE if for_judge else _MAY_BE_ONE).search(re.sub("[^a-z]", "", key.lower())))
