"""Kinds of failure that can be told from an output's text, with no model."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from lightsage.core.text import one_line
from lightsage.models.verdict import Layer


@dataclass(frozen=True)
class Kind:
    name: str
    layer: Layer
    title: str
    fix: str
    patterns: tuple[str, ...] = ()
    """A group, where there is one, is the name that the agent got wrong."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(self.patterns), re.IGNORECASE)


def _status(codes: str) -> str:
    before = r"HTTP(?:/[\d.]{1,3})?|status(?:.?code)?|error|code|returned|response|failed|got"
    return rf"\b(?:{before})\W{{1,4}}(?:{codes})\b|[(\[](?:{codes})[)\]]|\b(?:{codes}) \w+ Error"


_NAME = r"([\w@][\w@./-]{0,99})"
_QUOTED = r"['\"`\u2018]" + _NAME
_UNKNOWN = "unknown|unrecogni[sz]ed|no such|nonexistent"
FLAG = Kind(
    "unknown_flag",
    "cli_or_mcp",
    "Agents use the flag {}, which does not exist",
    "Accept {} as an alias, or name the right flag in the error.",
    (
        rf"(?:{_UNKNOWN}|unexpected|invalid) (?:shorthand )?(?:flag|option|argument)s?"
        r"[:'\"`\u2018 ]{1,3}(--?\w[\w-]{0,99})",
        rf"(?:{_UNKNOWN}) (?:flag|option|argument)s?(?:: | --| )['\"`\u2018 ]{{0,2}}{_NAME}",
        r"flag provided but not defined: (-[\w-]{1,99})",
    ),
)
COMMAND = Kind(
    "unknown_command",
    "cli_or_mcp",
    "Agents use the subcommand {}, which does not exist",
    "Accept {} as an alias, or name the right subcommand in the error.",
    (rf"(?:invalid choice|(?:{_UNKNOWN}) (?:sub)?command):? ['\"`]?{_NAME}",),
)
METHOD = Kind(
    "unknown_method",
    "docs",
    "Agents call {}, which does not exist",
    "Show the current call early in the docs, or keep {} as an alias that names it.",
    (
        rf"(?<!NoneType' object )has no attribute {_QUOTED}",
        rf"(?:cannot import name|unexpected keyword argument|an export named) {_QUOTED}",
        rf"(?:undefined method|no method named) {_QUOTED}",
        rf"Property {_QUOTED}' does not exist",
        r"\b([\w$]{1,99}) is not a (?:function|constructor)",
        r"has no field or method (\w{1,99})",
    ),
)
PACKAGE = Kind(
    "missing_package",
    "docs",
    "The package {} is missing",
    "Give the package's exact name and install command in the docs, or install {} with --cli.",
    (
        rf"(?:No module named|Cannot find (?:module|package)) {_QUOTED}",
        rf"(?:No matching distribution found for|Unable to locate package) {_NAME}",
        rf"404 +'{_NAME}[^'\n]{{0,40}}' is not in",
    ),
)
AUTH = Kind(
    "auth",
    "product",
    "Agents cannot authenticate with {}",
    "Make the error say which credential is missing and how to give it. "
    "If the eval withheld one, pass it with --env.",
    (
        _status("40[13]"),
        r"\bunauthori[sz]ed\b|\bunauthenticated\b|403 Forbidden",
        r"\binvalid (?:api.?key|token|credentials)|\bauthentication (?:failed|required|error)",
        r"\bnot (?:logged in|authenticated)\b",
    ),
)
NOT_FOUND = Kind(
    "not_found",
    "docs",
    "Agents ask for {}, and get a 404",
    "Redirect {} to the right page, and list the real ones where agents look first.",
    (_status("404"), r"404:? (?:page )?not found"),
)
RATE_LIMIT = Kind(
    "rate_limited",
    "product",
    "Agents are rate limited by {}",
    "Say in the error when to retry, or lower --concurrency.",
    (_status("429"), r"Too Many Requests|rate limit exceeded"),
)
SERVER = Kind(
    "server_error",
    "product",
    "{} gives a server error",
    "Look up these requests in the server's logs.",
    (_status("50[0234]"), r"Internal Server Error|Bad Gateway|Service Unavailable"),
)
NETWORK = Kind(
    "unreachable",
    "configuration",
    "{} cannot reach its server",
    "Check the address, and --network, --allow-host or --forward.",
    (r"Could not resolve host|Connection refused|\bE(?:CONNREFUSED|NOTFOUND)|in name resolution",),
)
PROGRAM = Kind(
    "missing_program",
    "configuration",
    "The program {} is not installed",
    "Install {} with --cli or --setup-command, or say in the docs how to.",
    (rf"\b{_NAME}: command not found", rf"\bsh: (?:\d+: )?{_NAME}: not found"),
)
MCP = Kind(
    "mcp_error",
    "cli_or_mcp",
    "The MCP tool {} fails",
    "Mend {}, or make its description and its error say what it expects.",
)
REFUSED = Kind(
    "host_refused",
    "configuration",
    "--allow-host keeps agents from {}",
    "Allow {} if the task needs it.",
)
# Source code, and an agent's account of its own work, speak of errors without being one.
_NO_ERROR = re.compile(
    r"^(?:[+>] ?|- )?(?:raise|throw|class|def|except|catch|import|from|return|if|#|//)\W"
    r"|(?i:\b(?:added|handles?|handler|handling|implemented)\b(?![:'\"]))"
)
_KINDS = (FLAG, COMMAND, METHOD, PACKAGE, AUTH, NOT_FOUND, RATE_LIMIT, SERVER, NETWORK, PROGRAM)


class Signal(NamedTuple):
    kind: Kind
    name: str | None
    line: str


def find_signal(output: str) -> Signal | None:
    for kind in _KINDS:
        for match in islice(kind.pattern.finditer(output), 20):
            start = max(output.rfind("\n", 0, match.start()) + 1, match.start() - 150)
            line = one_line(output[start : start + 2000].partition("\n")[0], 300)
            if _NO_ERROR.search(line):
                continue
            name = next(filter(None, match.groups()), "").rstrip(".@")
            return Signal(kind, name or None, line)
    return None
