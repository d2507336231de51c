"""One attempt's life, from a fresh container to its deletion."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lightsage.agents import Agent
from lightsage.backends.commands import Collector, Command, CommandCancelledError, Ending
from lightsage.backends.sandbox import LastWill, Sandbox
from lightsage.core.errors import (
    AttemptError,
    CancelledError,
    SandboxLostError,
    StoreError,
    disk_full,
)
from lightsage.core.ids import now
from lightsage.core.text import gist, one_line
from lightsage.judging.grade import grade
from lightsage.models.result import CommandResult, Phase, Result
from lightsage.runner.agent_step import AgentStep
from lightsage.runner.capture import capture_files
from lightsage.runner.context import RunContext
from lightsage.runner.endings import end_with
from lightsage.runner.plan import ATTEMPT_VARIABLES
from lightsage.runner.recorder import Recorder
from lightsage.sandbox import HANDOFF


class Attempt:
    def __init__(self, context: RunContext, agent: Agent, result: Result) -> None:
        self._context = context
        self._request = context.plan.request
        self._agent = agent
        self._result = result
        self._recorder = Recorder(context, result)
        ids = (context.run_id, result.id, str(result.prompt_index), str(result.repeat_index))
        self._own_env = dict(zip(ATTEMPT_VARIABLES, ids, strict=True))
        self._began = False
        result.agent_version = agent.harness.version

    def run(self) -> None:
        """Leaves the result ended, or `running` if only the judge's verdict is missing."""
        try:
            with self._ending_recorded(), self._sandbox() as sandbox:
                try:
                    with self._ending_recorded():
                        self._set_up(sandbox)
                        self._run_agent(sandbox)
                        self._capture(sandbox)
                        self._check(sandbox)
                    self._recorder.save()
                finally:
                    self._clean_up(sandbox)
        finally:
            self._clean_up_elsewhere()
        if self._result.cleanup_output or not self._began:
            self._recorder.save()

    def _set_up(self, sandbox: Sandbox) -> None:
        self._began = True
        self._enter("setup")
        for script in self._request.setup_commands:
            env = self._env() | {"LIGHTSAGE_ENV": HANDOFF}
            ending = self._command(
                sandbox, Command(script, env, "setup"), self._result.setup_output
            )
            done = self._result.setup_output[-1]
            name = f"The setup command `{one_line(done.command)}`"
            _check_resources(ending, "setup", name)
            if done.status != "succeeded":
                code = "setup_timeout" if ending.killed else "setup_failed"
                message = f"{name} {done.ending}: {gist(done.output)}"
                raise AttemptError("setup", code, message.rstrip(": "))
            if ending.handoff_fault:
                message = f"{name} wrote to $LIGHTSAGE_ENV, but {one_line(ending.handoff_fault)}."
                raise AttemptError("setup", "handoff_invalid", message)
        sandbox.perform("snapshot")

    def _run_agent(self, sandbox: Sandbox) -> None:
        self._enter("agent")
        step = AgentStep(self._context, self._agent, self._recorder)
        _check_resources(step.run(sandbox, self._env(agent=True)), "agent", "The agent")
        step.check_gradable()

    def _capture(self, sandbox: Sandbox) -> None:
        self._enter("capture")
        capture_files(sandbox, self._recorder)

    def _check(self, sandbox: Sandbox) -> None:
        self._enter("check")
        checks = self._result.check_output
        for script in self._request.checks:
            ending = self._command(sandbox, Command(script, self._env()), checks)
            _check_resources(ending, "check", f"The check `{one_line(checks[-1].command)}`")
        self._result.captured = True
        if not self._request.judges:
            grade(self._result)
            self._result.completed_at = now()

    def _clean_up(self, sandbox: Sandbox) -> None:
        done = self._result.cleanup_output
        for command in self._cleanup_left():
            self._enter("cleanup")
            try:
                self._command(sandbox, command, done)
            except SandboxLostError:
                done.pop()  # It is run again in a fresh sandbox.
                return

    def _clean_up_elsewhere(self) -> None:
        """The sandbox was lost, but what setup made in outside systems is still there."""
        if not self._began or not self._cleanup_left():
            return
        with suppress(AttemptError, CancelledError), self._sandbox() as sandbox:
            self._clean_up(sandbox)
        self._result.cleanup_output += [
            Collector(0).result(command.script, None, self._recorder.masker)
            for command in self._cleanup_left()
        ]

    def _cleanup_left(self) -> list[Command]:
        scripts = self._request.cleanup_commands[len(self._result.cleanup_output) :]
        return [Command(script, self._env(), "cleanup") for script in scripts]

    @contextmanager
    def _sandbox(self) -> Iterator[Sandbox]:
        context, request = self._context, self._request
        self._enter("sandbox")
        commands = len(request.setup_commands + request.checks + request.cleanup_commands)
        patience = LastWill.patience + request.timeout + commands * request.command_timeout
        with Sandbox(context.backend, context.options, context.cancel) as sandbox:
            if context.cancel.is_set() and not self._began:
                raise CancelledError
            for file in context.withheld:
                sandbox.write(file.path, bytes(file.content), file.mtime)
            sandbox.greet(LastWill(self._cleanup_left(), request.command_timeout, patience))
            yield sandbox

    def _command(self, sandbox: Sandbox, command: Command, results: list[CommandResult]) -> Ending:
        output = Collector(self._request.command_timeout)
        try:
            ending = sandbox.run(command, output)
        except (SandboxLostError, CancelledError) as error:
            if isinstance(error, CommandCancelledError):
                self._take_handoff(error.ending)  # Cleanup needs what setup has made so far.
            if command.role == "setup":
                output = Collector(0)  # It may have printed a secret that we never learned.
            results.append(output.result(command.script, None, self._recorder.masker))
            raise
        self._take_handoff(ending)
        results.append(output.result(command.script, ending, self._recorder.masker))
        return ending

    def _take_handoff(self, ending: Ending) -> None:
        self._recorder.learn(ending.handoff)
        self._own_env |= {name: value.get_secret_value() for name, value in ending.handoff.items()}

    def _env(self, *, agent: bool = False) -> dict[str, str]:
        return self._context.plan.environment(agent=agent) | self._own_env

    def _enter(self, phase: Phase) -> None:
        self._context.listener.attempt_entered(self._result, phase)

    @contextmanager
    def _ending_recorded(self) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except Exception as error:
            if self._result.status == "running" and not self._result.captured:
                end_with(self._result, error, self._context.cancel, self._recorder.masker)


def _check_resources(ending: Ending, phase: Phase, name: str) -> None:
    if ending.disk_full:
        raise disk_full()
    if ending.out_of_memory:
        raise AttemptError(phase, "out_of_memory", f"{name} ran out of memory.", "Raise --memory.")
