"""Hides what looks like a credential in an application's JSON."""

import re
from functools import cache, lru_cache
from typing import Any, cast

from lightsage.core.masking import Masker

REDACTED = "[REDACTED]"
_MAX_DEPTH = 100
_NAMES = (
    "password|secret|authorization|cookie|api[_-]?key|credential"
    "|(?:resume|access|refresh|bearer|session|auth)[_-]?token"
)
_MAY_BE_ONE = re.compile(_NAMES)
_IS_ONE = re.compile(f"(?:{_NAMES})(?:s|key|accesskey)?$(?<!cookies)")
# Text with none of these is spared the patterns, which are fifty times slower.
_HINTS = (
    "password",
    "secret",
    "authorization",
    "cookie",
    "apikey",
    "api_key",
    "api-key",
    "credential",
    "token",
    "bearer",
    "basic ",
    "ktyx_",
    "lsk_",
    "sk-",
    "eyj",
)
_CHARACTER = r"[\w.~+/=-]"
# Not a word, and not a placeholder like YOUR_KEY. A judge sees more of what may be prose.
_TOKEN = rf"(?![A-Z_]+(?!{_CHARACTER}*\w))(?=%s){_CHARACTER}+"
_SURELY = rf"{_CHARACTER}{{20}}|(?={_CHARACTER}{{6}}){_CHARACTER}{{0,19}}\d"
_PERHAPS = rf"{_SURELY}|\w{{15}}|\w{{1,19}}[._-]\w"


def _in_text(token: str) -> re.Pattern[str]:
    """Each group is the text before a credential."""
    return re.compile(
        r"\b(?:ktyx_(?:test|live)_[\w.-]+|lsk_[0-9a-f]{16,}|sk-[\w-]{20,}|(?<!-)eyJ[\w-]{10,2000}\.[\w.-]{20,})"
        rf"|((?i:\bbearer {{1,8}}|(?:{_NAMES}): ?(?:Basic )?)){_TOKEN % token}"
        r"|(\bBasic )(?=[A-Za-z]{0,99}[a-z][A-Z])[A-Za-z0-9+/]{12,}=*"
        rf"|((?i:{_NAMES})\\?[\"']\s?:\s?\\?[\"'])[^\"'\\]+"
        rf"|((?i:{_NAMES})=|(?i:cookie): [\w-]{{1,99}}=)[^\s&\"']+"
    )


_IN_TEXT = {True: _in_text(_SURELY), False: _in_text(_PERHAPS)}


def redacted[T](value: T, masker: Masker | None = None, *, for_judge: bool = False) -> T:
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
                text(key): REDACTED if hides(key, member) else walk(member, depth + 1)
                for key, member in item.items()
            }
        return [walk(member, depth + 1) for member in item] if isinstance(item, list) else item

    def hides(key: str, member: object) -> bool:
        return _named(key[-200:], for_judge) and not (for_judge and isinstance(member, bool | None))

    @cache  # A run repeats each answer in its events and its result.
    def text(given: str) -> str:
        if len(given) < 8 and given.isascii():
            return given
        if not _has_hint(masked := known.text(given)):
            return masked
        return "".join(
            _IN_TEXT[for_judge].sub(lambda m: "".join(m.groups("")) + REDACTED, line)
            if _has_hint(line)
            else line
            for line in masked.splitlines(keepends=True)
        )

    shown = walk(value, 0)
    text.cache_clear()  # These closures form a cycle, which would keep large texts alive.
    return cast(T, shown)


def _has_hint(text: str) -> bool:
    return any(map(text.lower().__contains__, _HINTS))


@lru_cache(4096)
def _named(key: str, for_judge: bool) -> bool:
    return bool((_IS_ONE if for_judge else _MAY_BE_ONE).search(re.sub("[^a-z]", "", key.lower())))
