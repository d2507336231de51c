"""Declares commands. Each takes the output format, and may take a table of flags."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Annotated, Any, Protocol

import typer
lazy from setproctitle import setproctitle

from lightsage.cli.flags import CONNECTION, Flag
from lightsage.cli.output import CLOSED_PIPE, Format
lazy from lightsage.cli import launch, remote_launch
lazy from lightsage.cli.connections import choose
lazy from lightsage.cli.progress import Progress
lazy from lightsage.client.http import Http
lazy from lightsage.core.settings import Settings
lazy from lightsage.core.text import plural
lazy from lightsage.inputs.faults import Faults
lazy from lightsage.inputs.reading import Given, Source, body_source, file_source
lazy from lightsage.inputs.variables import Shell
lazy from lightsage.models.team import Connection
lazy from lightsage.service.api import Api

RunId = Annotated[
    str,
    typer.Option(
        "--run-id",
        metavar="ID",
        help="A run's id, its page's URL, or `latest`.",
        show_default=False,
    ),
]

ResultId = Annotated[str | None, typer.Option("--result-id", metavar="ID", help="One attempt.")]
Limit = Annotated[
    int, typer.Option("--limit", metavar="N", min=1, max=1000, help="The most to show.")
]
Offset = Annotated[
    int, typer.Option("--offset", metavar="N", min=0, max=2**31 - 2000, help="How many to skip.")
]
AfterId = Annotated[
    int, typer.Option("--after-id", metavar="N", min=0, max=2**62, help="Start after this event.")
]
_FORMAT = typer.Option("--output-format", case_sensitive=False, help="How to print the result.")
_JSON = typer.Option("--json", help="Short for --output-format json.")


class _Launcher(Protocol):
    def launch(self, call: Call) -> int: ...
    def resume(self, call: Call, run_id: str, *, retry_errors: bool) -> int: ...
    def rejudge(self, call: Call, run_id: str) -> int: ...


@dataclass
class Call:
    output: Format
    flags: dict[str, Any]
    """Those of the table that were given."""
    stray: list[str]
    server: dict[str, str]
    """The flags that choose a connection."""
    # A dataclass looks up a bare annotation, and a quoted one's first name, which would import it.
    connection: "None | Connection" = None  # noqa: RUF036, UP037

    @cached_property
    def settings(self) -> Settings:
        return Settings()

    @cached_property
    def api(self) -> Api:
        if not self.connection:
            return Api(self.settings)
        return Api(self.settings, Http(self.connection, self.settings, Progress().note))

    @property
    def launcher(self) -> _Launcher:
        if self.connection:
            return remote_launch
        return launch

    def connect(self, own: dict[str, Any]) -> None:
        """A pasted URL among the command's `own` arguments becomes its run's id."""
        given = own | self.flags
        pasted = {n: given[n] for n in ("run_id", "baseline") if "://" in str(given.get(n))}
        if self.server or pasted or os.environ.get("LIGHTSAGE_CONNECTION", "").strip():
            self.connection = choose(self, pasted)
            for name, run_id in pasted.items():
                (own if name in own else self.flags)[name] = run_id

    def sources(self, *, values_needed: bool = True) -> Given:
        """The file, the body and the flags, with the faults of the command line itself."""
        flags, faults = dict(self.flags), Faults()
        if count := sum(bool(word.strip()) for word in self.stray):
            # Not quoted: `--env NAME secret` is an easy slip.
            faults.add(
                f"No flag takes {plural(count, 'word')} of this command.",
                "An eval file goes after --file."
                if self.stray[0].endswith((".yaml", ".yml", ".json"))
                else "Quote values with spaces, repeat the flag for each, and write NAME=VALUE.",
            )
        readers = (("file", file_source), ("body", body_source))
        sources = [read(flags.pop(key)) for key, read in readers if key in flags]
        return [*sources, Source(flags, shell=Shell(self.settings.environ, values_needed))], faults


def command(
    app: typer.Typer,
    name: str,
    flags: Mapping[str, Flag] | None = None,
    text: str | None = None,
    *,
    local: bool = False,
) -> Callable[[Callable[..., int | None]], None]:
    """The function's first parameter is a `Call`; the others are typer's."""
    table, server = flags or {}, {} if local else CONNECTION

    def declare(function: Callable[..., int | None]) -> None:
        @wraps(function)
        def run(context: typer.Context, output_format: Format, as_json: bool, **own: Any) -> Any:
            if table:
                # `--env NAME=VALUE` would otherwise show in every user's `ps` for the whole run.
                setproctitle(context.command_path)
            given = {key: own.pop(key) for key in table}
            given = {key: value for key, value in given.items() if value not in (None, False, [])}
            chosen = {key: value for key in server if (value := own.pop(key)) is not None}
            call = Call(Format.JSON if as_json else output_format, given, context.args, chosen)
            if server:
                call.connect(own)
            try:
                return function(call, **own)
            except BrokenPipeError:  # Typer would exit 1, which means a missed gate.
                return CLOSED_PIPE

        parameters = [
            _parameter("context", typer.Context, inspect.Parameter.empty),
            *(
                own.replace(kind=own.KEYWORD_ONLY)
                for own in list(inspect.signature(function).parameters.values())[1:]
            ),
            *(_flag(key, flag) for key, flag in {**table, **server}.items()),
            _parameter("output_format", Annotated[Format, _FORMAT], Format.PRETTY),
            _parameter("as_json", Annotated[bool, _JSON], False),
        ]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name, help=text, context_settings={"allow_extra_args": bool(table)})(run)

    return declare


def _flag(key: str, flag: Flag) -> inspect.Parameter:
    text = flag.help + (" Repeats." if flag.many else "")
    option = typer.Option(
        *flag.names.split(), metavar=flag.metavar or None, help=text, show_default=False
    )
    if not flag.metavar:
        return _parameter(key, Annotated[bool, option], False)
    return _parameter(key, Annotated[list[str] | None if flag.many else str | None, option], None)


def _parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)
