"""A run's statistics, for each agent and for each prompt and agent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from lightsage.core.text import one_line
from lightsage.models.request import Prompt
from lightsage.models.statistics import CellFigures, Figures, Statistics
from lightsage.reports.exact import ALPHA, Table, p_lower
from lightsage.reports.rates import pass_at_k, pass_hat_k, wilson
from lightsage.store.sums import MEASURES, CellSums

_MOST_K = 10


def prompt_title(prompt_id: str | None, text: str) -> str:
    return one_line(prompt_id or text, 200)


def statistics(cells: list[CellSums], prompts: list[Prompt]) -> Statistics:
    """It lists the cells of `prompts`, which are the run's first."""
    by_agent: dict[str, list[CellSums]] = defaultdict(list)
    for cell in cells:
        by_agent[cell.agent].append(cell)
    titles = [prompt_title(prompt.id, prompt.text) for prompt in prompts]
    listed = [
        CellFigures(
            **_figures([cell]),
            prompt_index=cell.prompt_index,
            prompt=titles[cell.prompt_index],
            flaky=_is_flaky(cell),
        )
        for cell in cells[: len(prompts) * len(by_agent)]
    ]
    return Statistics(
        agents=[Figures(**_figures(own)) for own in by_agent.values()],
        best_agent=best_agent(by_agent),
        flaky_cells=sum(map(_is_flaky, cells)),
        disagreements=sum(cell.split for cell in cells),
        labelled=sum(cell.labelled for cell in cells),
        cells=listed,
        cells_truncated=len(listed) < len(cells),
    )


def _is_flaky(cell: CellSums) -> bool:
    return 0 < cell.passed < cell.graded


def _figures(cells: Sequence[CellSums]) -> dict[str, Any]:
    columns = dict(zip(CellSums._fields, zip(*cells, strict=True), strict=True))
    counts = {name: sum(columns[name]) for name in ("passed", "graded", "errors", "planned")}
    passed, graded, completed = counts["passed"], counts["graded"], sum(columns["completed"])
    totals: dict[str, float | None] = {}
    for name in MEASURES:
        parts = [
            part for part, done in zip(columns[name], columns["completed"], strict=True) if done
        ]
        totals[name] = sum(parts) if parts and None not in parts else None
    cost = totals.pop("cost_usd")
    shapes = tuple(Counter((cell.graded, cell.passed) for cell in cells if cell.graded).items())
    return {
        **counts,
        "agent": cells[0].agent,
        "pass_rate": passed / graded if graded else None,
        "interval": wilson(passed, graded),
        "pass_at_k": _by_k(pass_at_k, shapes),
        "pass_hat_k": _by_k(pass_hat_k, shapes),
        **{f"mean_{name}": total and total / completed for name, total in totals.items()},
        "cost_usd": cost and round(cost, 10),
        "cost_per_pass_usd": round(cost / passed, 10) if cost is not None and passed else None,
    }


@lru_cache(maxsize=1024)
def _by_k(
    estimate: Callable[[int, int, int], float], shapes: tuple[tuple[tuple[int, int], int], ...]
) -> dict[int, float]:
    """The mean over prompts, for each k that all of them have attempts enough for."""
    fewest = min((graded for (graded, _), _ in shapes), default=0)
    prompts = sum(count for _, count in shapes)
    return {
        k: round(sum(estimate(*shape, k) * count for shape, count in shapes) / prompts, 12)
        for k in range(1, min(fewest, _MOST_K) + 1)
    }


def best_agent(by_agent: dict[str, list[CellSums]]) -> str | None:
    """One that beats every other, even if all its missing verdicts are fails and theirs passes."""
    leader = max(by_agent, key=lambda agent: sum(cell.passed for cell in by_agent[agent]))

    def beats(rival: list[CellSums]) -> bool:
        tables = [
            Table(own.passed, own.planned, its.passed + its.planned - its.graded, its.planned)
            for own, its in zip(by_agent[leader], rival, strict=True)
        ]
        return p_lower(tables) <= ALPHA

    rivals = [cells for agent, cells in by_agent.items() if agent != leader]
    return leader if rivals and all(map(beats, rivals)) else None
