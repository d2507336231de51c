"""A run's scores, as statistics or beside another's."""

import tempfile
from pathlib import Path

from lightsage.core.errors import LightsageError
from lightsage.core.ids import is_upload, names_a_run
from lightsage.core.text import one_line
from lightsage.inputs.baseline import read_export
from lightsage.models.request import MAX_ATTEMPTS, EvalSpec
from lightsage.models.result import ACTIVE
from lightsage.models.run import Run
from lightsage.models.statistics import Comparison, Scorecard, Statistics
from lightsage.reports import figures, scorecard
from lightsage.reports.compare import compare
from lightsage.store import Store
from lightsage.store.lifecycle import still_running

_LISTED_CELLS = 1000


def statistics(store: Store, run: Run) -> Statistics:
    prompts = store.sums.prompts(run.id, max(_LISTED_CELLS // len(run.agent), 1))
    return figures.statistics(store.sums.cells(run.id), prompts)


def conditions(store: Store, run: Run) -> dict[str, str]:
    return scorecard.conditions(run, store.runs.record(run.id).spec, store.sums.versions(run.id))


def card_of(store: Store, run_id: str) -> Scorecard:
    run = store.runs.get(run_id, 0, 0)
    if run.status in ACTIVE:
        raise still_running(run_id)
    prompts = store.sums.prompts(run_id, MAX_ATTEMPTS)
    cells = [
        scorecard.new_score(
            cell.prompt_index,
            prompts[cell.prompt_index].id,
            prompts[cell.prompt_index].text,
            cell.agent,
            passed=cell.passed,
            graded=cell.graded,
            planned=cell.planned,
        )
        for cell in store.sums.cells(run_id)
    ]
    return Scorecard(run_id=run_id, conditions=conditions(store, run), cells=cells)


def foresee(spec: EvalSpec, baseline: Scorecard) -> Comparison:
    """As it would be if every attempt passed."""
    counts = dict.fromkeys(("passed", "graded", "planned"), spec.runs)
    cells = [
        scorecard.new_score(index, prompt.id, prompt.text, agent, **counts)
        for index, prompt in enumerate(spec.prompts)
        for agent in spec.agent
    ]
    return compare(baseline, Scorecard(run_id="", conditions={}, cells=cells))


def find_baseline(store: Store, given: str, eval_id: str | None, but: str = "") -> Scorecard:
    """A run's id, or the path of a JSONL export. `latest` is of this eval, if it has had a run."""
    if not given.strip():
        raise LightsageError("invalid_input", "--baseline is empty.", "Name a run or an export.")
    if names_a_run(given):
        store.lifecycle.end_orphans()
        latest = given.strip() == "latest"
        found = store.runs.last_graded(eval_id, but) if latest else store.runs.resolve(given)
        return card_of(store, found)
    if is_upload(given):
        with tempfile.NamedTemporaryFile() as file:
            store.uploads.copy(given, file)
            return read_export(Path(file.name), given)
    if store.is_remote:
        message = f"--baseline {one_line(given)} is neither a run nor an upload."
        raise LightsageError("invalid_input", message, "The CLI uploads an export for you.")
    return read_export(Path(given).expanduser(), given)


def against(store: Store, run_id: str, baseline: Scorecard) -> Comparison:
    return compare(baseline, card_of(store, run_id))
