"""The scripted model that tests steer."""

import json

from scripted_model import ScriptedModel

CLAUDE, CODEX = "claude-code:claude-opus-4-8", "codex:gpt-5-4"
GEMINI, OPENCODE = "gemini-cli:gemini-2-5-pro", "opencode:anthropic/claude-opus-4-8"
HARNESSES = [CLAUDE, CODEX, GEMINI, OPENCODE]


def judge_reply(*verdicts, evidence=(1,), **more):
    criteria = [
        {"criterion": number, "reasoning": "Because.", "evidence": evidence, "verdict": verdict}
        for number, verdict in enumerate(verdicts, 1)
    ]
    return json.dumps({"criteria": criteria, "outcome": "It ended.", "bottleneck": "None.", **more})


class Model(ScriptedModel):
    def __init__(self):
        super().__init__()
        self.forget()

    def forget(self):
        self.requests = []
        self.steps = []
        """What the agent does before it says "Done."; a step may be a function of the request."""
        self.verdicts = []
        """The judge's replies in turn, the last one over and over. With none, all passes."""

    @property
    def agent_requests(self):
        return [request for request in self.requests if not request.is_judge]

    @property
    def judge_requests(self):
        return [request for request in self.requests if request.is_judge]

    def reply(self, request):
        self.requests.append(request)
        return super().reply(request)

    def act(self, request):
        step = [*self.steps, "Done."][len(request.tool_results)]
        return step(request) if callable(step) else step

    def judge(self, request):
        if not self.verdicts:
            return judge_reply(*["PASS"] * len(request.block("criteria")))
        reply = self.verdicts[min(len(self.judge_requests), len(self.verdicts)) - 1]
        return reply(request) if callable(reply) else reply
