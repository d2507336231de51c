"""A run, and a list of runs."""

from collections.abc import Iterator

from lightsage.cli.output import Format, show
from lightsage.cli.views.attempts import print_commands
from lightsage.cli.views.comparison import print_comparison
from lightsage.cli.views.terminal import Styled, columns, line, rest, table
from lightsage.core.text import one_line
from lightsage.core.words import STYLES, costs, duration, outcome, when
from lightsage.models.base import Page
from lightsage.models.result import Result
from lightsage.models.run import RESULTS_PER_PAGE, Group, Run, RunOverview
from lightsage.models.statistics import CellFigures, Statistics
from lightsage.reports import wording
from lightsage.service.api import Api

_MAX_ROWS = 100


def show_run(
    api: Api,
    run_id: str,
    output: Format,
    offset: int = 0,
    limit: int = RESULTS_PER_PAGE,
) -> Run:
    # The table is made from sums, so it needs no results.
    run = api.run(run_id, offset, 0 if output is Format.PRETTY else limit)
    show(run, output, lambda: _print_run(run, api))
    return run


def _print_run(run: Run, api: Api) -> None:
    took = run.completed_at and duration((run.completed_at - run.created_at).total_seconds())
    line((one_line(run.eval_name), "bold"))
    line((f"{run.id}  {run.eval_id}  {run.status}{f' after {took}' if took else ''}", "dim"))
    line()
    if run.setup_only:
        _print_setup(run, api.run(run.id, 0, 1).results[0])
        return
    assert run.statistics
    _print_matrix(run, run.statistics)
    _print_reasons(run, api.troubles(run.id).data)
    _print_trouble(run)
    line()
    if run.progress.completed > 1 and (rows := wording.agent_rows(run.statistics)):
        table(["", *_agents(run)], [[title, *values] for title, values in rows.items()])
        line()
    line((wording.totals(run), "bold"))
    for conclusion in wording.conclusions(run):
        line(conclusion)
    if run.comparison:
        line()
        print_comparison(run.comparison)
        line()
    if spent := costs(run.summary.agent_cost_usd, run.summary.judge_cost_usd):
        line(f"Cost: {spent}.")
    for advice in _next_steps(run):
        line((advice + (api.transport.flags if api.transport else ""), "dim"))


def _print_setup(run: Run, result: Result) -> None:
    print_commands("Install", run.install_output, brief=True)
    print_commands("Before run", run.before_run_output)
    print_commands("Setup", result.setup_output)
    if result.output:
        line(result.output)
    print_commands("Cleanup", result.cleanup_output)
    print_commands("After run", run.after_run_output)
    undone = [c for c in result.cleanup_output + run.after_run_output if c.status != "succeeded"]
    if result.error:
        line((result.error.message, "red"))
    elif result.status != "completed":
        line(f"It is still under way: lightsage evals monitor --run-id {run.id}")
    elif undone:
        line(("The setup works, but its cleanup failed. No model was called.", "yellow"))
    else:
        line(("The setup works. No model was called.", "green"))


def _agents(run: Run) -> list[str]:
    return [one_line(agent, 40) for agent in run.agent]


def _print_matrix(run: Run, statistics: Statistics) -> None:
    rows = [
        [str(cells[0].prompt_index), one_line(cells[0].prompt, 60), *map(_cell, cells)]
        for cells in wording.matrix(statistics)[:_MAX_ROWS]
    ]
    table(["#", "Prompt", *_agents(run)], rows)
    rest(run.prompt_count - len(rows), "prompt")


def _cell(cell: CellFigures) -> list[Styled]:
    passes = wording.passes(cell)
    style = "green" if cell.passed == cell.graded else "red"
    return [(passes, style), " " * bool(passes), (wording.remarks(cell), "yellow")]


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
    rest(len(explained) - _MAX_ROWS, "reason")


def _print_trouble(run: Run) -> None:
    notes = [run.error.message] if run.error else []
    notes += [
        f"The after-run command `{one_line(command.command)}` {command.ending}."
        for command in run.after_run_output
        if command.status != "succeeded"
    ]
    if run.rejudge_error:
        notes.append(f"No new verdict came, so the old ones stand. {run.rejudge_error.message}")
    if run.image_rebuilt:
        notes.append(
            "Its image was made more than once, so attempts may have met different versions."
        )
    if notes:
        line()
        line(("\n".join(notes), "yellow"))
    for command in run.install_output + run.before_run_output:
        if command.status != "succeeded" and command.output.strip():
            line("\n".join(command.output.splitlines()[-20:]), indent=2)


def _next_steps(run: Run) -> Iterator[str]:
    progress, target = run.progress, f"--run-id {run.id}"
    if not run.completed_at:
        yield f"To follow it: lightsage evals monitor {target}"
        return
    secrets = "" if run.environment else "".join(f" --env {name}" for name in run.env_names)
    secrets += "".join(f" --env {name}=VALUE" for name in run.placeholders)
    secrets += " --max-cost DOLLARS" if run.error and run.error.code == "budget" else ""
    if run.is_suite:
        yield f"Its steps: lightsage studio evals runs get {run.id}"
    elif progress.cancelled or progress.interrupted:
        yield f"To go on: lightsage eval-runs resume {target}{secrets}"
    elif progress.failed:
        yield f"To retry errors: lightsage eval-runs resume {target} --retry-errors{secrets}"
    if progress.failed or run.summary.passed < run.summary.graded:
        yield f"What to fix first: lightsage evals analysis --findings {target}"
    yield f"More: lightsage evals {'analysis' if run.judge_model else 'trace'} {target}"


def print_list(page: Page[RunOverview], offset: int, *, filtered: bool) -> None:
    if not page.data:
        line("No run matches." if filtered else "No runs. Start one with `lightsage evals run`.")
        return
    columns(["Id", "Started", "Status", "Passed", "Eval"], [_row(run) for run in page.data])
    if page.has_more:
        line((f"More: --offset {offset + len(page.data)}", "dim"))


def _row(run: RunOverview) -> list[str]:
    summary = run.summary
    passed = f"{summary.passed}/{summary.graded}" if summary.graded else "-"
    if summary.graded < summary.planned:
        passed = "setup only" if run.setup_only else f"{passed} of {summary.planned}"
    return [
        run.id,
        when(run.created_at),
        run.status if run.completed_at else f"{run.status} {run.progress.percent:g}%",
        passed,
        one_line(run.eval_name, 50),
    ]
