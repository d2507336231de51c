"""A harness in a package of its own: one model request and no tools, as a baseline.

After `pip install examples/harness`, `--agent one-shot:MODEL` runs it.
"""

import json

from lightsage.agents.base import Harness, Launch, Transcript
from lightsage.models.event import Event
from lightsage.providers.catalog import ANTHROPIC

REQUEST = 'curl -sS -H "x-api-key: $KEY" -H "anthropic-version: 2023-06-01" --json @- "$URL"'


class OneShot(Harness):
    name = "one-shot"
    title = "One request"
    example = "one-shot:claude-opus-4-8"
    provider = ANTHROPIC

    def launch(self, task):
        messages = [{"role": "user", "content": task.prompt}]
        body = {"model": task.model, "max_tokens": 4096, "messages": messages}
        body |= {"system": task.persona} if task.persona else {}
        env = {"KEY": task.gateway_key, "URL": f"{task.gateway_url}/v1/messages"}
        return Launch(REQUEST, json.dumps(body), env)

    def transcript(self, servers):
        return Reply(servers)


class Reply(Transcript):
    def read(self, line):
        self.answer = "".join(block.get("text", "") for block in line["content"])
        self.finished = True
        yield Event(type="message", message=self.answer)
