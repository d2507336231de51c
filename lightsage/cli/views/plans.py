"""An eval's spec: saved, or as a dry run would launch it."""

from collections.abc import Mapping, Sequence

from lightsage.cli.views.terminal import line
from lightsage.core.text import one_line, plural
from lightsage.core.words import dollars, duration, percent
from lightsage.models.mcp import McpServer
from lightsage.models.request import EvalSpec, PlanView, Prompt, size_in_words

_MOST = 30


def print_plan(plan: PlanView) -> None:
    factors = (plan.prompt_count, "prompt"), (len(plan.agent), "agent"), (plan.runs, "repeat")
    matrix = " x ".join(plural(*factor) for factor in factors)
    line((f"{matrix} = {plural(plan.planned, 'attempt')}, {plan.concurrency} at a time", "bold"))
    print_sections({"Eval": [plan.eval_id, plan.configuration_id]} | spec_sections(plan))
    if guess := plan.estimate:
        cost = "" if guess.cost_usd is None else f" and {dollars(guess.cost_usd)}"
        basis = plural(guess.based_on, "earlier attempt")
        line(f"About {duration(guess.seconds)}{cost}, going by {basis}.")
    line("This was a dry run: nothing was started or saved.")


def spec_sections(spec: EvalSpec) -> dict[str, Sequence[str | None]]:
    cpus = f", {spec.cpus:g} CPUs" if spec.cpus else ""
    sandbox = f"{spec.image or 'default image'}, network {spec.network}"
    return {
        "Prompts": [_prompt(prompt) for prompt in spec.prompts],
        "Agents": spec.agent,
        "Repeats": [str(spec.runs)],
        "Persona": [spec.persona],
        "Repository": [spec.repository],
        "CLIs": spec.clis,
        "CLI source": [spec.cli_source],
        "MCP servers": [s if isinstance(s, str) else describe_server(s) for s in spec.mcps],
        "Skills": spec.skills,
        "Before run": spec.before_run,
        "Setup": spec.setup_commands,
        "Checks": spec.checks,
        "Check files": [spec.check_files],
        "Cleanup": spec.cleanup_commands,
        "After run": spec.after_run,
        "Criteria": spec.judges,
        "Judge": spec.judge_model,
        "Environment": [spec.environment],
        "Secrets": [*spec.env_names, *spec.placeholders],
        "Variables": [f"{name}={value}" for name, value in spec.vars.items()],
        "Tags": [", ".join(spec.tags)],
        "Sandbox": [f"{sandbox}, {size_in_words(spec.memory)}{cpus}"],
        "Allowed": spec.allow_hosts,
        "Forwarded": [str(port) for port in spec.forward],
        "Timeouts": [f"agent {spec.timeout:g} s, other commands {spec.command_timeout:g} s"],
        "Cost cap": [dollars(spec.max_cost) if spec.max_cost else None],
        "Gate": _gates(spec),
    }


def _gates(spec: EvalSpec) -> list[str]:
    share = spec.min_pass_rate if spec.baseline else spec.gate
    gates = [] if share is None else [f"{percent(share)} of attempts pass"]
    return gates + ([f"no worse than {spec.baseline}"] if spec.baseline else []) or ["none"]


def _prompt(prompt: Prompt) -> str:
    own = [plural(len(prompt.checks), "check")] if prompt.checks else []
    own += [f"{len(prompt.judges)} to judge"] if prompt.judges else []
    text = one_line(f"{prompt.id}: {prompt.text}" if prompt.id else prompt.text, 70 if own else 100)
    return f"{text} ({', '.join(own)})" if own else text


def describe_server(server: McpServer) -> str:
    return f"{server.name}: {' '.join([server.url or server.command, *server.args])}"


def print_sections(sections: Mapping[str, Sequence[str | None]]) -> None:
    for title, values in sections.items():
        texts = list(filter(None, values))
        if len(texts) > _MOST:
            texts[_MOST:] = [f"and {len(texts) - _MOST:,} more; --json has them all"]
        for index, text in enumerate(texts):
            line((f"{'' if index else title:13}", "dim"), one_line(text))
