"""CSV and JSONL: a row for each attempt."""

import csv
import io
import json
from collections.abc import Iterator
from itertools import chain

from lightsage.core.text import excerpt, plain
from lightsage.core.words import outcome
from lightsage.models.result import Result
from lightsage.reports.exports.material import Material

_OWN = ["id", "agent", "agent_version", "prompt_index", "prompt_id", "prompt", "repeat_index"]
_OWN += ["status", "passed", "score", "exit_code", "timed_out", "latency_ms", "tool_calls"]
_USAGE = ("input_tokens", "cached_tokens", "output_tokens", "cost_usd")
_MORE = ("judge_cost_usd", "outcome", "error_code", "failure_reasons", "label_reason", "output")
# A spreadsheet's cell holds 32,767 characters.
_CELL = 30_000


def jsonl(material: Material) -> Iterator[str]:
    """Each line stands alone, and carries what a comparison needs."""
    shared = {"run_id": material.run.id, "conditions": material.conditions}
    for result in material.results():
        yield json.dumps(result.model_dump(mode="json") | shared) + "\n"


def table(material: Material) -> Iterator[str]:
    headings: list[object] = ["run_id", *_OWN, *_USAGE, *_MORE]
    rows = ([material.run.id, *_row(result)] for result in material.results())
    for row in chain([headings], rows):
        csv.writer(line := io.StringIO()).writerow(map(_cell, row))
        yield line.getvalue()


def _row(result: Result) -> list[object]:
    return [
        *(getattr(result, name) for name in _OWN),
        *(getattr(result.usage, name) for name in _USAGE),
        result.judge_usage.cost_usd,
        outcome(result.status, result.passed),
        result.error and result.error.code,
        "\n".join(result.failure_reasons),
        result.label and result.label.reason,
        result.output,
    ]


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return json.dumps(value) if isinstance(value, bool) else value
    text = excerpt(plain(value), _CELL)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
