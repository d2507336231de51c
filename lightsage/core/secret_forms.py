"""The shapes that a secret's value takes in output."""

import base64
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, quote_plus, unquote

# From this length a value is unlikely to be part of some other word.
_ANYWHERE = 8
_AS_WORD = 4
# A word also starts after an escape such as \n or %20, which ends in a letter or digit.
_WORD_START = r"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
_WORD_END = r"(?![^\W_])"
_BETWEEN = r"""[\\"']{0,4}[ \t]{0,4}[=:][ \t]{0,4}[\\"']{0,4}"""
_LINE_BREAK = r"(?:\r?\n|\\n)?"
_URL_USER = re.compile(r"(?<![\w+.-])([A-Za-z][\w+.-]{0,20})://([^\s/?#'\"]{1,2000})@")
_URL_PARAMETER = re.compile(r"[?&]([\w.-]{1,64})=([^\s&#'\"]+)")
SECRET_NAME = re.compile(r"(?i)(?:key|token|secret|passw(?:or)?d|pwd|auth|sig|signature)$")


@dataclass(frozen=True)
class Form:
    hints: tuple[str, ...]
    """Every match holds one of these; looking for them is far faster than the pattern."""
    reach: int
    """No match is longer."""
    pattern: str | None = None
    """Its group 1 is the secret. With none, the one hint is the whole form."""
    encoded: str = ""
    """Base64, which may be wrapped at any width. Its hint is looked for in `on_one_line` text."""


def forms_of(name: str, value: str) -> set[Form]:
    if len(value) < _AS_WORD or value.lower() in ("true", "false"):
        pattern = f"{_WORD_START}{re.escape(name)}{_BETWEEN}({re.escape(value)}){_WORD_END}"
        return {Form((name,), len(name) + len(value) + 17, pattern)} if value else set()
    forms = set()
    for part in _parts(value):
        if len(part) >= _ANYWHERE:
            forms |= {Form((text,), len(text)) for text in _spellings(part)}
        elif len(part) >= _AS_WORD and part.lower() not in ("true", "false"):
            forms |= {_word(text) for text in _spellings(part) | _whole_base64(part)}
    for part in {value, *(credential for credential in url_credentials(value))}:
        if len(part) >= _ANYWHERE:
            forms |= {_wrapped(text) for text in _whole_base64(part) | _inner_base64(part)}
            forms.add(Form((part.encode().hex(),), 2 * len(part.encode())))
    return forms


def url_credentials(text: str) -> Iterator[str]:
    """Passwords and tokens in the URLs of `text`, other than references to variables."""
    found = [value for key, value in _URL_PARAMETER.findall(text) if SECRET_NAME.search(key)]
    for scheme, account in _URL_USER.findall(text):
        user, colon, password = account.partition(":")
        if colon and not password.startswith("$"):
            # `postgres:postgres` must not hide every mention of the word.
            found += [account] if password == user else [account, password]
        elif not colon and "http" in scheme.lower():
            found.append(account)
    for credential in found:
        if credential and not credential.startswith("$") and "[secret:" not in credential:
            yield from dict.fromkeys([credential, unquote(credential)])


def on_one_line(text: str) -> str:
    return text.replace("\\n", "").replace("\n", "").replace("\r", "")


def _parts(value: str) -> set[str]:
    """The value, and the pieces of it that tools print alone."""
    lines = {line.strip() for line in value.splitlines()}
    token = re.sub(r"(?i)^(?:bearer|basic|token) +", "", value.strip().strip("\"'"))
    return {value, token, *lines, *url_credentials(value)}


def _spellings(text: str) -> set[str]:
    escaped = {json.dumps(text, ensure_ascii=only)[1:-1] for only in (True, False)}
    escaped |= {json.dumps(once)[1:-1] for once in escaped}
    # PHP escapes slashes, and Go the characters that HTML reserves.
    escaped |= {once.replace("/", "\\/") for once in escaped}
    escaped |= {re.sub("[<>&]", lambda m: f"\\u{ord(m[0]):04x}", once) for once in escaped}
    quoted = {quote(text, safe=safe) for safe in ("", "/", "!'()*", "!#$&'()*+,/:;=?@")}
    quoted.add(quote_plus(text))
    quoted |= {re.sub("%[0-9A-F]{2}", lambda m: m[0].lower(), once) for once in quoted}
    in_shell = {text.replace("'", "'\\''"), re.sub(r'([$`"\\])', r"\\\1", text)}
    if "'" in text:
        in_shell.add(shlex.quote(text)[1:-1])
    return {text, repr(text)[1:-1], *escaped, *quoted, *in_shell}


def _base64(data: bytes) -> set[str]:
    return {base64.b64encode(data).decode(), base64.urlsafe_b64encode(data).decode()}


def _whole_base64(text: str) -> set[str]:
    padded = _base64(text.encode()) | _base64(f"{text}\n".encode())
    return padded | {encoded.rstrip("=") for encoded in padded}


def _inner_base64(text: str) -> set[str]:
    """The characters that the value alone decides, at each offset within a longer text."""
    data = text.encode()
    return {
        encoded[(0, 2, 3)[offset] : (offset + len(data)) * 4 // 3]
        for offset in range(3)
        for encoded in _base64(b"\0" * offset + data)
    }


def _word(text: str) -> Form:
    return Form((text,), len(text), f"{_WORD_START}({re.escape(text)}){_WORD_END}")


def _wrapped(text: str) -> Form:
    pattern = _LINE_BREAK.join(map(re.escape, text))
    # Not its first letter: after a backslash, an n is taken for a line break.
    return Form((text[1:],), 3 * len(text), f"({pattern})", text)
