"""The eval file that `lightsage init` writes."""

import json
from pathlib import Path

from lightsage.agents import HARNESSES
from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.inputs.eval_file import write_new
from lightsage.models.machine import Starter

_SCHEMA = "lightsage.schema.json"
_STAND_IN = '  - "command:echo hello > greeting.txt"  # A stand-in, which needs no key.'
_TEMPLATE = """\
# yaml-language-server: $schema={schema}
# Paths are relative to this file. A flag of `lightsage evals run` beats any key for one launch.
name: {name}

prompts:
  - text: Write the word hello to greeting.txt.
    checks:  # Shell commands, run after the agent. Exit 0 passes.
      - grep -qi hello greeting.txt
# prompts_file: prompts.csv

agent:  # A real one needs its provider's key in your shell, and costs money.
{agents}

runs: 1  # Repeats of each prompt and agent. Trust no rate with fewer than 3.

# Criteria in plain words, for the LLM judge.
# judges:
#   - The agent finishes without guessing at flags.

# The product under test. Try these with --setup-only, which calls no model.
# repository: .
# clis:
#   - npm install -g your-cli
# mcps:
#   - "@mcp.json"
# setup_commands:
#   - your-cli projects create "test-$LIGHTSAGE_ATTEMPT_ID"
# cleanup_commands:
#   - your-cli projects delete "test-$LIGHTSAGE_ATTEMPT_ID"

# Only the names of secrets go here. Give each value with --env NAME, or --env-file.
# env:
#   - YOUR_API_KEY
"""


def write_starter(path: Path, schema: str, settings: Settings, *, force: bool) -> Starter:
    """Its agent is the first whose key is set, or else a stand-in."""
    if path.is_dir():
        path /= "eval.yaml"
    if path.suffix.lower() == ".json":
        raise LightsageError("invalid_input", "The example is YAML.", "Name it eval.yaml.")
    real = {h.example: h.provider.key_variable for h in HARNESSES.values() if h.provider}
    chosen = next((agent for agent, key in real.items() if settings.get(key)), None)
    agents = [f"  {'' if agent == chosen else '# '}- {agent}" for agent in real]
    agents = agents if chosen else [_STAND_IN, *agents]
    text = _TEMPLATE.format(schema=_SCHEMA, name=json.dumps(path.stem), agents="\n".join(agents))
    write_new(path, text, force=force)
    write_new(path.with_name(_SCHEMA), schema + "\n", force=True)
    return Starter(file=str(path), schema_file=str(path.with_name(_SCHEMA)))
