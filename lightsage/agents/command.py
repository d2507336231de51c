"""The user's own agent: a shell command with the prompt on stdin and the answer on stdout."""

from lightsage.agents.base import Harness, Launch, Task, mcp_json
from lightsage.sandbox import PRIVATE

_MCP_FILE = f"{PRIVATE}/mcp.json"


class ShellCommand(Harness):
    name = "command"
    title = "Your own command"
    example = "command:./my-agent"

    def launch(self, task: Task) -> Launch:
        env, files = {}, {}
        if task.persona:
            env["LIGHTSAGE_PERSONA"] = task.persona
        if task.mcps:
            env["LIGHTSAGE_MCP_CONFIG"] = _MCP_FILE
            files[_MCP_FILE] = mcp_json(task.mcps)
        return Launch(task.model, task.prompt, env, files)
