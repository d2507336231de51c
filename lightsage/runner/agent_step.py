"""Runs the agent, and decides whether its ending can be graded as its own."""

import secrets
from dataclasses import replace
from functools import partial

from lightsage.agents import Agent
from lightsage.agents.base import Task
from lightsage.backends.commands import Command, Ending, Stop
from lightsage.backends.sandbox import SLOW_START_REMEDY, Sandbox
from lightsage.core.errors import AttemptError
from lightsage.core.pipe import Pipe
from lightsage.core.text import gist, one_line
from lightsage.providers.catalog import PROVIDERS, Provider
from lightsage.providers.ledger import Ledger
from lightsage.providers.replies import is_context_overflow
from lightsage.runner.agent_output import KEEP, AgentOutput
from lightsage.runner.context import RunContext
from lightsage.runner.mcp_commands import advice, find_missing
from lightsage.runner.recorder import Recorder

_GRACE_SECONDS = 5
# A timeout is not the agent's if the provider wasted more than this share of its time.
_LOST_SHARE = 0.1


class AgentStep:
    def __init__(self, context: RunContext, agent: Agent, recorder: Recorder) -> None:
        self._context = context
        self._agent = agent
        self._recorder = recorder
        self._request = context.plan.request
        self._transcript = agent.harness.transcript([s.name for s in self._request.servers])
        self._output = AgentOutput(recorder, self._transcript)
        self._key = f"lightsage-{secrets.token_hex(16)}"
        self._ledger = Ledger()
        self._meter = context.models.meter(recorder.result.id, "agent")
        self._starting = self._working = self._held = self._lost = self._quiet = 0.0
        for_servers = self._request.command_timeout if self._request.mcps else 0
        self._time_to_start = context.plan.settings.start_timeout + for_servers
        self._out_of_time = False
        self._missing: AttemptError | None = None

    def run(self, sandbox: Sandbox, env: dict[str, str]) -> Ending:
        result, task = self._recorder.result, self._task(env)
        ports = {p: sandbox.listen(partial(self._serve, p)) for p in self._providers(env)}
        urls = {provider: f"http://127.0.0.1:{port}" for provider, port in ports.items()}
        env = env | self._no_proxy(env) if urls else env
        if task.provider:
            task = replace(task, gateway_url=urls[task.provider], gateway_key=self._key)
        for provider, url in () if task.provider else urls.items():
            env |= {provider.key_variable: self._key, provider.url_variable: url}
        launch = self._agent.harness.launch(task)
        for path, text in launch.files.items():
            sandbox.write(path, text.encode())
        command = Command(launch.script, env | launch.env, stdin=launch.stdin.encode(), keep=KEEP)
        try:
            ending = sandbox.run(command, self)
        finally:
            for port in ports.values():
                sandbox.stop_listening(port)
            result.output = self._output.close()
            result.latency_ms = round((self._starting + self._working) * 1000)
            self._lost = self._ledger.lost_seconds
            self._meter.settle(self._context.cancel)
            result.usage = self._meter.usage
        result.exit_code = None if ending.killed else ending.code
        result.timed_out = ending.killed and self._out_of_time and not self._finished
        if self._mcp_fault:
            self._missing = find_missing(sandbox, task.mcps, env)
        return ending

    def _providers(self, env: dict[str, str]) -> list[Provider]:
        """A `command:` agent gets each whose key is set, unless the user gave it its own."""
        if self._agent.provider:
            return [self._agent.provider]
        offered = [p for p in self._context.plan.endpoints if p in PROVIDERS.values()]
        return [p for p in offered if not env.keys() & {p.key_variable, p.url_variable}]

    def _serve(self, provider: Provider, pipe: Pipe) -> None:
        self._context.models.serve(provider, self._key, self._ledger, self._meter, pipe)

    def _task(self, env: dict[str, str]) -> Task:
        request = self._request
        for server in request.servers:
            if missing := sorted(server.required_names() - env.keys()):
                message = f"The MCP server {server.name} needs {missing[0]}, and setup gave none."
                raise AttemptError("mcp", "mcp_variable_missing", message)
        return Task(
            model=self._agent.model,
            prompt=request.prompts[self._recorder.result.prompt_index].text,
            persona=request.persona,
            mcps=[server.filled(env) for server in request.servers],
            mcp_timeout=request.command_timeout,
            env=self._context.options.image.env | env,
            provider=self._agent.provider,
            web_tools=not request.is_offline,
        )

    def _no_proxy(self, env: dict[str, str]) -> dict[str, str]:
        """The gateway is on the sandbox's loopback, which no proxy can reach."""
        known = self._context.options.image.env | env
        own = known.get("no_proxy") or known.get("NO_PROXY")
        return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{own},127.0.0.1" if own else "127.0.0.1")

    @property
    def _finished(self) -> bool:
        return bool(self._transcript and self._transcript.finished)

    @property
    def _mcp_fault(self) -> str | None:
        return self._transcript.mcp_fault if self._transcript else None

    def output(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self._quiet = 0
        self._output.feed(fd, data)

    def cut(self, fd: int, count: int) -> None:
        self._output.cut(fd, count)

    def tick(self, seconds: float) -> Stop | None:
        self._output.tick(seconds)
        ledger, request = self._ledger, self._request
        if self._agent.provider and not ledger.requests:
            # Start-up, with its wait for MCP servers, is off the agent's clock.
            self._starting += seconds
        elif ledger.held:
            self._held += seconds  # So is a wait for a busy provider.
        else:
            self._working += seconds
        self._quiet = 0 if ledger.in_flight else self._quiet + seconds
        if self._working > request.timeout:
            self._out_of_time = True
            return "process" if self._finished else "tree"
        if self._finished and self._quiet > _GRACE_SECONDS:
            return "process"  # Not its tree: checks may need a server that it left running.
        stuck = self._starting > self._time_to_start
        # Claude Code would retry a bad key for three minutes.
        hopeless = ledger.refusal or (ledger.trouble and ledger.trouble.is_final)
        hopeless = hopeless or self._held > request.timeout
        return "tree" if stuck or hopeless or self._mcp_fault else None

    def check_gradable(self) -> None:
        """Raise if the agent never had a fair chance."""
        self._check_servers()
        transcript, ledger = self._transcript, self._ledger
        provider = self._agent.provider
        who = f"the provider {provider.name}" if provider else "the provider"
        if ledger.refusal:
            raise ledger.refusal
        if self._held > self._request.timeout:
            message = f"For all of --timeout, {who} was busy: {ledger.held_for.rstrip('.')}."
            raise AttemptError("provider", "provider_rate_limit", message, "Lower --concurrency.")
        trouble = ledger.last_trouble if transcript and transcript.error else ledger.trouble
        # Filling its context window is the agent's own doing.
        if trouble and not (ledger.replies and is_context_overflow(trouble.message)):
            bad_key = provider and trouble.code == "provider_auth"
            remedy = f"Check {provider.key_variable}." if provider and bad_key else ""
            message = f"T{who[1:]} failed: {trouble.message.rstrip('.')}."
            raise AttemptError("provider", trouble.code, message, remedy)
        timed_out = self._recorder.result.timed_out
        if timed_out and self._lost > _LOST_SHARE * self._request.timeout:
            message = f"Time ran out after {self._lost:.0f} s were lost to {who}."
            raise AttemptError("provider", "provider_timeout", message)
        succeeded = self._finished and not (transcript and transcript.error)
        if ledger.left_waiting and not timed_out and not succeeded:
            cause = f": {ledger.held_for.rstrip('.')}" if ledger.held_for else ""
            message = f"The agent gave up waiting for {who}{cause}."
            raise AttemptError("provider", "provider_timeout", message)
        if self._starting > self._time_to_start:
            late = f"did not call its model within {self._time_to_start:g} s"
            raise self._no_start("no_model_reply", late, SLOW_START_REMEDY)
        if provider and not ledger.replies:
            raise self._no_start("no_model_reply", "ended without one reply from its model")

    def _check_servers(self) -> None:
        if self._mcp_fault:
            message = f"An MCP server did not start: {self._mcp_fault}"
            remedy = advice(self._context.plan.request.servers)
            raise self._missing or AttemptError("mcp", "mcp_unavailable", message, remedy)

    def _no_start(self, code: str, what: str, remedy: str = "") -> AttemptError:
        said = self._recorder.masker.text((self._transcript and self._transcript.error) or "")
        said = one_line(said, 300) or gist(self._output.stderr)
        message = f"{self._agent.harness.title} {what}. {said}".strip()
        return AttemptError("agent", code, message, remedy)
