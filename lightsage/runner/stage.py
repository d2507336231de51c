"""A sandbox between its setup and its cleanup commands: an attempt's, or the whole run's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from lightsage.backends.base import Starter
from lightsage.backends.commands import Collector, Command, CommandCancelledError, Ending
from lightsage.backends.sandbox import LastWill, Sandbox
from lightsage.core.errors import AttemptError, CancelledError, SandboxLostError, disk_full
from lightsage.core.masking import Masker
from lightsage.core.text import gist, one_line
from lightsage.models.event import Event
from lightsage.models.result import CommandResult, Phase
from lightsage.runner.context import RunContext
from lightsage.runner.ways_out import open_ways_out
from lightsage.sandbox import HANDOFF

_REFUSALS = 100


@dataclass
class Scripts:
    title: str
    """What its first commands are called: setup, or before-run."""
    setup: list[str]
    cleanup: list[str]
    setup_output: list[CommandResult] = field(default_factory=list)
    cleanup_output: list[CommandResult] = field(default_factory=list)


class Stage:
    def __init__(
        self,
        context: RunContext,
        scripts: Scripts,
        variables: dict[str, str],
        enter: Callable[[Phase], None],
        attempt_id: str | None = None,
        starter: Starter | None = None,
    ) -> None:
        self.masker = context.masker
        self.handed_on = dict(context.handed_on)
        self.began = False
        self._starter = starter or context.backend
        self._context = context
        self._request = context.plan.request
        self._scripts = scripts
        self._variables = variables
        self._attempt_id = attempt_id
        self._refused: set[str] = set()
        self._enter = enter

    def env(self, *, agent: bool = False) -> dict[str, str]:
        return self._context.plan.environment(agent=agent) | self._variables | self.handed_on

    @contextmanager
    def open(self) -> Iterator[Sandbox]:
        """Cleanup runs however this ends."""
        try:
            self._enter("sandbox")
            with self._sandbox() as sandbox:
                try:
                    yield sandbox
                finally:
                    self._clean_up(sandbox)
        finally:
            self._clean_up_elsewhere()

    def set_up(self, sandbox: Sandbox) -> None:
        self.began = True
        title, outputs = self._scripts.title, self._scripts.setup_output
        if self._scripts.setup:
            self._enter("setup")
        for script in self._scripts.setup:
            env = self.env() | {"LIGHTSAGE_ENV": HANDOFF}
            ending = self.run(sandbox, Command(script, env, "setup"), outputs)
            done = outputs[-1]
            name = f"The {title} command `{one_line(done.command)}`"
            check_resources(ending, "setup", name)
            if done.status != "succeeded":
                code = f"{title.replace('-', '_')}_{'timeout' if ending.killed else 'failed'}"
                message = f"{name} {done.ending}: {gist(done.output)}"
                raise AttemptError("setup", code, message.rstrip(": "))
            if ending.handoff_fault:
                message = f"{name} wrote to $LIGHTSAGE_ENV, but {one_line(ending.handoff_fault)}."
                raise AttemptError("setup", "handoff_invalid", message)

    def run(self, sandbox: Sandbox, command: Command, results: list[CommandResult]) -> Ending:
        output = Collector(self._request.command_timeout)
        try:
            ending = sandbox.run(command, output)
        except (SandboxLostError, CancelledError) as error:
            if isinstance(error, CommandCancelledError):
                self._take_handoff(error.ending)  # Cleanup needs what setup has made so far.
            if command.role == "setup":
                output = Collector(0)  # It may have printed a secret that we never learned.
            results.append(output.result(command.script, None, self.masker))
            raise
        self._take_handoff(ending)
        results.append(output.result(command.script, ending, self.masker))
        return ending

    def _take_handoff(self, ending: Ending) -> None:
        """Mask these too, also in what setup has already printed."""
        if ending.handoff:
            self.masker = Masker(ending.handoff.items(), self.masker)
            self.handed_on |= {name: v.get_secret_value() for name, v in ending.handoff.items()}
            for command in self._scripts.setup_output:
                command.output = self.masker.text(command.output)

    def _clean_up(self, sandbox: Sandbox) -> None:
        done = self._scripts.cleanup_output
        if left := self._cleanup_left():
            self._enter("cleanup")
        for command in left:
            try:
                self.run(sandbox, command, done)
            except SandboxLostError:
                done.pop()  # It is run again in a fresh sandbox.
                return

    def _clean_up_elsewhere(self) -> None:
        """The sandbox was lost, but what setup made in outside systems is still there."""
        if not self.began or not self._cleanup_left():
            return
        with suppress(AttemptError, CancelledError), self._sandbox() as sandbox:
            self._clean_up(sandbox)
        self._scripts.cleanup_output += [
            Collector(0).result(command.script, None, self.masker)
            for command in self._cleanup_left()
        ]

    def _cleanup_left(self) -> list[Command]:
        scripts = self._scripts.cleanup[len(self._scripts.cleanup_output) :]
        return [Command(script, self.env(), "cleanup") for script in scripts]

    @contextmanager
    def _sandbox(self) -> Iterator[Sandbox]:
        context, request = self._context, self._request
        commands = len(self._scripts.setup + request.checks + self._scripts.cleanup)
        patience = LastWill.patience + request.timeout + commands * request.command_timeout
        options = replace(context.options, role="shared")
        if self._attempt_id:
            # Its ports on the host, or its place in a cluster, are what the next one needs.
            may_linger = options.network != "host" and not context.plan.cluster
            options = replace(context.options, may_linger=may_linger)
        with Sandbox(self._starter, options, context.cancel, is_owed=self.began) as sandbox:
            if context.cancel.is_set() and not self.began:
                raise CancelledError
            for file in context.withheld:
                sandbox.write(file.path, bytes(file.content), file.mtime)
            sandbox.greet(LastWill(self._cleanup_left(), request.command_timeout, patience))
            self._variables |= open_ways_out(sandbox, context.plan, self._note_refusal)
            yield sandbox

    def _note_refusal(self, address: str) -> None:
        if self._attempt_id and address not in self._refused and len(self._refused) < _REFUSALS:
            self._refused.add(address)
            event = Event(type="host_refused", message=self.masker.text(address))
            self._context.journal.note(self._attempt_id, [event])


def check_resources(ending: Ending, phase: Phase, name: str) -> None:
    if ending.disk_full:
        raise disk_full()
    if ending.out_of_memory:
        raise AttemptError(phase, "out_of_memory", f"{name} ran out of memory.", "Raise --memory.")
