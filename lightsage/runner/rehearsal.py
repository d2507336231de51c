"""`--setup-only`: each real harness starts its MCP servers, and is ended at its first request."""

from lightsage.backends.commands import Stop
from lightsage.backends.sandbox import Sandbox
from lightsage.core.pipe import Pipe
from lightsage.providers.catalog import Provider
from lightsage.runner.agent_step import AgentStep
from lightsage.runner.context import RunContext
from lightsage.runner.recorder import Recorder

# For what it prints of its servers around the time of its first request.
_LAST_WORDS_SECONDS = 0.5


def rehearse(
    context: RunContext, recorder: Recorder, sandbox: Sandbox, env: dict[str, str]
) -> None:
    servers = ", ".join(server.name for server in context.plan.request.servers)
    lines = []
    for agent in context.plan.agents:
        step = _Rehearsal(context, agent, recorder)
        step.run(sandbox, env)
        step.check_started()
        with_servers = f", with the MCP servers {servers}" if servers else ""
        lines.append(f"{agent.harness.title} {agent.harness.version} started{with_servers}.")
    recorder.result.output = "\n".join(lines)


class _Rehearsal(AgentStep):
    def _serve(self, provider: Provider, pipe: Pipe) -> None:
        if pipe.receive().startswith(b"POST "):
            self._ledger.begin()
        while pipe.receive():  # No answer comes.
            pass

    def tick(self, seconds: float) -> Stop | None:
        return super().tick(seconds) or ("tree" if self._working > _LAST_WORDS_SECONDS else None)

    def check_started(self) -> None:
        self._check_servers()
        if not self._ledger.requests:
            raise self._no_start("harness_failed", "did not start")
