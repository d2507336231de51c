"""The same work for Harbor."""

from harbor.agents.base import BaseAgent


class OneLine(BaseAgent):
    @staticmethod
    def name():
        return "one-line"

    def version(self):
        return "1"

    async def setup(self, environment):
        for script in ("echo 1 > a", "echo 2 > b"):
            await environment.exec(script)

    async def run(self, instruction, environment, context):
        await environment.exec("cat a b > c")
