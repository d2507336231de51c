"""What a user asks for: an eval, and how to run it."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from lightsage.models.base import Model
from lightsage.models.mcp import McpServer

MAX_ATTEMPTS = 100_000
MAX_CONCURRENCY = 1024
MAX_PROMPT_BYTES = 4 * 2**20
MAX_REQUEST_BYTES = 64 * 2**20
# Linux refuses a single argument or variable of 128 KB.
MAX_ARGUMENT_BYTES = 120 * 2**10
MAX_SECONDS = 7 * 24 * 3600
MIN_MEMORY = 64 * 2**20
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def _text(limit: int, *, blank: bool = False, nul: bool = False) -> AfterValidator:
    def check(value: str | SecretStr) -> str | SecretStr:
        text = value if isinstance(value, str) else value.get_secret_value()
        if not blank and not text.strip():
            raise ValueError("it is empty")
        if not nul and "\0" in text:
            raise ValueError("it holds a NUL byte")
        if re.search("[\ud800-\udfff]", text):
            raise ValueError("it is not UTF-8 text")
        if len(text.encode()) > limit:
            raise ValueError(f"it is over the limit of {size_in_words(limit)}")
        return value

    return AfterValidator(check)


def size_in_words(size: int) -> str:
    for unit, name in ((2**30, "GB"), (2**20, "MB"), (2**10, "KB")):
        if size >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size} bytes"


def _memory(value: Any) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)i?b?", str(value).strip().lower())
    if not match:
        raise ValueError("it is not a size, such as 512m or 8g")
    size = int(float(match[1]) * _UNITS[match[2]])
    if not MIN_MEMORY <= size < 2**50:
        raise ValueError("it must be at least 64m, and under 1024t")
    return size


Prompt = Annotated[str, _text(MAX_PROMPT_BYTES, nul=True)]
Line = Annotated[str, _text(MAX_ARGUMENT_BYTES)]
Label = Annotated[str, _text(1024)]
Secret = Annotated[SecretStr, _text(MAX_ARGUMENT_BYTES)]
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS, allow_inf_nan=False)]


class EvalSpec(Model):
    """All that defines a run except the values of its secrets."""

    name: Label | None = None
    prompts: list[Prompt] = []
    judges: list[Line] = []
    checks: list[Line] = []
    agent: list[Line] = []
    runs: int = Field(1, ge=1, le=MAX_ATTEMPTS)
    persona: Line | None = None
    repository: Line | None = None
    clis: list[Line] = []
    mcps: list[McpServer] = []
    setup_commands: list[Line] = []
    cleanup_commands: list[Line] = []
    vars: dict[str, Annotated[str, _text(MAX_ARGUMENT_BYTES, blank=True)]] = {}
    tags: list[Label] = []
    image: Label | None = None
    network: Label = "bridge"
    cpus: float | None = Field(None, ge=0.01, le=4096, allow_inf_nan=False)
    memory: Annotated[int, BeforeValidator(_memory)] = 8 * 2**30
    concurrency: int = Field(4, ge=1, le=MAX_CONCURRENCY)
    timeout: Seconds = 1800
    command_timeout: Seconds = 600
    judge_model: Label | None = None
    min_pass_rate: float | None = Field(None, ge=0, le=1, allow_inf_nan=False)

    @property
    def attempt_count(self) -> int:
        return len(self.prompts) * len(self.agent) * self.runs

    @property
    def gate(self) -> float | None:
        """The share of planned attempts that must pass; None when nothing grades them."""
        if not self.judges and not self.checks:
            return None
        return 1.0 if self.min_pass_rate is None else self.min_pass_rate


class EvalRequest(EvalSpec):
    env: dict[str, Secret] = {}
    setup_env: dict[str, Secret] = {}


class PlanView(EvalSpec):
    """A dry run's answer."""

    prompt_count: int
    planned: int = Field(serialization_alias="attempt_count")
    env_names: list[str]
    dry_run: bool = True
