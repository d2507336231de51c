"""Reads a JSONL export back, as a baseline."""

from pathlib import Path

from pydantic import ConfigDict, StrictBool, ValidationError

from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line
from lightsage.models.base import Model
from lightsage.models.request import MAX_ATTEMPTS
from lightsage.models.statistics import Score, Scorecard
from lightsage.reports.scorecard import new_score

_REMEDY = "Make one with `lightsage eval-runs export --run-id ID --format jsonl --out FILE`."
_LONGEST_LINE = 2**28


class _Line(Model):
    model_config = ConfigDict(extra="ignore")
    id: str
    run_id: str
    agent: str
    prompt: str
    prompt_id: str | None = None
    prompt_index: int
    passed: StrictBool | None
    conditions: dict[str, str] = {}


def read_export(path: Path, name: str) -> Scorecard:
    """A line at a time, since it holds every attempt's answer."""
    label = f"--baseline {one_line(name, 200)}"
    card: Scorecard | None = None
    cells: dict[tuple[int, str], Score] = {}
    seen: set[str] = set()
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if text.isspace():
                    continue
                line = _parse(text, where := f"{label}, line {number}")
                card = card or Scorecard(run_id=line.run_id, conditions=line.conditions, cells=[])
                _check(line, card, seen, where)
                if (place := (line.prompt_index, line.agent)) not in cells:
                    cells[place] = new_score(place[0], line.prompt_id, line.prompt, line.agent)
                cells[place].planned += 1
                cells[place].graded += line.passed is not None
                cells[place].passed += line.passed is True
    except UnicodeDecodeError:
        raise LightsageError("file", f"{label} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        message = f"{label} cannot be read: {getattr(error, 'strerror', error)}."
        raise LightsageError("file", message, "Name a run's id, or a JSONL export.") from None
    if not card:
        raise LightsageError("file", f"{label} is empty.", _REMEDY)
    card.cells = sorted(cells.values(), key=lambda cell: cell.prompt_index)
    return card


def _parse(text: str, where: str) -> _Line:
    try:
        return _Line.model_validate_json(text)
    except ValidationError as error:
        field = error.errors(include_input=False)[0]["loc"]
        cause = f"its {field[0]} is missing or wrong" if field else "it is not one JSON object"
        raise LightsageError("file", f"{where} is not an attempt: {cause}.", _REMEDY) from None


def _check(line: _Line, card: Scorecard, seen: set[str], where: str) -> None:
    if line.run_id != card.run_id:
        raise LightsageError("file", f"{where} is of another run than the first line.", _REMEDY)
    if line.id in seen:
        raise LightsageError("file", f"{where} repeats the attempt {one_line(line.id)}.", _REMEDY)
    if len(seen) == MAX_ATTEMPTS:
        raise LightsageError("limit", f"{where} is past {MAX_ATTEMPTS:,} attempts.", _REMEDY)
    seen.add(line.id)
