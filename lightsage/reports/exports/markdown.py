"""A summary that fits a pull request's comment."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from lightsage.core.text import one_line, plain, plural
from lightsage.models.analysis import Findings
from lightsage.models.statistics import Comparison, Statistics
from lightsage.reports import wording
from lightsage.reports.exports.material import Material

# For each of the five sections that can grow. GitHub takes 65,536 characters.
_ROOM = 11_000
_ROWS = 30


def _escaped(text: str, limit: int = 600) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$]|:(?=//)|(?<=www)\.", r"\\\g<0>", plain(one_line(text, limit)))
    return html.escape(escaped, quote=False)


def _code(text: str, limit: int = 100) -> str:
    """In this element, `@name` and `#1` notify nobody."""
    return f"<code>{_escaped(text, limit)}</code>"


def _fitted(lines: Iterable[str], total: int) -> Iterator[str]:
    """As many as there is room for."""
    room, shown = _ROOM, 0
    for line in lines:
        if (room := room - len(line.encode()) - 1) < 0 or shown == _ROWS:
            break
        shown += 1
        yield line
    if shown < total:
        yield f"\nand {total - shown:,} more."
    yield ""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], total: int) -> Iterator[str]:
    lines = (f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
    return _fitted(lines, total + 2)


def markdown(material: Material) -> Iterator[str]:
    run = material.run
    assert run.statistics
    lines = [f"## {_code(run.eval_name)}", "", f"**{wording.totals(run)}**", ""]
    if run.statistics.best_agent:
        lines += [f"The best agent is {_code(run.statistics.best_agent)}."]
    lines += [*map(_escaped, wording.conclusions(run, name_best=False)), ""]
    lines += [f"It ended early: {_code(run.error.message, 300)}", ""] if run.error else []
    lines += _comparison(run.comparison) if run.comparison else []
    lines += _findings(material.findings())
    lines += _rates(run.statistics, run.prompt_count)
    lines += [f"`{run.id}`. In brackets: the 95% interval.", ""]
    yield "\n".join(lines)


def _comparison(comparison: Comparison) -> Iterator[str]:
    yield f"**{_escaped(wording.headline(comparison))}** {comparison.message}\n"
    if cells := wording.changed_cells(comparison):
        rows = (
            [
                _code(cell.prompt, 60),
                _code(cell.agent, 40),
                *map(wording.counted, (cell.baseline, cell.run)),
                "" if cell.verdict == "cannot_tell" else f"**{cell.verdict}**",
            ]
            for cell in cells
        )
        yield from _table(["Changed prompt", "Agent", "Then", "Now", ""], rows, len(cells))
    notes = [
        f"- Differs in {_code(d.what)}: {_code(d.baseline or 'none')} to {_code(d.run or 'none')}"
        for d in comparison.differences
    ]
    notes += [
        f"- Only in the {cell.only_in}: {_code(cell.prompt, 60)}, {_code(cell.agent, 40)}"
        for cell in comparison.unmatched
    ]
    yield from _fitted(notes, len(notes)) if notes else ()


def _findings(findings: Findings) -> Iterator[str]:
    if findings.data:
        yield "### What to fix first\n"
        items = (
            f"1. {_code(finding.title, 200)}: {plural(finding.attempts, 'attempt')}, "
            f"{wording.layer_name(finding.layer)}\n"
            f"   - At {_code(finding.evidence[0].step)} {_code(finding.evidence[0].text, 150)}\n"
            f"   - Fix: {_code(finding.fix, 250)}"
            for finding in findings.data
        )
        yield from _fitted(items, len(findings.data))


def _rates(statistics: Statistics, prompts: int) -> Iterator[str]:
    yield "### Pass rates\n"
    agents = [_code(figures.agent, 40) for figures in statistics.agents]
    rows = wording.agent_rows(statistics)
    body = ([title, *map(_escaped, values)] for title, values in rows.items())
    yield from _table(["", *agents], body, len(rows))
    worst_first = sorted(wording.matrix(statistics), key=lambda row: sum(c.passed for c in row))
    matrix = (
        [_code(row[0].prompt, 60), *(_escaped(wording.cell_words(cell)) for cell in row)]
        for row in worst_first
    )
    yield from _table(["Prompt, worst first", *agents], matrix, prompts)
