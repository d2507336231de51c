"""Keeps a user's command from hiding its failure behind a later line, or the end of a pipe."""

import re
from typing import Literal

_FILTER = r"tail|tee|cat"
_SHELL = r"(?:(?:sudo|env|-\w+|\w+=\S*) +){0,9}(?:ba)?sh"
_ARGUMENTS = r"""(?: (?:>&|[^|;&'"()`]|"[^"]*+"|'[^']*+')*+)?;?$"""
# `head` can make the writer fail by closing its pipe, which must not break a setup.
_LAST_STAGES = {"setup": f"{_FILTER}|{_SHELL}", "check": f"{_FILTER}|head"}
# Not `pipefail`, under which `yes | …` fails by SIGPIPE, 141. A plain sh has no PIPESTATUS.
_ANY_STAGE_FAILS = """

for code in "=$?" ${PIPESTATUS+${PIPESTATUS[*]}}; do
    case $code in =0 | 0 | 141) ;; *) exit "${code#=}" ;; esac
done"""


def strict(script: str, kind: Literal["setup", "check"]) -> str:
    """As typed, `pytest | tail` always passes, and so does `curl | sh` that fetched nothing."""
    earlier, _, last = script.strip().rpartition("\n")
    hides = re.search(rf"(?<!\|)\|&? *+(?:{_LAST_STAGES[kind]}){_ARGUMENTS}", last)
    return "set -e; " * bool(earlier) + script + _ANY_STAGE_FAILS * bool(hides)
