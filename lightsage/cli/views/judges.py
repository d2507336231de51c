"""How a judge did on traces whose verdict is known."""

from lightsage.cli.views.terminal import line, table
from lightsage.core.text import plural
from lightsage.core.words import dollars, share
from lightsage.models.judge_check import JudgeCheck


def print_check(check: JudgeCheck) -> None:
    source = "your labels" if check.source == "labels" else "shipped, model-labelled"
    line((f"{plural(check.traces, 'trace')} ({source}), rubric {check.rubric_version}", "bold"))
    line()
    judges = check.judges
    rates = {
        "False passes": [judge.false_passes for judge in judges],
        "False fails": [judge.false_fails for judge in judges],
    }
    rows = [[name, *(share(r.count, r.of, r.interval) for r in own)] for name, own in rates.items()]
    rows.append(["No verdict", *(str(judge.errors) for judge in judges)])
    kinds = dict.fromkeys(kind for judge in judges for kind in judge.wrong_by_kind)
    for kind in kinds if len(kinds) > 1 else ():
        own = (judge.wrong_by_kind.get(kind) for judge in judges)
        rows.append([f"Wrong on {kind}", *(f"{r.count}/{r.of}" if r else "-" for r in own)])
    table(["", *(judge.model for judge in judges)], rows)
    line()
    cost = "" if check.cost_usd is None else f" It cost {dollars(check.cost_usd)}."
    line((f"In brackets: the 95% interval. --json has each miss, with its reasoning.{cost}", "dim"))
