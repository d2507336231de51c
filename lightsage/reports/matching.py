"""Finds which prompts and agents of two runs are the same."""

from collections import defaultdict, deque
from collections.abc import Callable
from operator import attrgetter

from lightsage.models.statistics import Score
from lightsage.providers.catalog import model_id


def match_prompts(old: list[Score], new: list[Score]) -> dict[int, int]:
    """From new indexes to old: by id, and then by text. Equal texts pair up in their order."""
    left = {cell.prompt_index: cell for cell in old}
    wanted = {cell.prompt_index: cell for cell in new}
    pairs: dict[int, int] = {}
    for key in map(attrgetter, ("prompt_id", "digest")):
        waiting: dict[str | None, deque[int]] = defaultdict(deque)
        for index, cell in left.items():
            waiting[key(cell)].append(index)
        for index, cell in wanted.items():
            if index not in pairs and key(cell) and waiting[key(cell)]:
                pairs[index] = waiting[key(cell)].popleft()
                del left[pairs[index]]
    return pairs


def agent_parts(agent: str) -> tuple[str, str]:
    """Its harness, and its model or command."""
    head, _, model = (part.strip() for part in agent.partition(":"))
    harness = head.partition("@")[0].lower()
    return harness, model if harness == "command" else model_id(model)


def _harness(agent: str) -> object:
    harness, model = agent_parts(agent)
    return model if harness == "command" else (harness,)  # Another command is another agent.


def match_agents(old: list[Score], new: list[Score]) -> dict[str, str]:
    """From new names to old. Another version or model is the same agent, if that is unambiguous."""
    left, wanted = ({cell.agent for cell in cells} for cells in (old, new))
    pairs: dict[str, str] = {}
    keys: tuple[Callable[[str], object], ...] = (str, agent_parts, _harness)
    for key in keys:
        sides: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, agents in enumerate((wanted - pairs.keys(), left - set(pairs.values()))):
            for agent in sorted(agents):
                sides[key(agent)][side].append(agent)
        pairs |= {now[0]: was[0] for now, was in sides.values() if len(now) == len(was) == 1}
    return pairs
