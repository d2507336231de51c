"""A suite's revision: a hash of its JSON, written exactly as JavaScript would write it."""

import hashlib
import json
import math
import re
from decimal import Decimal
from typing import Any

_HALF_A_PAIR = re.compile("[\ud800-\udfff]")


def revision(suite: object) -> str:
    return hashlib.sha256(canonical(suite).encode()).hexdigest()


def canonical(value: Any) -> str:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
        return "{" + ",".join(f"{canonical(key)}:{canonical(value[key])}" for key in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(float(str(value)))  # JavaScript has only doubles.
    text = json.dumps(value, ensure_ascii=False)
    return _HALF_A_PAIR.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _number(number: float) -> str:
    if not math.isfinite(number):
        return "null"
    shortest = Decimal(repr(number))
    if not number or 1e-6 <= abs(number) < 1e21:
        return f"{shortest:f}".removesuffix(".0") if number else "0"
    return f"{shortest:e}"
