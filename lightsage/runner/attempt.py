"""One attempt's life, from a fresh container to its deletion."""

from collections.abc import Iterator
from contextlib import contextmanager

from lightsage.backends.base import Starter
from lightsage.backends.commands import Command
from lightsage.backends.sandbox import Sandbox
from lightsage.core.errors import CancelledError, StoreError
from lightsage.core.ids import now
from lightsage.core.text import one_line
from lightsage.judging.grade import grade
from lightsage.models.result import Result
from lightsage.runner.agent_step import AgentStep
from lightsage.runner.capture import capture_files
from lightsage.runner.context import RunContext
from lightsage.runner.endings import end_with
from lightsage.runner.preflight import ATTEMPT_VARIABLES
from lightsage.runner.recorder import Recorder
from lightsage.runner.rehearsal import rehearse
from lightsage.runner.stage import Scripts, Stage, check_resources


def attempt_variables(run_id: str, attempt_id: str, result: Result) -> dict[str, str]:
    ids = (run_id, attempt_id, str(result.prompt_index), str(result.repeat_index))
    return dict(zip(ATTEMPT_VARIABLES, ids, strict=True))


class Attempt:
    def __init__(
        self, context: RunContext, position: int, result: Result, starter: Starter | None = None
    ) -> None:
        self._context = context
        self._request = request = context.plan.request
        self._position = position
        self._result = result
        self._recorder = Recorder(context, result)
        commands = request.setup_commands, request.cleanup_commands
        scripts = Scripts("setup", *commands, result.setup_output, result.cleanup_output)
        variables = attempt_variables(context.run_id, result.id, result)
        self._stage = Stage(context, scripts, variables, self._recorder.enter, result.id, starter)

    def run(self) -> None:
        """Leaves the result ended, or `running` if only the judge's verdict is missing."""
        with self._ending_recorded(), self._stage.open() as sandbox:
            with self._ending_recorded():
                self._set_up(sandbox)
                self._run_agent(sandbox)
                self._capture(sandbox)
                self._check(sandbox)
            self._recorder.save()
        if self._result.cleanup_output and self._result.status != "running":
            self._recorder.enter("done")
        if self._result.cleanup_output or not self._stage.began:
            self._recorder.save()

    def _set_up(self, sandbox: Sandbox) -> None:
        self._stage.set_up(sandbox)
        self._recorder.masker = self._stage.masker
        sandbox.perform("snapshot")

    def _run_agent(self, sandbox: Sandbox) -> None:
        self._recorder.enter("agent")
        env, agents = self._stage.env(agent=True), self._context.plan.agents
        if self._request.setup_only:
            rehearse(self._context, self._recorder, sandbox, env)
            return
        agent = agents[self._position % len(agents)]
        self._result.agent_version = agent.harness.version
        step = AgentStep(self._context, agent, self._recorder)
        check_resources(step.run(sandbox, env), "agent", "The agent")
        step.check_gradable()

    def _capture(self, sandbox: Sandbox) -> None:
        self._recorder.enter("capture")
        capture_files(sandbox, self._recorder)

    def _check(self, sandbox: Sandbox) -> None:
        result, checks = self._result, self._result.check_output
        if scripts := self._request.checks_for(result.prompt_index):
            self._recorder.enter("check")
            for file in self._context.plan.check_files:
                sandbox.place(*file)
        for script in scripts:
            ending = self._stage.run(sandbox, Command(script, self._stage.env(), "check"), checks)
            check_resources(ending, "check", f"The check `{one_line(checks[-1].command)}`")
        if self._context.shared_gone.is_set():
            raise CancelledError
        result.captured = True
        if not self._request.judges_for(result.prompt_index):
            grade(result)
            result.completed_at = now()

    @contextmanager
    def _ending_recorded(self) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except Exception as error:
            if self._result.status == "running" and not self._result.captured:
                end_with(self._result, error, self._context.cancel, self._stage.masker)
