"""A plan, a run and a list of runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from lightsage.cli.output import Format, show
from lightsage.cli.views.terminal import Styled, line, table
from lightsage.cli.views.words import STYLES, duration, outcome
from lightsage.core.text import one_line, plural
from lightsage.models.base import Page
from lightsage.models.request import PlanView, size_in_words
from lightsage.models.run import RESULTS_PER_PAGE, Group, Matrix, Run, RunOverview
from lightsage.reports.gate import Gate, gate
from lightsage.service.reading import Reader

_MAX_ROWS = 100
_GATE: dict[Gate, Styled] = {
    Gate.MET: ("met", "green"),
    Gate.MISSED: ("missed", "red"),
    Gate.UNDECIDED: ("undecided", "yellow"),
}


def show_run(
    reader: Reader,
    run_id: str | None,
    output: Format,
    offset: int = 0,
    limit: int = RESULTS_PER_PAGE,
) -> Run:
    # The table is made from sums, so it needs no results.
    run = reader.run(run_id, offset, 0 if output is Format.PRETTY else limit)
    show(run, output, lambda: _print_run(run, reader.matrix(run.id)))
    return run


def _print_run(run: Run, matrix: Matrix) -> None:
    took = run.completed_at and duration((run.completed_at - run.created_at).total_seconds())
    line((one_line(run.eval_name), "bold"))
    line((f"{run.id}  {run.eval_id}  {run.status}{f' after {took}' if took else ''}", "dim"))
    line()
    _print_matrix(run, matrix)
    _print_reasons(run, matrix.groups)
    line()
    _print_totals(run)


def _print_matrix(run: Run, matrix: Matrix) -> None:
    cells: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for group in matrix.groups:
        cells[group.prompt_index, group.agent][outcome(group.status, group.passed)] += group.count
    rows = [
        [str(index), one_line(prompt, 60), *(_cell(cells[index, agent]) for agent in run.agent)]
        for index, prompt in enumerate(matrix.prompts[:_MAX_ROWS])
    ]
    table(["#", "Prompt", *(one_line(agent, 40) for agent in run.agent)], rows)
    _print_rest(len(matrix.prompts), "prompt")


def _cell(tally: Counter[str]) -> list[Styled]:
    passed, failed = tally.pop("passed", 0), tally.pop("failed", 0)
    parts: list[Styled] = []
    if passed or failed:
        parts += [(f"{passed}/{passed + failed} passed", "red" if failed else "green"), ", "]
    for word, count in tally.items():
        parts += [
            (plural(count, word) if word == "error" else f"{count} {word}", STYLES[word]),
            ", ",
        ]
    return parts[:-1]


def _print_reasons(run: Run, groups: list[Group]) -> None:
    run_error = run.error and run.error.message
    explained = [g for g in groups if g.cleanup_fault or g.reason not in (None, run_error)]
    if explained:
        line()
    for group in explained[:_MAX_ROWS]:
        word = outcome(group.status, group.passed)
        times = f" x{group.count}" if group.count > 1 else ""
        place = f"  prompt {group.prompt_index}, {one_line(group.agent, 40)}  "
        line((word + times, STYLES[word]), place, (group.result_id, "dim"))
        if group.reason:
            line(group.reason, indent=2)
        if group.cleanup_fault:
            line((f"Cleanup {group.cleanup_fault}.", "yellow"), indent=2)
    _print_rest(len(explained), "reason")
    if run_error:
        line()
        line((run_error, "yellow"))
    for install in run.install_output:
        if install.status != "succeeded":
            line("\n".join(install.output.splitlines()[-20:]), indent=2)


def _print_rest(count: int, noun: str) -> None:
    if count > _MAX_ROWS:
        line((f"and {plural(count - _MAX_ROWS, f'more {noun}')}; --json has them all", "dim"))


def _print_totals(run: Run) -> None:
    summary = run.summary
    errors = f" {plural(run.progress.failed, 'error')}." if run.progress.failed else ""
    if run.min_pass_rate is None:
        line(
            f"{run.progress.completed}/{summary.planned} completed.{errors}",
            " Nothing grades them: add --judge or --check.",
        )
    else:
        graded = "No attempt was graded, so there is no pass rate"
        if summary.pass_rate is not None:
            graded = (
                f"Passed {summary.passed}/{summary.graded} graded ({_percent(summary.pass_rate)})"
            )
        line((f"{graded}; {summary.passed}/{summary.planned} planned.{errors}", "bold"))
        if run.completed_at:
            line(f"The gate, {_percent(run.min_pass_rate)} of planned, is ", _GATE[gate(run)], ".")
    command = "analysis" if run.judges else "trace"
    line((f"More: lightsage evals {command} --run-id {run.id}", "dim"))


def _percent(share: float) -> str:
    """Rounded down, so that 100% is never a rounding."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


def print_list(page: Page[RunOverview], offset: int) -> None:
    if not page.data:
        line("No runs. Start one with `lightsage evals run`.")
        return
    table(["Id", "Started", "Status", "Passed", "Eval"], [_row(run) for run in page.data])
    if page.has_more:
        line((f"More: --offset {offset + len(page.data)}", "dim"))


def _row(run: RunOverview) -> list[str]:
    summary = run.summary
    passed = f"{summary.passed}/{summary.graded}" if summary.graded else "-"
    return [
        run.id,
        run.created_at.astimezone().strftime("%Y-%m-%d %H:%M"),
        run.status if run.completed_at else f"{run.status} {run.progress.percent:g}%",
        passed if summary.graded == summary.planned else f"{passed} of {summary.planned}",
        one_line(run.eval_name, 50),
    ]


def print_plan(plan: PlanView) -> None:
    factors = (plan.prompt_count, "prompt"), (len(plan.agent), "agent"), (plan.runs, "repeat")
    matrix = " x ".join(plural(*factor) for factor in factors)
    line((f"{matrix} = {plural(plan.planned, 'attempt')}, {plan.concurrency} at a time", "bold"))
    cpus = f", {plan.cpus:g} CPUs" if plan.cpus else ""
    sandbox = f"{plan.image or 'default image'}, network {plan.network}"
    sections: dict[str, Sequence[str | None]] = {
        "Prompts": plan.prompts,
        "Agents": plan.agent,
        "Persona": [plan.persona],
        "Repository": [plan.repository],
        "CLIs": plan.clis,
        "MCP servers": [f"{server.name} ({server.type})" for server in plan.mcps],
        "Setup": plan.setup_commands,
        "Checks": plan.checks,
        "Cleanup": plan.cleanup_commands,
        "Criteria": plan.judges,
        "Judge": [plan.judge_model],
        "Secrets": plan.env_names,
        "Variables": [f"{name}={value}" for name, value in plan.vars.items()],
        "Sandbox": [f"{sandbox}, {size_in_words(plan.memory)}{cpus}"],
        "Timeouts": [f"agent {plan.timeout:g} s, other commands {plan.command_timeout:g} s"],
        "Gate": ["none" if plan.gate is None else f"{_percent(plan.gate)} of attempts pass"],
    }
    for title, values in sections.items():
        for index, value in enumerate(filter(None, values)):
            line((f"{'' if index else title:13}", "dim"), one_line(value))
    line("This was a dry run: nothing was started or saved.")
