"""What an agent's shell command does, near enough. Nothing here is ever run."""

import re
import shlex
from contextlib import suppress

_WRAPPED = re.compile(r"(?:/usr)?(?:/bin/)?(?:ba|z)?sh -l?c ")
_LEADING = re.compile(r"(?:\s*(?:sudo|env|time|timeout \S+|npx|do|then|if|\w+=\S*)(?=\s))*\s*")
_WORDS = re.compile(r"(?:\S*/)?([\w.+-]+)(?: +(?:-m +)?([a-z][\w.:-]*)(?!\S))?")
_HERE_DOCUMENT = re.compile(r"""(?s)<<-? ?['"]?(\w+)['"]?(?P<rest>[^\n]*)\n.*?(?:\n\s*\1\b|$)""")
# They look around or shuffle files, and their failures stop nobody.
_INCIDENTAL = """
    awk cat cd chmod command cp cut done echo else env export fi file find for grep head jq less ls
    mkdir mv nl printenv printf pwd rg rm sed set sleep sort source tail tee test touch tr tree true
    type wc which git diff
"""


def unwrapped(command: str) -> str:
    """Without the `bash -c` that a harness puts around it."""
    if _WRAPPED.match(command):
        with suppress(ValueError, IndexError):
            return shlex.split(command)[2]
    return command


def actions_in(command: str) -> list[str]:
    """Each program that it calls, with its subcommand."""
    bare = _HERE_DOCUMENT.sub(r"\g<rest>", command.replace("\\\n", " "))
    bare = re.sub(r"'[^']*'|\"[^\"]*\"|\d?>&\d", "_", bare)
    found = []
    for part in re.split(r"[;&|\n()]+", bare):
        leading = _LEADING.match(part)
        words = _WORDS.match(part, leading.end() if leading else 0)
        if words and words[1] not in _INCIDENTAL.split() and words[1].strip("._"):
            program = re.sub(r"^(python|pip)[\d.]+$", r"\1", words[1])
            found.append(" ".join(filter(None, (program, words[2]))))
    return found
