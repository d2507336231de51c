"""`lightsage evals list` and `run` with --entry: a module's suites, with nothing saved."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any
lazy import asyncio

import typer

from lightsage.cli.options import Call, command
from lightsage.cli.suites import Cases, Concurrency, Content, Repetitions, show_json
from lightsage.core.errors import LightsageError
lazy from lightsage.application import Evals
lazy from lightsage.application.loading import load
lazy from lightsage.cli.signals import on_stop_signals
lazy from lightsage.cli.views import suites as views
lazy from lightsage.inputs.variables import add_env_file
lazy from lightsage.models.suites import RunRequest, RunResult
lazy from lightsage.reports.gate import INTERRUPTED
lazy from lightsage.suites import outlines, rules
lazy from lightsage.suites.outlines import suite_outline
lazy from lightsage.suites.redaction import redacted
lazy from lightsage.suites.revision import revision

app = typer.Typer(help="An application's suites, in this process.")
_Entry = Annotated[
    str, typer.Option("--entry", metavar="MODULE", help="A module or .py file with an Evals.")
]
_Export = Annotated[
    str | None, typer.Option("--export", metavar="NAME", help="Which, if it has several.")
]
_Env = Annotated[
    Path | None,
    typer.Option("--env-file", "--env", metavar="FILE", help="Variables that the shell lacks."),
]
_Suite = Annotated[str | None, typer.Option("--suite", metavar="ID", help="Only this one.")]


@contextmanager
def _loaded(entry: str, export: str | None, env_file: Path | None) -> Iterator[Evals]:
    given: dict[str, Any] = {}
    if env_file:
        add_env_file(given, env_file, "--env-file")
    os.environ.update(given.get("env", {}) | dict(os.environ))
    with redirect_stdout(sys.stderr):  # What the application prints is not our result.
        yield load(entry, export)


@command(app, "list", local=True)
def list_suites(call: Call, entry: _Entry, export: _Export = None, env_file: _Env = None) -> None:
    """List a module's suites."""
    with _loaded(entry, export, env_file) as evals:
        found = [suite_outline(suite, revision(suite)) for suite in evals.manifest["suites"]]
    show_json(call, {"suites": found}, lambda: views.print_suites(found), named=False)


@command(app, "run", local=True)
def run(
    call: Call,
    entry: _Entry,
    suite: _Suite = None,
    cases: Cases = None,
    repetitions: Repetitions = 1,
    concurrency: Concurrency = 1,
    export: _Export = None,
    env_file: _Env = None,
    content: Content = False,
) -> int:
    """Run a module's suites with its code judge. Exits 0 if all pass, 1 if not, 130 on Ctrl-C."""
    if cases and not suite:
        raise LightsageError("usage", "--case needs --suite.", "Name the suite that has it.")
    with _loaded(entry, export, env_file) as evals:
        requests: list[RunRequest] = []
        for each in [evals.suite(suite)] if suite else evals.manifest["suites"]:
            requests.append({"suiteId": each["id"], "suiteRevision": revision(each)})
            requests[-1] |= {"repetitions": repetitions, "concurrency": concurrency}
            if cases:
                requests[-1]["caseIds"] = cases
            evals.admit(requests[-1])
        if not requests:
            raise LightsageError(
                "invalid_input", "That module has no suite.", "Give its Evals one."
            )
        results, interrupted = asyncio.run(_run_all(evals, requests))
    results = redacted(results)
    done = [case for result in results for case in result["cases"]]
    status = "cancelled" if interrupted else rules.status_of(done, [])
    runs = results if content else list(map(outlines.result_outline, results))
    body = {"status": status, "counts": rules.counts_of(done), "runs": runs}
    show_json(call, body, lambda: views.print_results(results, content=content), named=False)
    return INTERRUPTED if interrupted else int(status != "passed")


async def _run_all(evals: Evals, requests: list[RunRequest]) -> tuple[list[RunResult], bool]:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    on_stop_signals(lambda *_: loop.call_soon_threadsafe(stop.set))
    return [await evals.run(each, lambda _: None, stop) for each in requests], stop.is_set()
