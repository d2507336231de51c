"""Keeps a user's command from hiding its failure behind a later line, or the end of a pipe."""

import re

_COMMENT = r"(?P<nothing>(?<!\S)#[^\n]*+|\\\n)"
_ONE_WORD = r"""\\.|'[^']*+'|"(?:\\.|[^"\\])*+"|\$\([^()]*+\)|>&|&>"""
_PREFIX = r"(?:(?:sudo|env|-u \S+|-\w+|\w+=\S*) +){0,9}(?:[\w/]*/)?"
_PASSES_ANYTHING = re.compile(rf"{_PREFIX}(?:tail|tee|cat|sh|bash)(?!\S)")
# Not `pipefail`, under which `yes | …` fails by SIGPIPE, 141. A plain sh has no PIPESTATUS.
_ANY_STAGE_FAILS = """

for code in "=$?" ${PIPESTATUS+${PIPESTATUS[*]}}; do
    case $code in =0 | 0 | 141) ;; *) exit "${code#=}" ;; esac
done"""


def strict(script: str) -> str:
    """As typed, `pytest | tail` always passes, and so does `curl | sh` that fetched nothing."""
    has_lines = "\n" in script.strip()
    return "set -e; " * has_lines + script + _ANY_STAGE_FAILS * _hides_a_failure(script)


def _hides_a_failure(script: str) -> bool:
    bare = re.sub(rf"(?s){_COMMENT}|{_ONE_WORD}", lambda m: "" if m["nothing"] else "_", script)
    last = re.split(r"[;&\n]", re.sub(r"\|&?\s*", "|", bare).rstrip("; \t\n"))[-1]
    # After `||` it may not have run. `head` makes a sound writer fail, by closing its pipe.
    if "|" not in last or re.search(r"\|(?:\||head\b)", last):
        return False
    return bool(_PASSES_ANYTHING.match(last.rpartition("|")[2]))
