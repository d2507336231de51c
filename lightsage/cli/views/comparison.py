"""Two runs side by side, and a run's findings."""

from lightsage.cli.views.terminal import Styled, line, rest, table
from lightsage.core.text import one_line, plural
from lightsage.models.analysis import Diagnosis, Findings
from lightsage.models.statistics import Comparison
from lightsage.reports.wording import changed_cells, counted, distinct, headline, layer_name

_STYLES = {"worse": "red", "better": "green", "cannot_tell": "yellow"}
_MOST = 30


def print_comparison(comparison: Comparison) -> None:
    if cells := changed_cells(comparison):
        rows: list[list[str | list[Styled]]] = [
            [
                str(cell.prompt_index),
                one_line(cell.prompt, 50),
                one_line(cell.agent, 40),
                counted(cell.baseline),
                counted(cell.run),
                [] if cell.verdict == "cannot_tell" else [(cell.verdict, _STYLES[cell.verdict])],
            ]
            for cell in cells[:_MOST]
        ]
        table(["#", "Changed prompt", "Agent", "Then", "Now", ""], rows)
        rest(len(cells) - _MOST, "change")
        line()
    for cell in comparison.unmatched[:_MOST]:
        place = f"{one_line(cell.prompt, 60)}, {one_line(cell.agent, 40)}"
        line((f"Only in the {cell.only_in}: ", "dim"), place)
    rest(len(comparison.unmatched) - _MOST, "unmatched cell")
    for each in comparison.differences[:_MOST]:
        line(
            (f"Differs in {each.what}: ", "dim"),
            f"{each.baseline or 'none'} -> {each.run or 'none'}",
        )
    rest(len(comparison.differences) - _MOST, "difference")
    line((headline(comparison), _STYLES[comparison.verdict]))
    line(comparison.message)


def print_diagnosis(diagnosis: Diagnosis, *, with_ids: bool = False) -> None:
    for clue in distinct(diagnosis.evidence):
        place = [clue.result_id * with_ids, clue.event_id and f"event {clue.event_id}"]
        line(clue.step, "  ", (", ".join(part for part in place if part), "dim"), indent=4)
        if clue.text:
            line((clue.text, "dim"), indent=6)
    line(("Fix: ", "dim"), diagnosis.fix, indent=4)


def print_findings(findings: Findings) -> None:
    for number, finding in enumerate(findings.data, 1):
        line((f"{number}. {finding.title}", "bold"))
        agents = ", ".join(one_line(agent, 40) for agent in finding.agents)
        count = plural(finding.attempts, "attempt")
        line((f"{layer_name(finding.layer)}; {count}; {agents}", "cyan"), indent=4)
        print_diagnosis(finding, with_ids=True)
        line()
    if not findings.data:
        line("No attempt has a failing verdict or an error.")
    if left := findings.diagnosed - sum(finding.attempts for finding in findings.data):
        line((f"{plural(left, 'more attempt')} failed for rarer reasons.", "dim"))
