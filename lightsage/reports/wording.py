"""Results in words, for the terminal and for exports alike."""

from collections.abc import Iterator

from lightsage.core.text import one_line, plural
from lightsage.core.words import dollars, duration, percent, share, span
from lightsage.models.analysis import Clue
from lightsage.models.run import Run
from lightsage.models.statistics import (
    CellFigures,
    ComparedCell,
    Comparison,
    Counts,
    Figures,
    Statistics,
)
from lightsage.models.verdict import HumanLabel
from lightsage.reports.gate import Gate, gate

LAYERS = {
    "cli_or_mcp": "CLI or MCP",
    "eval_design": "eval design",
    "insufficient_evidence": "too little evidence",
}
TRENDS = {"worse": "Worse", "better": "Better", "cannot_tell": "Cannot tell"}
GATES = {Gate.MET: "met", Gate.MISSED: "missed", Gate.UNDECIDED: "undecided"}


def layer_name(layer: str) -> str:
    return LAYERS.get(layer, layer)


def label_words(label: HumanLabel) -> str:
    said = {True: "Labelled a pass", False: "Labelled a fail", None: "Label withdrawn"}
    return f"{said[label.passed]} by {one_line(label.by)}, {label.created_at:%Y-%m-%d}"


def passes(figures: Figures) -> str:
    return (
        f"{figures.passed}/{figures.graded} [{span(figures.interval)}]" if figures.interval else ""
    )


def remarks(cell: CellFigures) -> str:
    """What stands beside a rate, and is not in it."""
    rest = cell.planned - cell.graded - cell.errors
    parts = {"flaky": cell.flaky, plural(cell.errors, "error"): cell.errors}
    parts[f"{rest:,} without verdict"] = rest
    return ", ".join(words for words, applies in parts.items() if applies)


def cell_words(cell: CellFigures) -> str:
    return f"{passes(cell)} {remarks(cell)}".strip()


def distinct(clues: list[Clue]) -> list[Clue]:
    """Attempts that stopped alike need only one of them shown."""
    first: dict[tuple[str, str], Clue] = {}
    for clue in clues:
        first.setdefault((clue.step, clue.text), clue)
    return list(first.values())


def matrix(statistics: Statistics) -> list[list[CellFigures]]:
    """A row for each prompt."""
    width, cells = len(statistics.agents), statistics.cells
    return [cells[start : start + width] for start in range(0, len(cells), width)]


def agent_rows(statistics: Statistics) -> dict[str, list[str]]:
    """For each measure that is known of some agent, its value for each."""
    agents = statistics.agents
    k = min(max(agent.pass_at_k, default=0) for agent in agents)
    rows = {
        "Passed": [share(a.passed, a.graded, a.interval) for a in agents],
        "Errors": [f"{a.errors:,}" if any(b.errors for b in agents) else "-" for a in agents],
    }
    if k > 1:
        rows[f"pass@{k}"] = [percent(agent.pass_at_k[k]) for agent in agents]
        rows[f"pass^{k}"] = [percent(agent.pass_hat_k[k]) for agent in agents]
    for title, name, show in (
        ("Mean time", "mean_latency_ms", _time),
        ("Mean tool calls", "mean_tool_calls", "{:,.1f}".format),
        ("Mean tokens in", "mean_input_tokens", "{:,.0f}".format),
        ("Mean tokens out", "mean_output_tokens", "{:,.0f}".format),
        ("Cost per pass", "cost_per_pass_usd", dollars),
    ):
        values = (getattr(agent, name) for agent in agents)
        rows[title] = ["-" if value is None else show(value) for value in values]
    return {title: values for title, values in rows.items() if set(values) != {"-"}}


def _time(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.1f}s" if milliseconds < 60_000 else duration(milliseconds / 1000)


def totals(run: Run) -> str:
    summary = run.summary
    errors = f" {plural(run.progress.failed, 'error')}." if run.progress.failed else ""
    if run.min_pass_rate is None and not run.baseline_id and not summary.graded:
        done = f"{run.progress.completed}/{summary.planned} completed.{errors}"
        return done if run.setup_only else f"{done} Nothing grades them: add --judge or --check."
    graded = "No attempt was graded, so there is no pass rate"
    if summary.pass_rate is not None:
        graded = f"Passed {summary.passed}/{summary.graded} graded ({percent(summary.pass_rate)})"
    elif not run.completed_at:
        graded = "There is no verdict yet"
    return f"{graded}; {summary.passed}/{summary.planned} planned.{errors}"


def conclusions(run: Run, *, name_best: bool = True) -> Iterator[str]:
    statistics = run.statistics
    if statistics and len(run.agent) > 1 and run.summary.graded:
        if not statistics.best_agent:
            yield "No agent is clearly the best."
        elif name_best:
            yield f"The best agent is {one_line(statistics.best_agent)}."
    if statistics and statistics.disagreements:
        yield f"The judges disagreed on {plural(statistics.disagreements, 'attempt')}."
    if statistics and statistics.labelled:
        yield f"A person's label decides {plural(statistics.labelled, 'attempt')}."
    if not run.completed_at:
        yield "The run is still under way."
    elif run.min_pass_rate is not None:
        yield f"The gate, {percent(run.min_pass_rate)} of planned, is {GATES[gate(run)]}."


def counted(counts: Counts) -> str:
    missing = counts.planned - counts.graded
    return f"{counts.passed}/{counts.graded}" + (f" ({missing} without verdict)" if missing else "")


def headline(comparison: Comparison) -> str:
    words = f"{TRENDS[comparison.verdict]}, against {one_line(comparison.baseline_id)}"
    if comparison.cells:
        words += f": {counted(comparison.baseline)} passed then, {counted(comparison.run)} now"
    return f"{words}."


def changed_cells(comparison: Comparison) -> list[ComparedCell]:
    """Those that changed beyond doubt come first."""
    changed = [
        cell
        for cell in comparison.cells
        if cell.baseline.passed * cell.run.graded != cell.run.passed * cell.baseline.graded
    ]
    return sorted(changed, key=lambda cell: cell.verdict == "cannot_tell")
