"""Tells from `prompt_tokens` whether a server cut its input without saying so.

Ollama drops the start of a prompt that outgrows its context, and counts only what it kept: half
of the context, or in older versions all of it.
"""

import re

# Tokenizers split text at least this finely before they merge, so each piece is a token or more.
# All beyond ASCII counts as a letter, since `\w` would split a word at each combining mark.
_SIGN, _LETTER = r"[!-/:-@\[-`{-~]", r"[A-Za-z\x80-\U0010ffff]"
_PIECE = re.compile(rf"(?: |{_SIGN})?{_LETTER}+|[0-9]{{1,3}}| ?{_SIGN}+")
_MARGIN = 0.9
# Half of Ollama's default context. Below it are the made-up figures of proxies and mocks.
_SMALLEST_CUT = 2000
_CONTEXTS = [2**power for power in range(12, 21)]
# Sent after a prompt that fills a context. If that was chance, the count then moves on.
PADDING = "\n. . . . ."


def fills_a_context(counted: int) -> bool:
    """As a prompt does that was only a little too long."""
    return counted in _CONTEXTS or counted + 1 in _CONTEXTS


def was_cut(sent: str, counted: int) -> bool:
    if counted < _SMALLEST_CUT:
        return False
    return counted < len(_PIECE.findall(sent)) * (2 if fills_a_context(counted) else _MARGIN)
