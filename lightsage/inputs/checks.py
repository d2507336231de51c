"""What is wrong with an eval on any machine. It is checked when saved, and again when launched."""

from lightsage.agents import Agent, parse_agent
from lightsage.core.errors import suggest
from lightsage.core.text import one_line
from lightsage.inputs.faults import Faults
from lightsage.inputs.layers import Layer
from lightsage.models.request import MAX_ATTEMPTS, MAX_REQUEST_BYTES, VARIABLE_FIELDS, EvalSpec


def check_is_given(request: EvalSpec, faults: Faults, *fields: str) -> None:
    missing = {
        "prompts": ("There is no prompt.", 'Pass the task as --prompt "TEXT" or --prompt @FILE.'),
        "agent": ("There is no agent.", "Pass --agent; `lightsage agents list` shows them."),
    }
    for name in fields:
        if not getattr(request, name) and name not in faults.fields:
            faults.add(*missing[name])


def check_size(request: EvalSpec, faults: Faults) -> None:
    if request.attempt_count > MAX_ATTEMPTS:
        faults.add(
            f"That is {request.attempt_count:,} attempts, over the limit of {MAX_ATTEMPTS:,}.",
            "Lower --runs, or split the prompts over several runs.",
        )
    if sum(len(prompt.text.encode()) for prompt in request.prompts) > MAX_REQUEST_BYTES:
        faults.add("The prompts are over a request's limit of 64 MB.", "Split them over runs.")
    seen: set[str] = set()
    for index, prompt in enumerate(request.prompts):
        if prompt.id in seen:
            message = f"Two prompts have the id {one_line(prompt.id)!r}."
            faults.add_at(message, "Give each its own.", "prompts", index)
        seen.update([prompt.id] if prompt.id else [])


def check_agents(request: EvalSpec, faults: Faults) -> list[Agent]:
    agents: list[Agent] = []
    for index, text in enumerate(request.agent):
        with faults.caught_at("agent", index):
            if (agent := parse_agent(text)) in agents:
                message = f"--agent {one_line(text)} is given twice."
                faults.add_at(message, "Use --runs to repeat it.", "agent", index)
            agents.append(agent)
    return agents


def check_unset(layers: list[Layer], faults: Faults) -> None:
    """A mistyped name would leave the secret in place."""
    names = {n for layer in layers for field in VARIABLE_FIELDS for n in getattr(layer.spec, field)}
    for layer in layers:
        for name in getattr(layer.spec, "unset", ()):
            if name not in names:
                message = f"{layer.origin.name('unset')}: there is no variable {one_line(name)!r}."
                faults.add(message, suggest(name, sorted(names), otherwise="Leave it out."))
